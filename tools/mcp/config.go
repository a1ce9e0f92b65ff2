package mcp

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/nanoagent/nanoagent/internal/fsutil"
)

// A Config lists servers by name. It decodes from the value of the usual
// "mcpServers" key.
type Config map[string]Server

// A Server says how to reach one MCP server: by Command or by URL.
// In JSON its keys may be in camelCase or snake_case.
type Server struct {
	// Type is "stdio", "http" (also spelled "streamableHttp" or "streamable-http")
	// or the older "sse". The default is "stdio" if there is a Command, "sse" if
	// the URL's path ends in /sse, and otherwise "http".
	Type string `json:"type,omitempty"`

	Command string   `json:"command,omitempty"` // looked up in the host's PATH; no shell reads it
	Args    []string `json:"args,omitempty"`
	Dir     string   `json:"cwd,omitempty"` // default: the host's working folder

	// Env is added to the few variables, such as PATH and HOME, that a child inherits.
	Env map[string]string `json:"env,omitempty"`

	URL     string            `json:"url,omitempty"`
	Headers map[string]string `json:"headers,omitempty"` // sent only to URL's scheme, host and port

	// EnabledTools allows only these tools, by the server's name for them or
	// ours. Nil or "*" allows all; an empty list allows none.
	EnabledTools []string `json:"enabledTools,omitzero"`
	// DisabledTools is taken out of what EnabledTools allows.
	DisabledTools []string `json:"disabledTools,omitempty"`

	// ToolTimeout bounds a call, in seconds. The default is [nanoagent.Limits.ToolTimeout].
	ToolTimeout float64 `json:"toolTimeout,omitempty"`

	// TrustAnnotations believes the server when it calls a tool read-only or
	// idempotent, so that it may run in parallel, or again after the host crashes.
	TrustAnnotations bool `json:"trustAnnotations,omitempty"`

	Disabled bool `json:"disabled,omitempty"` // leave the server out
}

// UnmarshalJSON skips the keys of other programs, except those that seem to
// restrict tools: ignoring one would allow what its author meant to forbid.
func (s *Server) UnmarshalJSON(data []byte) error {
	type plain Server
	if err := json.Unmarshal(data, (*plain)(s), json.MatchCaseInsensitiveNames(true)); err != nil {
		return err
	}
	var keys map[string]jsontext.Value
	if err := json.Unmarshal(data, &keys); err != nil {
		return err
	}
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		if k := fold(key); strings.HasSuffix(k, "tools") && k != "enabledtools" && k != "disabledtools" {
			return fmt.Errorf("unknown key %q: use enabledTools or disabledTools", key)
		}
	}
	return nil
}

func fold(s string) string { return strings.NewReplacer("_", "", "-", "").Replace(strings.ToLower(s)) }

// LoadConfig reads a JSON file that has an "mcpServers" key. In commands,
// arguments, folders, URLs and the values of env and headers, it replaces ${NAME}
// and ${NAME:-default} from the environment.
func LoadConfig(path string) (Config, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("mcp: %w", err)
	}
	config, err := parseConfig(data)
	if err != nil {
		return nil, fmt.Errorf("mcp: %s: %w", path, err)
	}
	return config, nil
}

func parseConfig(data []byte) (Config, error) {
	decoded, err := fsutil.Text(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	var file struct {
		Servers Config `json:"mcpServers,case:ignore"`
	}
	if err := json.Unmarshal([]byte(decoded), &file); err != nil {
		return nil, err
	}
	if file.Servers == nil {
		return nil, errors.New(`there is no "mcpServers" object`)
	}
	for name, s := range file.Servers {
		if unset := s.expand(); unset != nil && !s.Disabled {
			return nil, fmt.Errorf("server %q needs the environment variable %s", name, slices.Min(unset))
		}
		file.Servers[name] = s
	}
	return file.Servers, nil
}

var variable = regexp.MustCompile(`\$\{([A-Za-z_]\w*)(:-[^}]*)?\}`)

func (s *Server) expand() (unset []string) {
	lookup := func(ref string) string {
		m := variable.FindStringSubmatch(ref)
		value, ok := os.LookupEnv(m[1])
		if !ok && m[2] == "" {
			unset = append(unset, m[1])
		}
		return cmp.Or(value, strings.TrimPrefix(m[2], ":-"))
	}
	expand := func(s string) string { return variable.ReplaceAllStringFunc(s, lookup) }
	s.Command, s.Dir, s.URL = expand(s.Command), expand(s.Dir), expand(s.URL)
	for i, arg := range s.Args {
		s.Args[i] = expand(arg)
	}
	for _, values := range []map[string]string{s.Env, s.Headers} {
		for key, value := range values {
			values[key] = expand(value)
		}
	}
	return unset
}

func (s Server) clone() Server {
	s.Args, s.Env, s.Headers = slices.Clone(s.Args), maps.Clone(s.Env), maps.Clone(s.Headers)
	s.EnabledTools, s.DisabledTools = slices.Clone(s.EnabledTools), slices.Clone(s.DisabledTools)
	return s
}

type transportKind int

const (
	overStdio transportKind = iota
	overHTTP
	overSSE
)

// kind checks the settings, and says which transport they ask for.
func (s Server) kind() (transportKind, error) {
	if !(s.ToolTimeout >= 0 && s.ToolTimeout < 1e9) {
		return 0, fmt.Errorf("toolTimeout is in seconds, and cannot be %v", s.ToolTimeout)
	}
	switch t := fold(s.Type); {
	case s.Command != "" && (t == "" || t == "stdio"):
		return overStdio, nil
	case t == "stdio":
		return 0, errors.New("it needs a command")
	case t != "" && t != "http" && t != "streamablehttp" && t != "sse":
		return 0, fmt.Errorf("unknown type %q: use stdio, http or sse", s.Type)
	case t == "" && s.URL == "":
		return 0, errors.New("it needs a command or a url")
	}
	u, err := url.Parse(s.URL)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return 0, errors.New("it needs a url that begins with http:// or https://")
	}
	if fold(s.Type) == "sse" || s.Type == "" && strings.HasSuffix(strings.TrimRight(u.Path, "/"), "/sse") {
		return overSSE, nil
	}
	return overHTTP, nil
}

// allows takes the server's name for a tool, and ours.
func (s Server) allows(theirs, ours string) bool {
	listed := func(name string) bool { return name == "*" || name == theirs || name == ours }
	return (s.EnabledTools == nil || slices.ContainsFunc(s.EnabledTools, listed)) && !slices.ContainsFunc(s.DisabledTools, listed)
}
