package files

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/nanoagent/nanoagent/internal/keylock"
	"github.com/nanoagent/nanoagent/internal/text"
	"github.com/nanoagent/nanoagent/tools/internal/git"
	"github.com/nanoagent/nanoagent/tools/internal/paths"
)

var (
	errDenied  = errors.New("access is denied by the host")
	errOutside = errors.New("it is outside the workspace")
	errChanged = errors.New("it changed meanwhile; try again")
)

type workspace struct {
	paths.Rules
	unrestricted bool
	changing     keylock.Locks[string] // by path
}

type access int

const (
	reading access = iota
	editing
	creating // also makes missing folders
)

// A place is a name in an open folder. The name need not exist.
type place struct {
	dir    *os.Root
	name   string
	path   string        // absolute, with no links
	closed []fs.FileInfo // the denied files, which a hard link or another spelling also reaches
}

// locate checks a model's path against the rules. The caller closes the place's dir.
func (w *workspace) locate(name string, mode access) (place, error) {
	path, err := paths.Resolve(w.Workspace, paths.Unescape(w.Workspace, name))
	if err != nil {
		return place{}, err
	}
	root, err := w.rootOf(path, mode)
	if err != nil {
		return place{}, err
	}
	p := place{path: root, name: "."}
	for _, d := range w.Deny {
		if info, err := os.Stat(d); err == nil {
			p.closed = append(p.closed, info)
		}
	}
	if p.dir, err = os.OpenRoot(root); err != nil {
		return place{}, err
	}
	// One name at a time, so that a link made since the check is never followed.
	for name := range strings.FieldsFuncSeq(path[len(root):], func(r rune) bool { return r == filepath.Separator }) {
		if mode == creating {
			if err := p.dir.Mkdir(p.name, 0o777); err != nil && p.missing() {
				p.dir.Close()
				return place{}, err
			}
		}
		dir, err := p.enter()
		p.dir.Close()
		if err != nil {
			return place{}, err
		}
		p = p.child(dir, name)
	}
	return p, nil
}

// rootOf returns the deepest folder that grants access to path.
func (w *workspace) rootOf(path string, mode access) (string, error) {
	roots := []string{w.Workspace}
	if mode == reading {
		roots = append(roots, w.Readable...)
	}
	if w.unrestricted {
		roots = append(roots, filepath.VolumeName(path)+string(filepath.Separator))
	}
	var root string
	for _, r := range roots {
		if paths.Within(path, r) && len(r) > len(root) {
			root = r
		}
	}
	switch {
	case root == "":
		return "", fmt.Errorf("%w, %s", errOutside, w.Workspace)
	case w.Denied(root, path):
		return "", errDenied
	}
	return root, nil
}

// controlsGit reports whether a write to name is allowed, and could make the user's git run a program.
func (w *workspace) controlsGit(name string) bool {
	name, err := paths.Abs(w.Workspace, paths.Unescape(w.Workspace, name))
	if err != nil {
		return false
	}
	path, err := paths.Resolve("", name)
	if err == nil {
		_, err = w.rootOf(path, editing)
	}
	return err == nil && git.Controls(w.Workspace, name)
}

// show returns a path as the model should write it.
func (w *workspace) show(path string) string {
	if paths.Within(path, w.Workspace) && len(path) > len(w.Workspace) {
		path = strings.TrimPrefix(path[len(w.Workspace):], string(filepath.Separator))
	}
	path = filepath.ToSlash(path)
	if strings.ContainsAny(path, "\n\r\x1b") || text.Valid(path) != path {
		return fmt.Sprintf("%q", path)
	}
	return path
}

func (p place) child(dir *os.Root, name string) place {
	return place{dir: dir, name: name, path: filepath.Join(p.path, name), closed: p.closed}
}

func (p place) missing() bool {
	_, err := p.dir.Lstat(p.name)
	return errors.Is(err, fs.ErrNotExist)
}

func (p place) stat() (fs.FileInfo, error) {
	info, err := p.dir.Lstat(p.name)
	if err == nil && slices.ContainsFunc(p.closed, func(c fs.FileInfo) bool { return os.SameFile(c, info) }) {
		return nil, errDenied
	}
	return info, err
}

// enter opens the place as a folder.
func (p place) enter() (*os.Root, error) {
	info, err := p.stat()
	if err != nil {
		return nil, err
	}
	if !info.IsDir() {
		return nil, fmt.Errorf("%s is not a folder", p.name)
	}
	dir, err := p.dir.OpenRoot(p.name + "/.") // the dot refuses a pipe that took its place
	if err != nil {
		return nil, err
	}
	if opened, err := dir.Stat("."); err != nil || !os.SameFile(info, opened) {
		dir.Close()
		return nil, errChanged
	}
	return dir, nil
}

// open opens the place as a regular file.
func (p place) open(flag int) (*os.File, fs.FileInfo, error) {
	info, err := p.stat()
	switch {
	case err != nil:
		return nil, nil, err
	case info.IsDir():
		return nil, nil, errors.New("it is a folder; use list_dir")
	case !info.Mode().IsRegular():
		return nil, nil, fmt.Errorf("it is a %s, not a regular file", kind(info.Mode()))
	}
	f, err := p.dir.OpenFile(p.name, flag|syscall.O_NONBLOCK, 0) // a pipe may have taken its place
	if err != nil {
		return nil, nil, err
	}
	opened, err := f.Stat()
	if err != nil || !opened.Mode().IsRegular() || !os.SameFile(info, opened) {
		f.Close()
		return nil, nil, errChanged
	}
	return f, opened, nil
}

// openSettled is open for a reader, to whom a file that was just replaced is no error.
func (p place) openSettled() (f *os.File, info fs.FileInfo, err error) {
	for range 10 {
		if f, info, err = p.open(os.O_RDONLY); !errors.Is(err, errChanged) {
			break
		}
	}
	return f, info, err
}

func kind(mode fs.FileMode) string {
	switch {
	case mode&fs.ModeSymlink != 0:
		return "link"
	case mode&fs.ModeNamedPipe != 0:
		return "named pipe"
	case mode&fs.ModeSocket != 0:
		return "socket"
	default:
		return "device"
	}
}

// explain puts the model's own path on an error, in place of a system call's.
func (w *workspace) explain(err *error, verb, path string) {
	if *err == nil {
		return
	}
	if e, ok := errors.AsType[*fs.PathError](*err); ok {
		*err = e.Err
	}
	*err = fmt.Errorf("cannot %s %q: %w%s", verb, text.Short(path, 300), *err, w.whereElse(path, *err))
}
