package nanobot

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/nanoagent/nanoagent/assistant/internal/place"
	"github.com/nanoagent/nanoagent/assistant/internal/starter"
	"github.com/nanoagent/nanoagent/internal/fsutil"
)

// notFiles is what a workspace holds that is nanobot's own state. Most is imported in another form.
func notFiles() []string {
	return []string{"sessions", "cron/jobs.json", ".nanobot",
		"memory/MEMORY.md", "memory/HISTORY.md", "memory/history.jsonl", "memory/.cursor", "memory/.dream_cursor"}
}

func (im *importer) files(ctx context.Context) error {
	from, err := os.OpenRoot(im.workspace)
	if err != nil {
		im.note("workspace: %v", err)
		return nil
	}
	defer from.Close()
	to, err := place.Open(im.cfg.Agent.Workspace)
	if err != nil {
		return err
	}
	defer to.Close()
	return fs.WalkDir(from.FS(), ".", func(name string, e fs.DirEntry, err error) error {
		private := filepath.Join(im.workspace, name)
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case err != nil:
		case slices.Contains(notFiles(), name) || name != "." && private == im.source ||
			private == filepath.Join(im.source, "config.json") || private == filepath.Join(im.source, "auth.json"):
			if e.IsDir() {
				return fs.SkipDir
			}
		case e.IsDir():
			if err := to.MkdirAll(name, 0o700); err != nil {
				im.note("workspace/%s: %v", name, err)
				return fs.SkipDir
			}
		case e.Type() == fs.ModeSymlink:
			err = copyLink(from, to, name)
		default:
			err = im.copyFile(from, to, name)
		}
		if err != nil {
			im.note("workspace/%s: %v", name, err)
		}
		return nil
	})
}

func copyLink(from, to *os.Root, name string) error {
	target, err := from.Readlink(name)
	if err != nil {
		return err
	}
	if _, err := from.Stat(name); err != nil {
		return fmt.Errorf("a link to %s, which is not in the workspace", target)
	}
	if err := to.Symlink(target, name); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

func (im *importer) copyFile(from, to *os.Root, name string) error {
	source, err := fileSum(from, name)
	if err != nil {
		return err
	}
	current, err := fileSum(to, name)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	wrote, err := im.put(filepath.Join(to.Name(), name), name, current, source, func() error { return copyContent(from, to, name) })
	if wrote {
		im.report.Files++
	}
	return err
}

var errChanged = errors.New("the one here differs, and is kept")

// put calls write unless that would undo something done here. The sums are of
// the file here ("" if there is none) and of the source's.
func (im *importer) put(path, name, current, source string, write func() error) (wrote bool, err error) {
	first := starter.File(name)
	untouched := current == "" || im.ledger.done[item(path, current)] || first != "" && current == sum([]byte(first))
	switch {
	case current == source || im.ledger.done[item(path, source)]:
		im.report.Unchanged++
	case !untouched:
		return false, errChanged
	default:
		if err := write(); err != nil {
			return false, err
		}
		wrote = true
	}
	im.ledger.done[item(path, source)] = true
	return wrote, nil
}

func sum(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

func fileSum(root *os.Root, name string) (string, error) {
	f, err := fsutil.Open(root, name, os.O_RDONLY)
	if err != nil {
		return "", err
	}
	defer f.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, f)
	return fmt.Sprintf("%x", hash.Sum(nil)), err
}

// copyContent streams, since a workspace may hold files of any size.
func copyContent(from, to *os.Root, name string) error {
	in, err := fsutil.Open(from, name, os.O_RDONLY)
	if err != nil {
		return err
	}
	defer in.Close()
	info, err := in.Stat()
	if err != nil {
		return err
	}
	temp := path.Join(path.Dir(name), ".nanoagent-import")
	out, err := fsutil.Open(to, temp, os.O_WRONLY|os.O_CREATE|os.O_TRUNC)
	if err != nil {
		return err
	}
	_, err = io.Copy(out, in)
	if err := errors.Join(err, out.Chmod(0o600|info.Mode()&0o100), out.Sync(), out.Close()); err != nil {
		return errors.Join(err, to.Remove(temp))
	}
	return fsutil.Commit(to, temp, name)
}
