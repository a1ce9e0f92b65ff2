package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nanoagent/nanoagent/assistant/internal/place"
)

func (c *Config) mergeAll(opts Options) error {
	own := filepath.Join(c.Home, "config.json")
	if err := c.mergePair(own, false); err != nil {
		return err
	}
	next := opts.File
	if next != "" {
		if info, err := os.Stat(next); err != nil {
			return fmt.Errorf("the config file cannot be read: %w", err)
		} else if info.IsDir() {
			return fmt.Errorf("%s is a folder; name the config file in it", next)
		}
		if filepath.Base(next) == "auth.json" { // either of a pair names both
			next = filepath.Join(filepath.Dir(next), "config.json")
		}
	} else if opts.Dir != "" {
		next = filepath.Join(opts.Dir, "config.json")
	}
	if next == "" || place.Real(next) == place.Real(own) {
		return nil
	}
	next, err := filepath.Abs(next)
	if err != nil {
		return err
	}
	return c.mergePair(next, opts.File == "")
}

// mergePair merges a config file and then the auth.json beside it.
func (c *Config) mergePair(path string, folder bool) error {
	f, err := c.admit(path, folder, func(path string) (*file, error) { return readConfig(path, folder) })
	if err != nil {
		return err
	}
	c.merge(f, folder)
	if f, err = c.admit(filepath.Join(filepath.Dir(path), "auth.json"), folder, readAuth); f != nil {
		c.aimAuth(f)
		c.merge(f, folder)
	}
	return err
}

// admit reads a file, and returns nil if there is none that applies.
func (c *Config) admit(path string, folder bool, read func(string) (*file, error)) (*file, error) {
	f, err := read(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err != nil && folder:
		c.warn("%v: ignored", err)
		return nil, nil
	case err != nil:
		return nil, err
	case folder && (f.belongsElsewhere() || f.ours+len(f.settings) == 0 && f.err() == nil):
		if c.Ignored = append(c.Ignored, path); f.syntax != nil && ourSections.Match(f.src) {
			c.warn("%v: ignored", f.syntax)
		}
		return nil, nil
	case folder && !place.Within(path, filepath.Dir(path)): // or another file's key could pass for the folder's own
		c.warn("%s: ignored, because it is a link out of the folder. If you trust it, name it with --config", path)
		return nil, nil
	case folder && c.modelCanWrite(path):
		c.warn("%s: ignored, because it lies in a workspace, where the model can write", path)
		return nil, nil
	case f.err() != nil:
		return nil, f.err()
	}
	if len(f.unsupported) > 0 {
		c.warn("%s: not supported, and ignored: %s", path, strings.Join(f.unsupported, ", "))
	}
	c.Files = append(c.Files, path)
	return f, nil
}

func (c *Config) merge(f *file, folder bool) {
	if f == nil {
		return
	}
	if folder {
		c.separateEndpoints(f)
	}
	var refused []string
	for _, s := range f.settings {
		s.rank, s.folder = len(c.Files), folder
		switch old := c.settings[s.key()]; {
		case !folder:
		case c.unchanged(old, s):
			s.folder = old.folder
		case !c.folderMaySet(s):
			if old.value != nil || !slices.Contains([]string{"false", "[]"}, string(s.value)) {
				refused = append(refused, s.origin.Key)
			}
			continue
		}
		c.put(s)
	}
	if len(refused) > 0 {
		c.warn("%s: ignored, because a folder's file may not set them: %s. If you trust the file, name it with --config",
			f.path, strings.Join(refused, ", "))
	}
}
