// Package fsutil has the file operations that the module shares. They work inside an
// [os.Root], so no name or link leads out of the folder, and never wait on a pipe.
package fsutil

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"syscall"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Open is [os.Root.OpenFile] for regular files only. A new file is private to the user.
func Open(root *os.Root, name string, flag int) (*os.File, error) {
	f, err := root.OpenFile(name, flag|syscall.O_NONBLOCK, 0o600)
	if err != nil {
		return nil, err
	}
	info, err := f.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = fmt.Errorf("%s is not a regular file", filepath.Clean(f.Name()))
	}
	if err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

// ReadText returns a file's [Text].
func ReadText(root *os.Root, name string) (string, error) {
	f, err := Open(root, name, os.O_RDONLY)
	if err != nil {
		return "", err
	}
	defer f.Close()
	s, err := Text(f)
	if err != nil {
		return "", fmt.Errorf("reading %s: %w", filepath.Clean(f.Name()), err)
	}
	return s, nil
}

// Text reads text as people save it: UTF-8, or whatever a byte order mark says.
// Anything else is an error. Line ends stay as they are.
func Text(r io.Reader) (string, error) {
	data, err := io.ReadAll(transform.NewReader(r, unicode.BOMOverride(encoding.UTF8Validator)))
	if errors.Is(err, encoding.ErrInvalidUTF8) {
		err = fmt.Errorf("%w; save it as UTF-8", err)
	}
	return string(data), err
}

// WriteFile replaces name with data, all or nothing, and returns once that would
// survive a power cut. A file keeps its permissions, and a new one is private.
func WriteFile(root *os.Root, name string, data []byte) error {
	temp := filepath.Join(filepath.Dir(name), "."+rand.Text()+".tmp")
	if err := Stage(root, temp, data); err != nil {
		return err
	}
	return Commit(root, temp, name)
}

// Stage is the first half of [WriteFile]: it puts data on disk as temp.
func Stage(root *os.Root, temp string, data []byte) error {
	_ = root.Remove(temp) // left by a crash; the exclusive open reports any trouble
	f, err := Open(root, temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL)
	if err != nil {
		return err
	}
	if err := errors.Join(Append(f, 0, data), f.Close()); err != nil {
		_ = root.Remove(temp)
		return err
	}
	return nil
}

// Commit is the second half of [WriteFile]. Whatever happens, temp is gone afterwards.
func Commit(root *os.Root, temp, name string) error {
	if old, err := root.Lstat(name); err == nil && old.Mode().IsRegular() {
		_ = root.Chmod(temp, old.Mode().Perm()) // not every file system has modes
	}
	if err := root.Rename(temp, name); err != nil {
		_ = root.Remove(temp)
		return err
	}
	return SyncDir(root, filepath.Dir(name))
}

// Append durably writes data to f, which is positioned at its end and is size
// bytes long. If that fails, it cuts the file back to size.
func Append(f *os.File, size int64, data []byte) error {
	_, err := f.Write(data)
	if err == nil {
		err = f.Sync()
	}
	if err != nil {
		return errors.Join(err, f.Truncate(size))
	}
	return nil
}

// Remove durably removes a file, if there is one.
func Remove(root *os.Root, name string) error {
	err := root.Remove(name)
	if err == nil {
		err = SyncDir(root, filepath.Dir(name))
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// MkdirAll durably makes a private folder and its parents.
func MkdirAll(root *os.Root, dir string) error {
	if err := root.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	// Even if it was there: whoever made it may not have synced yet.
	for dir = filepath.Clean(dir); dir != "."; {
		dir = filepath.Dir(dir)
		if err := SyncDir(root, dir); err != nil {
			return err
		}
	}
	return nil
}

// SyncDir makes a folder's list of names durable.
func SyncDir(root *os.Root, dir string) error {
	if runtime.GOOS == "windows" { // it cannot flush a folder
		return nil
	}
	f, err := root.OpenFile(dir, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	return f.Sync()
}

// Same reports whether name still leads to the open file f.
func Same(root *os.Root, name string, f *os.File) bool {
	named, err := root.Stat(name)
	if err != nil {
		return false
	}
	open, err := f.Stat()
	return err == nil && os.SameFile(named, open)
}
