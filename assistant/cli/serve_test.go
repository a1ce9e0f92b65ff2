package cli_test

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/nanoagent/nanoagent/assistant/cli"
	"github.com/nanoagent/nanoagent/assistant/internal/hometest"
	"github.com/nanoagent/nanoagent/internal/pgtest"
)

// serve starts the API, and returns a function that calls it.
func (u *user) serve() (call func(token, method, path, body string) string, token string) {
	out := u.start("serve")
	u.await("Bearer", out.String)
	url := regexp.MustCompile(`Listening on (http://127\.0\.0\.1:\d+)`).FindStringSubmatch(out.String())[1]
	token = strings.TrimSpace(u.Read(".nanoagent/state/api-token"))
	holds(u.t, out.String(), "!"+token)
	return func(token, method, path, body string) string {
		req, err := http.NewRequestWithContext(u.t.Context(), method, url+path, strings.NewReader(body))
		u.Must(err)
		req.Header = http.Header{"Authorization": {"Bearer " + token}, "Content-Type": {"application/json"}}
		resp, err := http.DefaultClient.Do(req)
		u.Must(err)
		defer resp.Body.Close()
		reply, err := io.ReadAll(resp.Body)
		u.Must(err)
		return resp.Status + " " + string(reply)
	}, token
}

func TestServe(t *testing.T) {
	u := newUser(t)
	u.withVendor(hometest.Model)
	u.Write(".nanoagent/config.json", `{"api": {"port": 0}}`)
	call, token := u.serve()
	const chat = `{"model": "nanoagent", "messages": [{"role": "user", "content": "hello"}]}`
	holds(t, call("", "POST", "/v1/chat/completions", chat)+call("wrong", "GET", "/v1/models", ""), "401", "!200 OK")
	holds(t, call(token, "POST", "/v1/chat/completions", chat), "echo: hello")
	holds(t, call(token, "POST", "/v1/sessions/s/meta", `{"meta": {"title": "Figs"}}`), "202")
	holds(t, call(token, "POST", "/v1/sessions/s/messages", `{"id": "m", "text": "hello"}`), "202")
	holds(t, call(token, "POST", "/v1/sessions/s/rewind", `{"turn_id": "m"}`), "202")
	holds(t, call(token, "GET", "/v1/sessions/s", ""), "Figs", "!hello")
}

func TestOpensTokenVersion1(t *testing.T) {
	sample, err := os.ReadFile("testdata/v1/api-token")
	u := newUser(t)
	u.Must(err)
	u.withVendor(hometest.Model)
	u.Write(".nanoagent/config.json", `{"api": {"port": 0}}`)
	u.Write(".nanoagent/state/api-token", `{"version": 2}`)
	holds(t, u.fail("serve"), "api-token must be one line")
	u.Write(".nanoagent/state/api-token", string(sample))
	call, _ := u.serve()
	holds(t, call("SAMPLETOKEN234567ABCDEFGHI", "GET", "/v1/models", ""), "200 OK")
}

func TestMachinesShareADatabase(t *testing.T) {
	settings := fmt.Sprintf(`{"database_url": %q, "api": {"port": 0}}`, pgtest.URL(t))
	a, b := newUser(t), newUser(t)
	a.withVendor(hometest.Model)
	server := b.withVendor(hometest.Model)
	a.run("-m", "on files")
	a.run("cron", "add", "water the figs", "--cron", "0 9 1 1 *")
	a.Write(".nanoagent/config.json", settings)
	b.Write(".nanoagent/config.json", settings)
	a.run("-m", "on machine A")
	b.run("-m", "on machine B")
	holds(t, string(server.Requests()[0].Body), "on files", "on machine A")
	holds(t, b.run("cron")+b.run("doctor"), "water the figs", "in PostgreSQL")

	call, token := b.serve()
	holds(t, call(token, "POST", "/v1/sessions/cli:direct/messages", `{"text": "over HTTP"}`), "202")
	a.await("echo: over HTTP", func() string { return a.run("sessions", "show", "cli:direct") })
}

func TestMCPServesTheToolsWithNoKey(t *testing.T) {
	u := newUser(t)
	u.Write(".nanoagent/workspace/note", "Figs need sun.")
	env := u.env(nil, new(output))
	in, requests := io.Pipe()
	replies, out := io.Pipe()
	env.In, env.Out = in, out
	code := make(chan int)
	go func() { code <- cli.Run(t.Context(), []string{"mcp"}, env) }()
	lines := bufio.NewReader(replies)
	ask := func(method, params string) string {
		_, err := fmt.Fprintf(requests, `{"jsonrpc": "2.0", "id": %q, "method": %[1]q, "params": %s}`+"\n", method, params)
		u.Must(err)
		line, err := lines.ReadString('\n')
		u.Must(err)
		return line
	}
	ask("initialize", `{"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}`)
	holds(t, ask("tools/list", "{}"), "web_fetch", "exec")
	holds(t, ask("tools/call", `{"name": "read_file", "arguments": {"path": "note"}}`), "Figs need sun.")
	u.Must(requests.Close())
	if got := <-code; got != 0 {
		t.Errorf("got the exit code %d", got)
	}
}
