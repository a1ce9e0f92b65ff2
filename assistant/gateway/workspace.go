package gateway

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"
	"unicode"

	"github.com/nanoagent/nanoagent/assistant/bus"
	"github.com/nanoagent/nanoagent/internal/fsutil"
	"github.com/nanoagent/nanoagent/internal/text"
)

// readAtMost reads and closes r.
func readAtMost(r io.ReadCloser, limit int64) ([]byte, error) {
	defer r.Close()
	data, err := io.ReadAll(io.LimitReader(r, limit+1))
	if int64(len(data)) > limit {
		return nil, fmt.Errorf("%w: the limit is %d bytes", errTooLarge, limit)
	}
	return data, err
}

func openWorkspace(dir string) (*os.Root, error) {
	if dir == "" {
		return nil, errors.New("this chat has no workspace")
	}
	return os.OpenRoot(dir + string(filepath.Separator) + ".") // without the dot, a pipe would block
}

func save(workspace, name string, data []byte) error {
	root, err := openWorkspace(workspace)
	if err != nil {
		return err
	}
	defer root.Close()
	if err := fsutil.MkdirAll(root, mediaDir); err != nil {
		return err
	}
	return fsutil.WriteFile(root, filepath.Join(mediaDir, name), data)
}

// safeName keeps what is harmless in a sender's file name, on any system and in a shell.
func safeName(name string) string {
	name = strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) || r == '.' || r == '-' {
			return r
		}
		return '_'
	}, name[strings.LastIndexAny(name, `/\`)+1:])
	ext := text.Head(path.Ext(name), 16)
	return cmp.Or(strings.Trim(text.Head(strings.TrimSuffix(name, ext), 100)+ext, "."), "file")
}

// load reads a file that the model wants to send. No path or link leads out of the workspace.
func load(workspace, name string, limit int64) (bus.File, error) {
	root, err := openWorkspace(workspace)
	if err != nil {
		return bus.File{}, err
	}
	defer root.Close()
	if filepath.IsAbs(name) {
		name = relative(workspace, name)
	}
	if !filepath.IsLocal(name) {
		return bus.File{}, errors.New("it is outside the workspace")
	}
	f, err := fsutil.Open(root, name, os.O_RDONLY)
	if err != nil {
		return bus.File{}, err
	}
	data, err := readAtMost(f, limit)
	if err == nil && len(data) == 0 {
		err = errors.New("it is empty")
	}
	return bus.File{Name: filepath.Base(name), Data: data}, err
}

// relative returns name from within dir, by either of dir's spellings, or else unchanged.
func relative(dir, name string) string {
	abs, _ := filepath.Abs(dir)
	resolved, _ := filepath.EvalSymlinks(abs)
	for _, base := range []string{abs, resolved} {
		if rel, err := filepath.Rel(base, name); err == nil && filepath.IsLocal(rel) {
			return rel
		}
	}
	return name
}
