package filestore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/fsutil"
	"github.com/nanoagent/nanoagent/store"
)

const (
	logExt  = ".jsonl"
	lockDir = ".locks"
)

// Sessions is a [nanoagent.SessionStore] that keeps each log in OWNER/ID.jsonl.
//
// A last line that a crash cut short is dropped. Any other damage that a call
// meets is an error that names the file and line, and the file is left as it is.
type Sessions struct {
	folder folder
}

// OpenSessions returns the store in dir, which it makes if need be.
func OpenSessions(dir string) (*Sessions, error) {
	s := &Sessions{}
	if err := s.folder.create(dir); err != nil {
		return nil, err
	}
	root, err := s.folder.open()
	if err != nil {
		return nil, err
	}
	defer root.Close()
	sweep(root)
	return s, nil
}

// sweep removes what dead holders left. It may fail, as in a read-only folder, without harm.
func sweep(root *os.Root) {
	names, _ := entries(root, lockDir)
	crashed := false
	for _, name := range names {
		name = filepath.Join(lockDir, name)
		lock := name
		if stem, ok := strings.CutSuffix(name, tempExt); ok {
			lock = stem + lockExt
		}
		if unlock, _ := fsutil.TryLock(root, lock); unlock != nil {
			if name != lock {
				_ = root.Remove(name)
			}
			_, crashed = unlock(), true
		}
	}
	if crashed {
		dirs, _ := entries(root, ".")
		for _, dir := range slices.DeleteFunc(dirs, foreign) {
			prune(root, dir)
		}
	}
}

// prune removes an owner's folder if it is empty, so that their name does not outlast their sessions.
func prune(root *os.Root, dir string) {
	if info, err := root.Lstat(dir); err == nil && info.IsDir() {
		_ = fsutil.Remove(root, dir)
	}
}

func logName(key nanoagent.Key) string {
	return filepath.Join(fsutil.Name(key.Owner), fsutil.Name(key.ID)+logExt)
}

func lockStem(logName string) string { return filepath.Join(lockDir, hash(logName)) }

// Hold implements [nanoagent.SessionStore]. The system frees a session as soon
// as its holder's process dies.
func (s *Sessions) Hold(ctx context.Context, key nanoagent.Key) (nanoagent.Lease, error) {
	name := logName(key)
	h, err := s.folder.hold(ctx, lockStem(name))
	if err != nil {
		return nil, err
	}
	l := &lease{hold: h, key: key, name: name}
	l.ctx, l.cancel = context.WithCancelCause(ctx)
	return l, nil
}

// Tail implements [nanoagent.SessionStore]. It reads from the end of the file.
func (s *Sessions) Tail(ctx context.Context, key nanoagent.Key) (tail []nanoagent.Record, err error) {
	err = s.folder.read(ctx, func(root *os.Root) error {
		return readLog(root, logName(key), func(l *log) (err error) {
			tail, err = l.tail()
			return err
		})
	})
	return tail, err
}

// Records implements [nanoagent.SessionStore]. It finds its start by bisection.
func (s *Sessions) Records(ctx context.Context, key nanoagent.Key, after int64) iter.Seq2[nanoagent.Record, error] {
	return store.Records(func(visit func(nanoagent.Record) bool) error {
		after := max(after, 0)
		return s.folder.read(ctx, func(root *os.Root) error {
			return readLog(root, logName(key), func(l *log) error {
				return l.forward(ctx, after, func(rec nanoagent.Record) bool {
					after = rec.Seq // in case readLog starts again
					return visit(rec)
				})
			})
		})
	})
}

// List implements [nanoagent.SessionStore]. A damaged session is listed like any
// other. Only an id too long for its file's name has to be read from the first
// line: if that is damaged, List returns the other sessions and an error.
func (s *Sessions) List(ctx context.Context, owner string) (list []nanoagent.SessionInfo, err error) {
	err = s.folder.read(ctx, func(root *os.Root) error {
		return eachSession(ctx, root, fsutil.Name(owner), func(f sessionFile) (bool, error) {
			id, err := f.spell(strings.TrimSuffix(filepath.Base(f.path), logExt), f.key.ID)
			if err == nil {
				list = append(list, nanoagent.SessionInfo{Key: nanoagent.Key{Owner: owner, ID: id}, Updated: f.info.ModTime()})
			}
			return true, err
		})
	})
	slices.SortFunc(list, func(a, b nanoagent.SessionInfo) int { return cmp.Compare(a.Key.ID, b.Key.ID) })
	return list, err
}

// Owners implements [nanoagent.SessionStore], and treats damage as [Sessions.List] does.
func (s *Sessions) Owners(ctx context.Context) (owners []string, err error) {
	err = s.folder.read(ctx, func(root *os.Root) error {
		dirs, err := entries(root, ".")
		for _, dir := range slices.DeleteFunc(dirs, foreign) {
			found := false
			dirErr := eachSession(ctx, root, dir, func(f sessionFile) (bool, error) {
				owner, err := f.spell(dir, f.key.Owner)
				if found = err == nil; found {
					owners = append(owners, owner)
				}
				return !found, err
			})
			if ctx.Err() != nil {
				return ctx.Err()
			} else if !found {
				err = errors.Join(err, dirErr)
			}
		}
		return err
	})
	slices.Sort(owners)
	return owners, err
}

// foreign reports whether the store cannot have made name.
func foreign(name string) bool {
	_, ok := fsutil.Key(name)
	return !ok && !fsutil.Hashed(name)
}

type sessionFile struct {
	path string
	info fs.FileInfo
	key  nanoagent.Key // as its first line has it
}

// spell returns the string that a file or folder is named after.
func (f sessionFile) spell(name, written string) (string, error) {
	if key, ok := fsutil.Key(name); ok {
		return key, nil
	}
	if fsutil.Name(written) != name {
		return "", fmt.Errorf("%s:1: the line does not tell whose session this is", f.path)
	}
	return written, nil
}

// eachSession visits the logs in dir that have records or are damaged, until
// told to stop. It goes on past an error.
func eachSession(ctx context.Context, root *os.Root, dir string, visit func(sessionFile) (more bool, err error)) error {
	names, errs := entries(root, dir)
	if errors.Is(errs, fs.ErrNotExist) || errors.Is(errs, syscall.ENOTDIR) {
		return nil
	}
	for _, name := range names {
		if err := ctx.Err(); err != nil {
			return err
		}
		if stem, ok := strings.CutSuffix(name, logExt); !ok || foreign(stem) {
			continue
		}
		name = filepath.Join(dir, name)
		f, empty := sessionFile{path: filepath.Join(root.Name(), name)}, false
		readErr := readLog(root, name, func(l *log) error { // reading the session will report the damage
			f.key, empty = l.header.key(), l.start == l.end
			return nil
		})
		var err error
		if f.info, err = root.Lstat(name); empty || errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err == nil && f.info.Mode().IsRegular() && errors.Is(readErr, fs.ErrNotExist) { // deleted, and just begun anew
			continue
		}
		more := true
		if err == nil {
			more, err = visit(f)
		}
		if errs = errors.Join(errs, err); !more {
			break
		}
	}
	return errs
}

// Delete implements [nanoagent.SessionStore]. An owner's folder goes with their last session.
func (s *Sessions) Delete(ctx context.Context, key nanoagent.Key) error {
	name := logName(key)
	return s.folder.change(ctx, lockStem(name), func(h *hold) error {
		if err := h.remove(name); err != nil {
			return err
		}
		prune(h.root, filepath.Dir(name))
		return nil
	})
}
