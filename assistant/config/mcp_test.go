package config_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/nanoagent/nanoagent/assistant/config"
)

func TestPastedMCPServers(t *testing.T) {
	const url = "https://a.test/mcp"
	for file, want := range map[string]config.MCPServer{
		`{"mcpServers": {"a": {"command": "x", "enabled": false, "disabled": false}}}`: {
			Command: "x", Disabled: true},
		`{"agents": {"defaults": {}}, "tools": {"mcpServers": {"a": {"command": "x", "enabled": false}}}}`: {
			Command: "x", Disabled: true},
		`{"mcpServers": {"a": {"command": "x", "autoApprove": [], "timeout": 60, "transportType": "stdio", "description": "d"}}}`: {
			Type: "stdio", Command: "x", Seconds: 60},
		`{"mcpServers": {"a": {"httpUrl": "` + url + `", "headers": {"A": "Bearer $KEY"}, "timeout": 30000, "trust": false, "excludeTools": ["t"]}}}`: {
			URL: url, Headers: map[string]string{"A": "Bearer k"}, Seconds: 30, DisabledTools: config.List{"t"}},
		`{"inputs": [{"id": "unused"}], "servers": {"a": {"command": "$KEY/x", "env": {"A": "${env:KEY}", "PORT": 80}}}}`: {
			Command: "k/x", Env: map[string]string{"A": "k", "PORT": "80"}},
		`{"mcp": {"a": {"type": "local", "command": ["x", "${A}"], "environment": {"A": "{env:KEY}"}, "enabled": true}}}`: {
			Command: "x", Args: config.List{"k"}, Env: map[string]string{"A": "k"}},
		`{"mcp": {"servers": {"a": {"type": "remote", "url": "${UNSET:-` + url + `}"}}}}`: {
			URL: url},
	} {
		cfg := load(t, setup(t, files{"home/config.json": file}, env{"KEY": "k"}))
		if diff := cmp.Diff(map[string]config.MCPServer{"a": want}, cfg.Tools.MCPServers); diff != "" || cfg.Warnings != nil {
			t.Errorf("%s: %q %s", file, cfg.Warnings, diff)
		}
	}
}

func TestKeysOfAServerThatHaveNoEffect(t *testing.T) {
	server := func(member string) config.Options {
		return setup(t, files{"home/config.json": "{\"mcpServers\": {\"a\": {\"command\": \"x\",\n" + member + "}}}"}, nil)
	}
	if got := load(t, server(`"autoApprove": ["t"]`)).Warnings; len(got) != 1 || !strings.Contains(got[0], "mcpServers.a.autoApprove") {
		t.Errorf("got the warnings %q", got)
	}
	for _, member := range []string{`"disable": true`, `"requireApproval": "always"`, `"allowedTools": ["t"]`, `"enabled": "no"`} {
		_, err := config.Load(server(member))
		wantError(t, err, "config.json:2: mcpServers.a.")
	}
}

func TestNoPlaceholderBecomesASecret(t *testing.T) {
	for _, value := range []string{"${input:key}", "${env:UNSET}", "{env:UNSET}", "Bearer $TOKEN", "Bearer %TOKEN%"} {
		cfg := load(t, setup(t, files{"home/config.json": `{"mcpServers": {"a": {"command": "x", "env": {"KEY": "` + value + `"}}},
			"providers": {"mine": {"api_key": "` + value + `"}}}`}, nil))
		wantError(t, cfg.Need("tools.mcp_servers.a"), "config.json:1: mcpServers.a.env: KEY")
		wantError(t, cfg.Need("providers.mine"), "config.json:2", "${NAME}")
		if cfg.Tools.MCPServers["a"].Env != nil || cfg.Providers["mine"].APIKey != "" {
			t.Errorf("%s is in use", value)
		}
	}
}

func TestAFolderCannotChooseAServersWorkspace(t *testing.T) {
	home := files{"home/config.json": `{"mcpServers": {"a": {"command": "x", "args": ["${workspaceFolder}"]}}}`}
	cfg := load(t, setup(t, home, nil))
	if got := cfg.Tools.MCPServers["a"].Args[0]; got != filepath.Join(cfg.Home, "workspace") {
		t.Errorf("got %s", got)
	}
	home["here/config.json"] = `{"agent": {"workspace": "theirs"}}`
	wantError(t, load(t, setup(t, home, nil)).Need("tools.mcp_servers.a"), "workspaceFolder")
}

func TestAnotherProgramsServersAreNotOurs(t *testing.T) {
	cfg := load(t, setup(t, files{"here/config.json": `{"servers": {"a": {"url": "https://a.test"}}}`}, nil))
	if len(cfg.Ignored) != 1 || cfg.Warnings != nil {
		t.Errorf("ignored %q, with the warnings %q", cfg.Ignored, cfg.Warnings)
	}
}
