package mcp

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/nanoagent/nanoagent/internal/fsutil"
	"github.com/nanoagent/nanoagent/internal/jsonx"
	"github.com/nanoagent/nanoagent/internal/mcpconfig"
)

// LoadConfig reads a JSON file that has an "mcpServers" key, or another client's
// file of servers. In commands, arguments, folders, URLs and the values of env and
// headers, it replaces ${NAME}, ${NAME:-default} and other clients' forms of them
// from the environment. A placeholder that it cannot fill in is an error.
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
	data = []byte(decoded)
	var file jsonObject
	if err := json.Unmarshal(data, &file); err != nil {
		return nil, jsonx.Locate(data, err)
	}
	entries, at := findServers(file)
	if entries == nil {
		return nil, errors.New(`there is no "mcpServers" object`)
	}
	dir, _ := os.Getwd() // Without one, ${workspaceFolder} is an error.
	config, excluded := Config{}, exclusions(file)
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		var s Server
		err := s.UnmarshalJSON(entries[name])
		if s.Disabled = s.Disabled || excluded(name); err == nil && !s.Disabled {
			err = s.expand(mcpconfig.Variables{Lookup: os.LookupEnv, Workspace: dir})
		}
		if err != nil {
			pointer := at.AppendToken(name)
			if bad, ok := errors.AsType[*keyError](err); ok {
				pointer = pointer.AppendToken(bad.key)
			}
			return nil, jsonx.LocateAt(data, pointer, fmt.Errorf("server %q: %w", name, err))
		}
		config[name] = s
	}
	return config, nil
}

func (s *Server) expand(vars mcpconfig.Variables) error {
	var errs [6]error
	s.Args, errs[0] = vars.With(s.Env).ExpandArgs(s.Args)
	s.Env, errs[1] = vars.ExpandValues(s.Env)
	s.Headers, errs[2] = vars.ExpandValues(s.Headers)
	s.Command, errs[3] = vars.Expand(s.Command)
	s.Dir, errs[4] = vars.Expand(s.Dir)
	s.URL, errs[5] = vars.Expand(s.URL)
	return cmp.Or(errs[:]...)
}

type jsonObject = map[string]jsontext.Value

// findServers returns the first list of servers that the file has, and where it is.
func findServers(file jsonObject) (jsonObject, jsontext.Pointer) {
	for _, path := range [][]string{{"mcpservers"}, {"servers"}, {"contextservers"}, {"mcp", "servers"}, {"mcp"}} {
		found, at := file, jsontext.Pointer("")
		for _, name := range path {
			var key string
			key, found = childObject(found, name)
			at = at.AppendToken(key)
		}
		if found != nil {
			return found, at
		}
	}
	return nil, ""
}

// childObject returns the object in parent whose key folds to name, or nil.
func childObject(parent jsonObject, name string) (key string, value jsonObject) {
	for _, key := range slices.Sorted(maps.Keys(parent)) {
		if mcpconfig.Fold(key) == name && json.Unmarshal(parent[key], &value) == nil {
			return key, value
		}
	}
	return "", nil
}

// exclusions reads Gemini CLI's lists, which turn servers off from outside their entries.
func exclusions(file jsonObject) (excluded func(server string) bool) {
	var lists struct {
		Allowed  []string `json:"allowed"`
		Excluded []string `json:"excluded"`
	}
	_ = json.Unmarshal(file["mcp"], &lists) // In other clients' files, the key is absent or has another form.
	return func(server string) bool {
		return slices.Contains(lists.Excluded, server) || lists.Allowed != nil && !slices.Contains(lists.Allowed, server)
	}
}
