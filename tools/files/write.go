package files

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
)

// A file's next content has such a name until it is whole.
const tempPrefix, tempSuffix = ".nanoagent-", ".tmp"

func isTemp(name string) bool {
	return strings.HasPrefix(name, tempPrefix) && strings.HasSuffix(name, tempSuffix)
}

type writeArgs struct {
	Path    string `json:"path"`
	Content string `json:"content"`
}

func (w *workspace) write(ctx context.Context, in writeArgs) (report string, err error) {
	defer w.explain(&err, "write", in.Path)
	if strings.HasSuffix(strings.TrimRight(in.Path, "."), "/") {
		return "", errors.New("the path must name a file, not a folder")
	}
	if err := w.refuseLookalike(in.Path); err != nil {
		return "", err
	}
	err = w.change(ctx, in.Path, creating, func(p place) error {
		// A rename would replace a file that its mode protects, so try it first.
		f, old, err := p.open(os.O_WRONLY)
		if err == nil {
			f.Close()
		} else if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		format := p.format()
		content, err := format.apply(in.Content)
		if err != nil {
			return err
		}
		report = fmt.Sprintf("Wrote %d bytes to %s.%s", len(content), in.Path, format.note())
		return p.replace(content, old)
	})
	return report, err
}

// change calls fn while no other call changes the same file.
func (w *workspace) change(ctx context.Context, name string, mode access, fn func(place) error) error {
	p, err := w.locate(name, mode)
	if err != nil {
		return err
	}
	defer p.dir.Close()
	unlock, err := w.changing.Lock(ctx, strings.ToLower(p.path)) // some file systems ignore case
	if err != nil {
		return err
	}
	defer unlock()
	release, err := lockFolder(ctx, p.dir)
	if err != nil {
		return err
	}
	defer release()
	return fn(p)
}

// replace puts content at p in one step. old is the file that is there, or nil.
func (p place) replace(content string, old fs.FileInfo) error {
	perm := fs.FileMode(0o666)
	if old != nil {
		perm = 0o600 // until it has the old file's owner and mode
	}
	temp := tempPrefix + rand.Text() + tempSuffix
	f, err := p.dir.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, perm)
	if err != nil {
		return err
	}
	err = cmp.Or(fill(f, content, old), f.Close())
	if err == nil && old != nil && !p.unchanged(old) {
		err = errChanged
	}
	if err == nil {
		err = p.dir.Rename(temp, p.name)
	}
	if err != nil {
		_ = p.dir.Remove(temp)
		return err
	}
	// The log is about to say that this happened. Not every system can sync a folder.
	if dir, err := p.dir.Open("."); err == nil {
		_ = dir.Sync()
		dir.Close()
	}
	return nil
}

func fill(f *os.File, content string, old fs.FileInfo) error {
	if _, err := f.WriteString(content); err != nil {
		return err
	}
	if old != nil {
		keepOwner(f, old)
		if err := f.Chmod(old.Mode().Perm()); err != nil {
			return err
		}
	}
	return f.Sync()
}

// unchanged notices other programs, which do not take our lock.
func (p place) unchanged(old fs.FileInfo) bool {
	now, err := p.stat()
	return err == nil && os.SameFile(old, now) && now.Size() == old.Size() && now.ModTime().Equal(old.ModTime())
}
