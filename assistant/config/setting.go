package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/nanoagent/nanoagent/internal/jsonx"
	"github.com/nanoagent/nanoagent/internal/mcpconfig"
)

const (
	keyWorkspace    = "agent.workspace"
	keyRestrict     = "tools.restrict_to_workspace"
	keySearch       = "tools.web.search."
	defaultProvider = "default"
)

// A setting is one value and where it came from.
type setting struct {
	path    []string
	field   *field
	value   json.RawMessage
	written json.RawMessage // before expansion
	origin  Error           // with no File for a default
	rank    int             // of its source: a later one is higher
	folder  bool            // from a file that the user did not name
	unset   error           // why it has no value after all
}

func (s setting) key() string { return strings.Join(s.path, ".") }

func (s setting) text() string { return textOf(s.value) }

func textOf(value []byte) (text string) {
	_ = json.Unmarshal(value, &text) // empty for any other type
	return strings.TrimSpace(text)   // as pasted
}

func (s setting) errorf(format string, args ...any) error {
	e := s.origin
	if e.Err = fmt.Errorf(format, args...); e.File == "" {
		return fmt.Errorf("%s: %w", s.key(), e.Err)
	}
	return &e
}

var variable = regexp.MustCompile(`\$\{[A-Za-z_][A-Za-z0-9_]*\}`)

// expand replaces each ${VAR}, of which a folder's file may read only the
// harmless ones. A failure is kept for whoever needs the setting.
func (s *setting) expand(getenv func(string) string, harmless []string) {
	s.written = s.value
	// Another program's way to name a variable would be sent as the key. A body may hold templates.
	if s.field.is("secret") && s.field.name != "extra_body" && mcpconfig.HasReference(variable.ReplaceAllString(string(s.value), "x")) {
		s.unset = s.errorf("%w", errVariableForm)
	}
	s.value = variable.ReplaceAllFunc(s.value, func(ref []byte) []byte {
		name := string(ref[2 : len(ref)-1])
		switch value := getenv(name); {
		case s.folder && !slices.Contains(harmless, name):
			s.unset = s.errorf("a folder's file may not read ${%s}; if you trust the file, name it with --config", name)
		case value == "":
			s.unset = s.errorf("the variable %s is not set", name)
		default:
			quoted := jsonx.AppendString(nil, value)
			return quoted[1 : len(quoted)-1]
		}
		return ref
	})
}

// Need returns an error, with file and key, if a setting in one of the sections
// holds a ${VAR} that is not set. A section is a dotted key such as "channels.telegram".
func (c *Config) Need(sections ...string) error {
	var errs []error
	for _, key := range slices.Sorted(maps.Keys(c.settings)) {
		within := func(section string) bool { return key == section || strings.HasPrefix(key, section+".") }
		if err := c.settings[key].unset; err != nil && slices.ContainsFunc(sections, within) {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

// Errorf returns an error about a dotted key that names the file which set it.
func (c *Config) Errorf(key, format string, args ...any) error {
	s, ok := c.settings[key]
	if !ok {
		s.path = []string{key}
	}
	return s.errorf(format, args...)
}

// A Setting is a value in use, fit to be shown.
type Setting struct {
	Key    string
	Value  string // JSON, with secrets hidden and ${VAR} as written
	Source string // file and line, or "default"
	Err    error  // set if a ${VAR} in it is not
}

// Settings returns every setting that has a value, sorted by key.
func (c *Config) Settings() []Setting {
	var list []Setting
	for _, key := range slices.Sorted(maps.Keys(c.settings)) {
		s := c.settings[key]
		list = append(list, Setting{key, s.shown(), s.source(), s.unset})
	}
	return list
}

func (s setting) source() string {
	switch {
	case s.origin.File == "":
		return "default"
	case s.origin.Line == 0:
		return s.origin.File
	}
	return fmt.Sprintf("%s:%d", s.origin.File, s.origin.Line)
}

func (s setting) onlyAVariable() bool {
	written := textOf(s.written)
	return written != "" && variable.FindString(written) == written
}

func (s setting) shown() string {
	switch {
	case s.onlyAVariable():
	case s.field.is("secret"):
		return "(hidden)"
	case s.field.is("url"):
		u, err := url.Parse(textOf(s.written))
		if err != nil {
			return "(hidden)"
		}
		u.User, u.RawQuery = nil, ""
		return string(mustJSON(u.String()))
	}
	return string(s.written)
}

// nest turns settings back into the objects that hold them.
func nest(settings iter.Seq[setting]) map[string]any {
	root := map[string]any{}
	for s := range settings {
		in := root
		for _, key := range s.path[:len(s.path)-1] {
			next, ok := in[key].(map[string]any)
			if !ok {
				next = map[string]any{}
				in[key] = next
			}
			in = next
		}
		if s.unset == nil {
			in[s.path[len(s.path)-1]] = s.value
		}
	}
	return root
}

func mustJSON[T string | []string](v T) json.RawMessage {
	data, _ := jsonx.Marshal(v) // strings always encode
	return data
}
