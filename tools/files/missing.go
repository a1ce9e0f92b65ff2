package files

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nanoagent/nanoagent/tools/internal/paths"
)

// whereElse returns sentences to add to err, if they can tell the model where the file that it meant is.
func (w *workspace) whereElse(name string, err error) string {
	missing := errors.Is(err, fs.ErrNotExist)
	if path, err := paths.Resolve(w.Workspace, name); err == nil && missing {
		if found := paths.Lookalikes(path, w.names); found != nil {
			return ". " + paths.Suggest(w.Workspace, found)
		}
	}
	if (missing || errors.Is(err, errOutside)) && (name == "~" || strings.HasPrefix(name, "~/")) {
		home, _ := os.UserHomeDir()
		return fmt.Sprintf(". Here ~ is the user's home, %s. A confined exec has another ~ of its own: "+
			"to get a file from there, have exec copy it into the workspace", home)
	}
	return ""
}

// refuseLookalike keeps a write from making a file or folder that nobody could tell from one beside it.
func (w *workspace) refuseLookalike(name string) error {
	path, err := paths.Resolve(w.Workspace, paths.Unescape(w.Workspace, name))
	if err != nil {
		return err
	}
	if _, err := w.rootOf(path, creating); err != nil {
		return err
	}
	for ; !paths.Exists(path) && filepath.Dir(path) != path; path = filepath.Dir(path) {
		if found := paths.Lookalikes(path, w.names); found != nil {
			return errors.New("nothing was written. " + paths.Suggest(w.Workspace, found))
		}
	}
	return nil
}

// names returns what list_dir may show of a folder.
func (w *workspace) names(folder string) []string {
	p, err := w.locate(folder, reading)
	if err != nil {
		return nil
	}
	defer p.dir.Close()
	dir, err := p.enter()
	if err != nil {
		return nil
	}
	defer dir.Close()
	f, err := dir.Open(".")
	if err != nil {
		return nil
	}
	defer f.Close()
	names, _ := f.Readdirnames(maxDirEntries)
	return slices.DeleteFunc(names, func(name string) bool { return w.Denied(p.path, filepath.Join(p.path, name)) })
}
