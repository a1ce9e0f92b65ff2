package filestore

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"strings"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/fsutil"
	"github.com/nanoagent/nanoagent/store"
)

// The files of OWNER/ID.jsonl are in the folder OWNER/ID.files. They are written before
// the log and removed after it, so a crash can leave them without one. For as long as that
// is possible the holder's scratch file starts with the log's header, which says whose they are.
const filesExt = ".files"

var errDeleted = errors.New("the session was deleted while it was being read")

func filesDir(logName string) string { return strings.TrimSuffix(logName, logExt) + filesExt }

// WithoutFiles implements [nanoagent.FileSkipper].
func (s *Sessions) WithoutFiles() nanoagent.SessionStore { return withoutFiles{s} }

type withoutFiles struct{ *Sessions }

func (s withoutFiles) Tail(ctx context.Context, key nanoagent.Key) ([]nanoagent.Record, error) {
	return s.tail(ctx, key, false)
}

func (s withoutFiles) Records(ctx context.Context, key nanoagent.Key, after int64) iter.Seq2[nanoagent.Record, error] {
	return s.records(ctx, key, after, false)
}

// joinFiles gives records, which were read from the log with this name, the bytes of their files.
func (l *log) joinFiles(root *os.Root, name string, records []nanoagent.Record) error {
	err := store.JoinFiles(records, func(names []string) (store.Files, error) {
		files := store.Files{}
		for _, file := range names {
			data, err := readFile(root, filepath.Join(filesDir(name), file))
			if err == nil {
				files[file] = data
			} else if !errors.Is(err, fs.ErrNotExist) {
				return nil, err
			}
		}
		return files, nil
	})
	switch {
	case err == nil:
		return nil
	case !fsutil.Same(root, name, l.file):
		return errDeleted
	}
	return fmt.Errorf("%s: %w", filepath.Join(root.Name(), filesDir(name)), err)
}

func readFile(root *os.Root, name string) ([]byte, error) {
	f, err := fsutil.Open(root, name, os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	data := make([]byte, info.Size())
	_, err = io.ReadFull(f, data)
	return data, err
}

// writeFiles durably adds files to those of a log. It replaces one that is there only if that is damaged.
func writeFiles(root *os.Root, logName string, files store.Files) error {
	if len(files) == 0 {
		return nil
	}
	dir := filesDir(logName)
	if err := retryIfPruned(func() error { return root.MkdirAll(dir, 0o700) }); err != nil {
		return err
	}
	temp := filepath.Join(dir, tempExt) // in the folder, so that it goes with the session
	for name, data := range files {
		name = filepath.Join(dir, name)
		if stored, err := readFile(root, name); err == nil && bytes.Equal(stored, data) {
			continue
		}
		if err := fsutil.Stage(root, temp, data); err != nil {
			return err
		}
		if err := root.Rename(temp, name); err != nil {
			return err
		}
	}
	// Even if nothing was new: the holder that wrote it may have died before this point.
	return errors.Join(fsutil.SyncDir(root, dir), fsutil.SyncDir(root, filepath.Dir(dir)))
}

// markFiles makes the scratch file say that a session's files, if it has any, are about to lose their log.
func (h *hold) markFiles(key nanoagent.Key) error {
	if _, err := h.root.Lstat(filesDir(logName(key))); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	line, err := headerLine(key)
	if err == nil {
		err = fsutil.Stage(h.root, h.temp, line)
	}
	if err == nil {
		err = fsutil.SyncDir(h.root, lockDir)
	}
	return err
}

// removeFiles durably removes the files of a log.
func removeFiles(root *os.Root, logName string) error {
	dir := filesDir(logName)
	if _, err := root.Lstat(dir); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err := root.RemoveAll(dir); err != nil {
		return err
	}
	// The owner's folder may be empty now, and another Delete may have removed it.
	if err := fsutil.SyncDir(root, filepath.Dir(dir)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// removeLeftovers removes a holder's scratch file, if there is one, and the
// files of the session that it names if that has no log. The caller has the lock.
func removeLeftovers(root *os.Root, temp string) error {
	f, err := fsutil.Open(root, temp, os.O_RDONLY)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	line, _ := bufio.NewReader(f).ReadBytes('\n') // if it is cut short, no file has lost its log
	f.Close()
	var h header
	if h.parse(line) == nil {
		name := logName(h.key())
		if _, err := root.Lstat(name); errors.Is(err, fs.ErrNotExist) {
			if err := removeFiles(root, name); err != nil {
				return err
			}
		}
	}
	return root.Remove(temp)
}
