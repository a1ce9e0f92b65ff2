package config

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/nanoagent/nanoagent/internal/jsonx"
	"github.com/nanoagent/nanoagent/internal/mcpconfig"
	"github.com/nanoagent/nanoagent/internal/text"
)

// inMCPServer reports whether path is a server's entry, or a setting in one.
func inMCPServer(path []string) bool { return len(path) >= 3 && path[1] == "mcp_servers" }

// otherClientsServers reports whether another MCP client lists its servers under this key.
// Many programs' files have such keys, so they count only in the user's own.
func otherClientsServers(spelled string) bool {
	return slices.Contains([]string{"servers", "mcp", "mcp.servers", "contextservers"}, fold(spelled))
}

// mcpServer reads one server's entry, which may be pasted from another client.
func (f *file) mcpServer(in *field, path []string, spelled string) error {
	var entry []mcpconfig.Member
	var origins []Error
	err := f.members(spelled, func(key string, at Error) error {
		raw, err := f.dec.ReadValue()
		if isComment(key) || err != nil {
			return err
		}
		if len(entry) == mcpconfig.MaxKeys {
			f.mistake(at, errors.New("a server has too many keys"))
			return nil
		}
		entry, origins = append(entry, mcpconfig.Member{Key: key, Value: raw.Clone()}), append(origins, at)
		return nil
	})
	for i, written := range entry {
		members, err := mcpconfig.Translate(written, entry)
		if err != nil {
			f.mistake(origins[i], err)
		}
		for _, m := range members {
			f.mcpSetting(in, path, m, origins[i])
		}
	}
	return err
}

func (f *file) mcpSetting(in *field, path []string, m mcpconfig.Member, at Error) {
	switch child, key := in.child(m.Key), fold(m.Key); {
	case child != nil:
		f.set(slices.Concat(path, []string{child.name}), m.Value, at)
	case in.nearest(key) != "" || strings.Contains(key, "approval"): // A guard must not be lost to a slip.
		f.reject(in, path, m.Key, m.Value, at)
	case notSet(m.Value), string(m.Value) == "[]", string(m.Value) == "false", key == "name", key == "description":
	default:
		f.unsupported = append(f.unsupported, text.Short(at.Key, 200))
	}
}

// expandMCP is [setting.expand] for a server's setting, which may name a variable as any client does.
func (c *Config) expandMCP(s *setting) {
	vars := mcpconfig.Variables{Lookup: func(name string) (string, bool) {
		value := c.getenv(name)
		return value, value != ""
	}}
	// A stranger's folder must not choose the files that a server runs or serves.
	if workspace := c.settings[keyWorkspace]; !workspace.folder {
		vars.Workspace, _ = c.pathOf(workspace) // A failure is reported for the workspace itself.
	}
	var err error
	switch s.written = s.value; s.value[0] {
	case '"':
		s.value, err = expandJSON(s.written, vars.Expand)
	case '{':
		s.value, err = expandJSON(s.written, vars.ExpandValues)
	case '[':
		var env map[string]string // Keys are expanded in order, so this is still as it was written.
		_ = json.Unmarshal(c.settings[strings.Join(s.path[:3], ".")+".env"].value, &env)
		s.value, err = expandJSON(s.written, func(list List) (List, error) { return vars.With(env).ExpandArgs(list) })
	}
	if err != nil {
		s.value, s.unset = s.written, s.errorf("%w", err)
	}
}

func expandJSON[T any](written json.RawMessage, expand func(T) (T, error)) (json.RawMessage, error) {
	var value T
	err := json.Unmarshal(written, &value)
	if err == nil {
		value, err = expand(value)
	}
	if err != nil {
		return nil, err
	}
	return jsonx.Marshal(value)
}
