package config

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/nanoagent/nanoagent/assistant/internal/place"
)

// Options say where [Load] looks.
type Options struct {
	// Home holds the user's own files. Empty means $NANOAGENT_HOME, or else ~/.nanoagent.
	Home string

	// Dir is the current folder, or empty for none. Its config.json and auth.json
	// may choose a model, set limits, tighten a guard, put the workspace in a
	// subfolder and give an endpoint of their own, which gets only the key that
	// they hold. Anything else is left out with a warning, and they cannot read
	// the environment. Files that look like another program's are ignored.
	Dir string

	// File, with the auth.json beside it, is read in place of Dir's files, and is
	// trusted like the home's.
	File string

	Model  string              // overrides the files
	Getenv func(string) string // nil means os.Getenv
}

// Load reads and merges the files. It creates nothing, and none of them has to
// exist except [Options.File]. A mistake in one is an [*Error].
func Load(opts Options) (*Config, error) {
	c := &Config{Home: opts.Home, getenv: opts.Getenv, settings: map[string]setting{}}
	if c.getenv == nil {
		c.getenv = os.Getenv
	}
	var err error
	if c.Home == "" {
		c.Home, err = defaultHome(c.getenv)
	} else {
		c.Home, err = filepath.Abs(c.Home)
	}
	if err != nil {
		return nil, err
	}
	schema := newSchema()
	c.setDefaults(schema, nil)
	if err := c.mergeAll(opts); err != nil {
		return nil, err
	}
	if opts.Model != "" {
		path := []string{"agent", "model"}
		c.put(setting{path: path, field: schema.at(path), value: mustJSON(opts.Model), origin: Error{File: "--model"}, rank: len(c.Files) + 1})
	}
	if err := c.decode(); err != nil {
		return nil, err
	}
	return c, nil
}

func (c *Config) put(s setting) { c.settings[s.key()] = s }

func (c *Config) setDefaults(f *field, path []string) {
	if key := strings.Join(path, "."); key == keyWorkspace {
		c.put(setting{path: path, field: f, value: mustJSON(filepath.Join(c.Home, "workspace"))})
	} else if f.initial != "" {
		c.put(setting{path: path, field: f, value: json.RawMessage(f.initial)})
	}
	for _, child := range f.fields {
		c.setDefaults(child, slices.Concat(path, []string{child.name}))
	}
}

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
	f, err := c.admit(path, folder, readConfig)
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

func (c *Config) warn(format string, args ...any) {
	c.Warnings = append(c.Warnings, fmt.Sprintf(format, args...))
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

// decode expands the settings and fills in the fields.
func (c *Config) decode() error {
	var errs []error
	for _, key := range slices.Sorted(maps.Keys(c.settings)) {
		s := c.settings[key]
		if s.origin.File == "" {
			s.written = s.value
		} else {
			s.expand(c.getenv, c.harmlessVariables(s))
		}
		if s.unset == nil && s.value[0] == '"' {
			s.value = mustJSON(s.text())
			if err := s.field.checkText(s.text()); err != nil {
				errs = append(errs, s.errorf("%w", err))
			}
		}
		c.put(s)
	}
	if err := cmp.Or(errors.Join(errs...), c.Need(keyWorkspace, "agent.timezone")); err != nil {
		return err
	}
	merged, err := json.Marshal(nest(maps.Values(c.settings)))
	if err == nil {
		err = json.Unmarshal(merged, c)
	}
	if err != nil {
		return err
	}
	if _, err := time.LoadLocation(c.Agent.Timezone); err != nil {
		return c.Errorf("agent.timezone", "must be a time zone such as Asia/Shanghai")
	}
	if !searchEngine(c.Tools.Web.Search.Provider) {
		c.warn("%v", c.Errorf(keySearch+"provider", "not supported; web_search has brave, tavily and searxng"))
	}
	if c.API.Port > 65535 {
		return c.Errorf("api.port", "must be at most 65535")
	}
	if c.Agent.Workspace, err = c.pathOf(c.settings[keyWorkspace]); err != nil {
		return err
	}
	return c.checkWorkspace()
}

func searchEngine(name string) bool {
	return slices.Contains([]string{"", "brave", "tavily", "searxng"}, strings.ToLower(name))
}

// Location returns the time zone of the user's clock.
func (c *Config) Location() *time.Location {
	if loc, err := time.LoadLocation(c.Agent.Timezone); err == nil && c.Agent.Timezone != "" {
		return loc
	}
	return time.Local
}

// Getenv reads the environment that the Config was loaded with.
func (c *Config) Getenv(name string) string { return c.getenv(name) }
