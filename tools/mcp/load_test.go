package mcp

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestOtherClientsConfigs(t *testing.T) {
	t.Setenv("MCP_TEST_KEY", "k")
	const url = "https://a.test/mcp"
	bearer, key, off := map[string]string{"Authorization": "Bearer k"}, map[string]string{"KEY": "k"}, Server{Command: "x", Disabled: true}
	for file, want := range map[string]Server{
		`{"mcpServers":{"a":{"command":"x","enabled":false}}}`:                    off,
		`{"mcpServers":{"a":{"command":"x","enabled":false,"disabled":false}}}`:   off,
		`{"mcpServers":{"a":{"command":"x","enabled":true,"disabled":true}}}`:     off,
		`{"mcpServers":{"a":{"command":"x","isActive":false}}}`:                   off,
		`{"mcp":{"excluded":["a"]},"mcpServers":{"a":{"command":"x"}}}`:           off,
		`{"mcp":{"allowed":["b"]},"mcpServers":{"a":{"command":"x"}}}`:            off,
		`{"mcp":{"servers":{"a":{"command":["x"],"enabled":false}}}}`:             {Command: "x", Args: []string{}, Disabled: true},
		`{"mcpServers":{"a":{"url":"${input:url}","enabled":false}}}`:             {URL: "${input:url}", Disabled: true},
		`{"mcpServers":{"a":{"command":"x","timeout":5,"toolTimeout":7}}}`:        {Command: "x", ToolTimeout: 7},
		`{"context_servers":{"a":{"source":"custom","command":"x","args":[80]}}}`: {Command: "x", Args: []string{"80"}},

		`{"mcpServers":{"a":{"command":"x","autoApprove":["t"],"timeout":"1800","transportType":"stdio"}}}`: {
			Type: "stdio", Command: "x", ToolTimeout: 1800},
		`{"mcpServers":{"a":{"httpUrl":"` + url + `","headers":{"Authorization":"Bearer $MCP_TEST_KEY"},"timeout":30000,"trust":true,"includeTools":["t"],"excludeTools":["u"]}}}`: {
			URL: url, Headers: bearer, ToolTimeout: 30, EnabledTools: []string{"t"}, DisabledTools: []string{"u"}},
		`{"mcpServers":{"a":{"serverUrl":"` + url + `","headers":{"Authorization":"Bearer ${env:MCP_TEST_KEY}"}}}}`: {
			URL: url, Headers: bearer},
		`{"inputs":[],"servers":{"a":{"command":"x","env":{"PORT":80,"DEBUG":true}}}}`: {
			Command: "x", Env: map[string]string{"PORT": "80", "DEBUG": "true"}},
		`{"mcp":{"a":{"type":"local","command":["x","-y"],"environment":{"KEY":"{env:MCP_TEST_KEY}"},"enabled":true}}}`: {
			Command: "x", Args: []string{"-y"}, Env: key},
	} {
		got, err := parseConfig([]byte(file))
		if diff := cmp.Diff(Config{"a": want}, got); err != nil || diff != "" {
			t.Errorf("%s: %v %s", file, err, diff)
		}
	}
}

func TestAMistakeInAConfigNamesItsLine(t *testing.T) {
	for member, want := range map[string]string{
		`"enabled": "false"`:                  `line 3: server "a": "enabled": must be true or false`,
		`"args": "hush-hush"`:                 `line 3: server "a": "args": has the wrong type`,
		`"includeTools": [], "tools": ["t"]`:  `line 3: server "a": "tools": contradicts`,
		`"env": {"KEY": "${input:key}"}`:      `line 2: server "a": KEY: "${input:key}" cannot be filled in`,
		`"args": ["--key", "<YOUR_API_KEY>"]`: `line 2: server "a": "<YOUR_API_KEY>" is a placeholder`,
		`// a comment`:                        `line 3: not valid JSON`,
	} {
		_, err := parseConfig([]byte("{\"mcpServers\": {\n\"a\": {\"command\": \"x\",\n" + member + "}}}"))
		if got := fmt.Sprint(err); !strings.Contains(got, want) || strings.Contains(got, "hush") {
			t.Errorf("%s: got %v", member, err)
		}
	}
}

func TestAPlaceholderIsNeverSent(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("got %v", r.Header) }))
	defer server.Close()
	var config Config // decoded with nothing filled in
	if err := json.Unmarshal([]byte(`{"a":{"url":"`+server.URL+`","headers":{"Authorization":"Bearer ${TOKEN}"}}}`), &config); err != nil {
		t.Fatal(err)
	}
	client := Connect(t.Context(), config, Options{})
	defer client.Close()
	if err := client.Err(); !strings.Contains(fmt.Sprint(err), "Authorization holds a placeholder") {
		t.Errorf("got %v", err)
	}
}
