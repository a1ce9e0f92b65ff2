package filestore

import (
	"context"
	"errors"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/fsutil"
	"github.com/nanoagent/nanoagent/store"
)

const (
	logExt  = ".jsonl"
	lockDir = ".locks"
)

// Sessions is a [nanoagent.SessionStore] that keeps each log in OWNER/ID.jsonl,
// and the images and PDFs of its records in the folder OWNER/ID.files.
//
// A last line that a crash cut short is dropped. Any other damage that a call
// meets is an error that names the file and line, and the file is left as it is.
type Sessions struct {
	folder   folder
	listings listings
	listed   listedLogs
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
				_ = removeLeftovers(root, name)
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
func (s *Sessions) Tail(ctx context.Context, key nanoagent.Key) ([]nanoagent.Record, error) {
	return s.tail(ctx, key, true)
}

func (s *Sessions) tail(ctx context.Context, key nanoagent.Key, withFiles bool) (tail []nanoagent.Record, err error) {
	name := logName(key)
	err = s.folder.read(ctx, func(root *os.Root) error {
		return readLog(root, name, func(l *log) (err error) {
			if tail, err = l.tail(); err == nil && withFiles {
				err = l.joinFiles(root, name, tail)
			}
			return err
		})
	})
	if errors.Is(err, errDeleted) {
		return s.tail(ctx, key, withFiles)
	} else if err != nil {
		return nil, err
	}
	return tail, nil
}

// Records implements [nanoagent.SessionStore]. It finds its start by bisection.
func (s *Sessions) Records(ctx context.Context, key nanoagent.Key, after int64) iter.Seq2[nanoagent.Record, error] {
	return s.records(ctx, key, after, true)
}

func (s *Sessions) records(ctx context.Context, key nanoagent.Key, after int64, withFiles bool) iter.Seq2[nanoagent.Record, error] {
	return store.Records(func(visit func(nanoagent.Record) bool) error {
		name, after, one := logName(key), max(after, 0), make([]nanoagent.Record, 1)
		return s.folder.read(ctx, func(root *os.Root) error {
			return readLog(root, name, func(l *log) error {
				var joinErr error
				err := l.forward(ctx, after, func(rec nanoagent.Record) bool {
					if one[0] = rec; withFiles {
						if joinErr = l.joinFiles(root, name, one); joinErr != nil {
							return false
						}
					}
					after = rec.Seq // in case readLog starts again
					return visit(one[0])
				})
				return errors.Join(err, joinErr)
			})
		})
	})
}

// Delete implements [nanoagent.SessionStore]. An owner's folder goes with their last session.
func (s *Sessions) Delete(ctx context.Context, key nanoagent.Key) error {
	name := logName(key)
	return s.folder.change(ctx, lockStem(name), func(h *hold) error {
		// The mark matters only in a crash, and a full disk must not prevent the Delete that would free it.
		_ = h.markFiles(key)
		if err := fsutil.Remove(h.root, name); err != nil {
			return err
		}
		if err := removeFiles(h.root, name); err != nil {
			return err
		}
		if err := fsutil.Remove(h.root, h.temp); err != nil {
			return err
		}
		s.listings.forget(key.Owner)
		prune(h.root, filepath.Dir(name))
		return nil
	})
}
