package filestore

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/nanoagent/nanoagent/internal/fsutil"
	"github.com/nanoagent/nanoagent/internal/keylock"
)

const (
	lockExt = ".lock"
	tempExt = ".tmp"
)

// A folder is what the two stores have in common.
type folder struct {
	dir     string
	noLink  bool                  // dir itself must not be a link
	holders keylock.Locks[string] // so that only one goroutine for each key polls its file
}

func (f *folder) create(dir string) (err error) {
	if dir == "" {
		return errors.New("filestore: no folder was given")
	}
	if f.dir, err = filepath.Abs(dir); err != nil {
		return err
	}
	if _, err := os.Lstat(f.dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := os.MkdirAll(f.dir, 0o700); err != nil {
		return err
	}
	parent, err := os.OpenRoot(filepath.Dir(f.dir))
	if err != nil {
		return err
	}
	defer parent.Close()
	return fsutil.SyncDir(parent, ".")
}

// open opens the folder anew for each call, since a person may replace it.
func (f *folder) open() (*os.Root, error) {
	root, err := os.OpenRoot(f.dir + string(filepath.Separator) + ".") // without the dot, a pipe would block
	if err != nil || !f.noLink {
		return root, err
	}
	named, err := os.Lstat(f.dir)
	opened, openErr := root.Stat(".")
	if err = errors.Join(err, openErr); err == nil && !os.SameFile(named, opened) {
		err = fmt.Errorf("%s is a link, which is not followed: use the folder's real path", f.dir)
	}
	if err != nil {
		root.Close()
		return nil, err
	}
	return root, nil
}

// read runs fn on the folder. A missing file or folder is not an error: it reads as empty.
func (f *folder) read(ctx context.Context, fn func(*os.Root) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	root, err := f.open()
	if err == nil {
		defer root.Close()
		err = fn(root)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// A hold is the right to change one key's files.
type hold struct {
	root    *os.Root
	temp    string // the holder's scratch file
	release func() error
}

// hold waits for the lock whose file is stem plus lockExt.
func (f *folder) hold(ctx context.Context, stem string) (*hold, error) {
	leave, err := f.holders.Lock(ctx, stem)
	if err != nil {
		return nil, err
	}
	root, unlock, err := f.lockFile(ctx, stem+lockExt)
	if errors.Is(err, fs.ErrNotExist) { // the first use, or a person has cleared the folder
		if err = os.MkdirAll(filepath.Join(f.dir, filepath.Dir(stem)), 0o700); err == nil {
			root, unlock, err = f.lockFile(ctx, stem+lockExt)
		}
	}
	if err != nil {
		leave()
		return nil, err
	}
	return &hold{root: root, temp: stem + tempExt, release: func() error {
		defer leave()
		return errors.Join(unlock(), root.Close())
	}}, nil
}

func (f *folder) lockFile(ctx context.Context, name string) (root *os.Root, unlock func() error, err error) {
	if root, err = f.open(); err != nil {
		return nil, nil, err
	}
	if unlock, err = fsutil.Lock(ctx, root, name); err != nil {
		root.Close()
	}
	return root, unlock, err
}

// change runs fn while holding stem.
func (f *folder) change(ctx context.Context, stem string, fn func(*hold) error) (err error) {
	h, err := f.hold(ctx, stem)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, h.release()) }()
	return fn(h)
}

// write replaces a file, all or nothing.
func (h *hold) write(name string, data []byte) error {
	if err := fsutil.Stage(h.root, h.temp, data); err != nil {
		return err
	}
	return fsutil.Commit(h.root, h.temp, name)
}

// remove removes files and the scratch file, which a crash may have left full.
func (h *hold) remove(names ...string) error {
	for _, name := range append(names, h.temp) {
		if err := fsutil.Remove(h.root, name); err != nil {
			return err
		}
	}
	return nil
}

// hash names a lock without telling whose it is.
func hash(name string) string {
	sum := sha256.Sum256([]byte(name))
	return fmt.Sprintf("%x", sum[:16])
}

// entries lists a folder, in no order.
func entries(root *os.Root, dir string) ([]string, error) {
	f, err := root.Open(dir + string(filepath.Separator) + ".")
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return f.Readdirnames(-1)
}
