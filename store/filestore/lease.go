package filestore

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/fsutil"
	"github.com/nanoagent/nanoagent/store"
)

type lease struct {
	hold   *hold // nil once released
	key    nanoagent.Key
	name   string
	ctx    context.Context
	cancel context.CancelCauseFunc
	lost   error

	log  *log // nil until there is a file to append to
	last int64
}

func (l *lease) Context() context.Context { return l.ctx }

func (l *lease) Append(_ context.Context, records ...nanoagent.Record) error {
	if l.hold == nil {
		return nanoagent.ErrConflict
	}
	if l.lost != nil || len(records) == 0 {
		return l.lost
	}
	if err := l.prepare(); err != nil {
		return err
	}
	records, files, err := store.SplitFiles(records)
	if err != nil {
		return err
	}
	lines, err := store.Encode(l.last, records)
	if err != nil {
		return err
	}
	var data []byte
	for _, line := range lines {
		data = append(append(data, line...), '\n')
	}
	if l.log == nil {
		return l.create(data, files)
	}
	if err := writeFiles(l.hold.root, l.name, files); err != nil {
		return err
	}
	if err := l.extend(data); err != nil {
		return errors.Join(err, l.closeLog()) // the next call finds out how the file ends
	}
	l.last += int64(len(records))
	return nil
}

// prepare finds the log's end, or checks that it is still where we left it.
// Editors take no lock, and records written to a replaced file would be lost.
func (l *lease) prepare() error {
	if l.log != nil {
		size, err := l.log.file.Seek(0, io.SeekEnd)
		if err == nil && (size != l.log.size || !fsutil.Same(l.hold.root, l.name, l.log.file)) {
			l.lost = fmt.Errorf("%w: something else changed %s", nanoagent.ErrConflict, filepath.Clean(l.log.file.Name()))
			l.cancel(nanoagent.ErrConflict)
			return l.lost
		}
		return err
	}
	l.last = 0
	f, err := fsutil.Open(l.hold.root, l.name, os.O_RDWR)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	var opened *log
	size, err := f.Seek(0, io.SeekEnd)
	if err == nil {
		opened, err = openLog(f, size)
	}
	if err == nil {
		l.last, err = opened.lastSeq()
	}
	if err != nil || opened.end == 0 {
		return errors.Join(err, f.Close())
	}
	l.log = opened
	return nil
}

// create makes the file appear whole, so that no crash leaves one without records.
func (l *lease) create(records []byte, files store.Files) error {
	data, err := headerLine(l.key)
	if err != nil {
		return err
	}
	root, temp, dir := l.hold.root, l.hold.temp, filepath.Dir(l.name)
	if err := removeLeftovers(root, temp); err != nil {
		return err
	}
	if err := fsutil.Stage(root, temp, append(data, records...)); err != nil {
		return err
	}
	if len(files) > 0 {
		if err = fsutil.SyncDir(root, lockDir); err == nil { // temp is the mark that leads to the files
			err = writeFiles(root, l.name, files)
		}
	}
	if err == nil {
		err = retryIfPruned(func() error {
			if err := root.MkdirAll(dir, 0o700); err != nil {
				return err
			}
			return root.Rename(temp, l.name)
		})
	}
	if err != nil {
		_ = removeLeftovers(root, temp)
		prune(root, dir)
		return err
	}
	return errors.Join(fsutil.SyncDir(root, dir), fsutil.SyncDir(root, "."))
}

// retryIfPruned runs fill, which makes an owner's folder and puts something in it, with nothing slow between.
// Any Delete removes that folder while it is empty. MkdirAll says ErrExist of one that went while it was looking.
func retryIfPruned(fill func() error) (err error) {
	for range 1000 {
		if err = fill(); !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrExist) {
			break
		}
	}
	return err
}

func (l *lease) extend(data []byte) error {
	log := l.log
	if log.size > log.end {
		if err := log.file.Truncate(log.end); err != nil {
			return err
		}
		if _, err := log.file.Seek(log.end, io.SeekStart); err != nil {
			return err
		}
	}
	if log.unended {
		data = append([]byte{'\n'}, data...)
	}
	if err := fsutil.Append(log.file, log.end, data); err != nil {
		return err
	}
	log.end += int64(len(data))
	log.size, log.unended = log.end, false
	return nil
}

func (l *lease) closeLog() (err error) {
	if l.log != nil {
		err, l.log = l.log.file.Close(), nil
	}
	return err
}

func (l *lease) Release() (err error) {
	if l.hold != nil {
		l.cancel(nil)
		err, l.hold = errors.Join(l.closeLog(), l.hold.release()), nil
	}
	return err
}
