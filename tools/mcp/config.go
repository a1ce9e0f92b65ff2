package mcp

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/nanoagent/nanoagent/internal/mcpconfig"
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

// UnmarshalJSON reads other clients' keys too, such as "enabled" and "timeout". It
// skips those that mean nothing here, except any that seem to restrict tools:
// ignoring one would allow what its author meant to forbid.
func (s *Server) UnmarshalJSON(data []byte) error {
	var values map[string]jsontext.Value
	if json.Unmarshal(data, &values) != nil {
		return errors.New("a server must be an object in { }, with no key repeated")
	}
	if len(values) > mcpconfig.MaxKeys {
		return errors.New("a server has too many keys")
	}
	var entry []mcpconfig.Member
	for _, key := range slices.Sorted(maps.Keys(values)) {
		entry = append(entry, mcpconfig.Member{Key: key, Value: values[key]})
	}
	taken := map[string]mcpconfig.Member{}
	for _, written := range entry {
		members, err := mcpconfig.Translate(written, entry)
		if err != nil {
			return &keyError{written.Key, err}
		}
		for _, m := range members {
			if first, ok := taken[mcpconfig.Fold(m.Key)]; ok && !bytes.Equal(first.Value, m.Value) {
				return &keyError{written.Key, fmt.Errorf("contradicts %q: keep one", first.Key)}
			}
			taken[mcpconfig.Fold(m.Key)] = mcpconfig.Member{Key: written.Key, Value: m.Value}
			if s.set(m) != nil {
				return &keyError{written.Key, errors.New("has the wrong type of value")}
			}
		}
	}
	return nil
}

func (s *Server) set(m mcpconfig.Member) error {
	type plain Server
	object, err := json.Marshal(map[string]jsontext.Value{m.Key: m.Value})
	if err != nil {
		return err
	}
	return json.Unmarshal(object, (*plain)(s), json.MatchCaseInsensitiveNames(true))
}

// A keyError is a mistake in one key of a server.
type keyError struct {
	key string
	err error
}

func (e *keyError) Error() string { return fmt.Sprintf("%.100q: %v", e.key, e.err) }

var secretName = regexp.MustCompile(`(?i)key|token|secret|password|auth`)

// checkPlaceholders guards a Config that did not come through [LoadConfig].
func (s Server) checkPlaceholders() error {
	secrets := map[string]string{"the url": s.URL}
	for name, value := range s.Headers {
		secrets["the header "+name] = value
	}
	for name, value := range s.Env {
		if secretName.MatchString(name) {
			secrets["the variable "+name] = value
		}
	}
	for _, where := range slices.Sorted(maps.Keys(secrets)) {
		if mcpconfig.HasPlaceholder(secrets[where]) {
			return fmt.Errorf("%s holds a placeholder, which is not sent: give the real value, or read the file with LoadConfig", where)
		}
	}
	return nil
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
	if err := s.checkPlaceholders(); err != nil {
		return 0, err
	}
	switch t := mcpconfig.Fold(s.Type); {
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
	if mcpconfig.Fold(s.Type) == "sse" || s.Type == "" && strings.HasSuffix(strings.TrimRight(u.Path, "/"), "/sse") {
		return overSSE, nil
	}
	return overHTTP, nil
}

// allows takes the server's name for a tool, and ours.
func (s Server) allows(theirs, ours string) bool {
	listed := func(name string) bool { return name == "*" || name == theirs || name == ours }
	return (s.EnabledTools == nil || slices.ContainsFunc(s.EnabledTools, listed)) && !slices.ContainsFunc(s.DisabledTools, listed)
}
