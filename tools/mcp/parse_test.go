package mcp

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
)

func FuzzToolName(f *testing.F) {
	f.Add("a", "b_c", "a_b", "c")
	f.Add("a", "x.y", "a", "x_y")
	f.Add("a", "x.y", "a", toolName("a", "x.y", nil)[len("mcp_a_"):])
	f.Add("服务", string(make([]byte, 90)), "服务", "")
	valid := regexp.MustCompile(`^mcp_[\w-]{1,60}$`)
	f.Fuzz(func(t *testing.T, s1, t1, s2, t2 string) {
		a, b := toolName(s1, t1, []string{s1, s2}), toolName(s2, t2, []string{s1, s2})
		if !valid.MatchString(a) || (a == b) != (s1 == s2 && t1 == t2) || a != toolName(s1, t1, []string{s2, s1}) {
			t.Errorf("names %q and %q", a, b)
		}
	})
}

func FuzzConfig(f *testing.F) {
	f.Add([]byte(`{"mcpServers":{"a":{"url":"${X:-y}","enabledTools":[]},"b":null}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		if config, err := parseConfig(data); (config == nil) == (err == nil) {
			t.Errorf("got %v and %v", config, err)
		}
	})
}

func FuzzMessageIn(f *testing.F) {
	f.Add(`50%...{"jsonrpc":"2.0","id":1,"result":{"tools":[]}}`)
	f.Add(`got {"jsonrpc":"2.0","id":1,"method":"tools/list"}`)
	f.Fuzz(func(t *testing.T, line string) {
		if _, ok := messageIn([]byte("log: " + line)).(*jsonrpc.Request); ok {
			t.Error("a logged request was taken for the server's own")
		}
	})
}

func TestLoggedReplyIsNotAResult(t *testing.T) {
	if messageIn([]byte(`got {"jsonrpc":"2.0","id":1,"result":{}}`)) != nil {
		t.Error("our own answer to a ping was taken for the server's")
	}
}

func FuzzResult(f *testing.F) {
	f.Add([]byte(`{"content":[null,{"type":"resource","resource":{"mimeType":"text/x","blob":"/w=="}}],"structuredContent":{"result":[{}]}}`))
	s := &server{client: new(Client), redactor: newRedactor(Server{})}
	f.Fuzz(func(t *testing.T, raw []byte) {
		parts, _ := s.result(raw)
		for _, p := range parts {
			if !utf8.ValidString(p.Text) {
				t.Errorf("got %q", p.Text)
			}
		}
	})
}

func TestSecretsAreHidden(t *testing.T) {
	r := newRedactor(Server{
		Args:    []string{"-y", "plain-argument", "--api-key", "secret-01", "--token=secret-02", "postgres://app:secret-03@db/app", "--header", "X-Key: secret-04"},
		Env:     map[string]string{"PEM": "secret-05\nsecret-06", "LONGER": "secret-05-more", "DEBUG": "true"},
		Headers: map[string]string{"Authorization": "Bearer secret-07", "X-Key": "secret-08"},
		URL:     "https://secret-09:secret-10@server.test/secret-11?key=secret-12",
	})
	for _, quoted := range strings.Fields(`secret-01 secret-02 secret-03 secret-04 secret-05 secret-06 secret-05-more
		secret-07 secret-08 secret-09 secret-10 /secret-11?key=secret-12 secret-12`) {
		if got := r.Replace(quoted); strings.Contains(got, "secret") || strings.Contains(got, "more") {
			t.Errorf("%s is shown as %s", quoted, got)
		}
	}
	if got := r.Replace("plain-argument true"); got != "plain-argument true" {
		t.Errorf("got %s", got)
	}
}

func TestLoadConfig(t *testing.T) {
	t.Setenv("MCP_TEST_KEY", "k")
	path := filepath.Join(t.TempDir(), "mcp.json")
	data := "\ufeff" + `{"mcpServers":{"my_db":{"type":null,"auth":null,"command":"db","env":{"A_b":"${MCP_TEST_KEY}${MCP_UNSET:-d}"},"tool_timeout":30,"enabled_tools":[]}}}`
	if err := os.WriteFile(path, []byte(data), 0o600); err != nil {
		t.Fatal(err)
	}
	got, err := LoadConfig(path)
	if diff := cmp.Diff(Config{"my_db": {Command: "db", Env: map[string]string{"A_b": "kd"}, ToolTimeout: 30, EnabledTools: []string{}}}, got); diff != "" {
		t.Error(err, diff)
	}
	if json.Unmarshal([]byte(`{"allowedTools":["a"]}`), new(Server)) == nil {
		t.Error("an allow-list under another name was ignored")
	}
	if _, err := parseConfig([]byte(`{"mcpServers":{"a":{"url":"${MCP_UNSET}"}}}`)); err == nil {
		t.Error("an unset variable was ignored")
	}
}
