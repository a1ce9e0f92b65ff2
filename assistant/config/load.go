package config

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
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

func (c *Config) warn(format string, args ...any) {
	c.Warnings = append(c.Warnings, fmt.Sprintf(format, args...))
}

// decode expands the settings and fills in the fields.
func (c *Config) decode() error {
	var errs []error
	for _, key := range slices.Sorted(maps.Keys(c.settings)) {
		s := c.settings[key]
		if s.origin.File == "" {
			s.written = s.value
		} else if inMCPServer(s.path) {
			c.expandMCP(&s)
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
