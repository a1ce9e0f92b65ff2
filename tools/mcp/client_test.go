package mcp_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/tools/mcp"
)

const bigInt = `{"z":9007199254740993}`

func TestDiscoveryAndResults(t *testing.T) {
	eachTransport(t, func(t *testing.T, s mcp.Server) {
		c, r := connect(t, s, mcp.Options{MaxMessageBytes: 1 << 16})
		equal(t, len(names(r)), 9)
		equal(t, len(c.Status()[0].Skipped), 3)
		has(t, string(r.Specs()[1].Schema), `{"z":{"const":9007199254740993},"a":{}}`)
		equal(t, r.Specs()[1].ReadOnly, false)
		equal(t, call(t, r, "echo", bigInt), bigInt)
		equal(t, call(t, r, "rich", `{}`), `{"n": 1}<file>`)
		equal(t, call(t, r, "fail", `{}`), "error: no such row")
		has(t, call(t, r, "huge", `{}`), "65536")
		c.Close()
		has(t, call(t, r, "echo", `{}`), "did not run")
	})
}

func TestListChangesReachEveryRegistry(t *testing.T) {
	eachTransport(t, func(t *testing.T, s mcp.Server) {
		c, r := connect(t, s, mcp.Options{})
		other := nanoagent.NewRegistry(nanoagent.NewTool("mcp_s_rich", "", func(context.Context, struct{}) (string, error) { return "mine", nil }))
		has(t, fmt.Sprint(c.Attach(other)), "mcp_s_rich")
		call(t, r, "grow", `{}`)
		eventually(t, func() bool {
			return fmt.Sprint(names(r), names(other)) == "[mcp_s_echo mcp_s_new] [mcp_s_echo mcp_s_new mcp_s_rich]"
		})
		c.Detach(other)
		equal(t, len(names(other)), 1)
		equal(t, call(t, other, "rich", `{}`), "mine")
	})
}

func TestUnknownOutcomeIsNotRepeated(t *testing.T) {
	eachTransport(t, func(t *testing.T, s mcp.Server) {
		_, r := connect(t, s, mcp.Options{})
		log := filepath.Join(t.TempDir(), "log")
		has(t, call(t, r, "die", fmt.Sprintf(`{"log":%q}`, log)), "outcome is unknown")
		equal(t, call(t, r, "echo", bigInt), bigInt)
		runs, _ := os.ReadFile(log)
		equal(t, string(runs), "x")
	})
}

func TestSlowCall(t *testing.T) {
	eachTransport(t, func(t *testing.T, s mcp.Server) {
		s.ToolTimeout = 0.05
		_, r := connect(t, s, mcp.Options{})
		has(t, call(t, r, "hang", `{}`), "timed out after 50ms")
		eventually(t, func() bool { return call(t, r, "echo", bigInt) == bigInt })
	})
}

func TestExpiredSessionIsRenewed(t *testing.T) {
	var f fake
	var expired atomic.Bool
	_, r := connect(t, overHTTP(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Mcp-Session-Id") == "" {
			expired.Store(false)
		} else if expired.Load() {
			http.NotFound(w, r)
			return
		}
		f.ServeHTTP(w, r)
	})), mcp.Options{})
	expired.Store(true)
	equal(t, call(t, r, "echo", bigInt), bigInt)
}

func TestBadServersCostOnlyTheirOwnTools(t *testing.T) {
	c := mcp.Connect(t.Context(), mcp.Config{"a": stdio("ok"), "b": stdio("broken"), "c": stdio("endless"), "d": {}, "e": {Disabled: true},
		"f": stdio("crowded"), "g": stdio("usage")}, mcp.Options{})
	defer c.Close()
	status := c.Status()
	equal(t, len(status), 6)
	equal(t, len(c.Tools()), 9)
	has(t, fmt.Sprint(status[1].Err), "bad token [env TOKEN]")
	has(t, fmt.Sprint(status[2].Err), "1000 pages")
	has(t, fmt.Sprint(status[3].Err), "needs a command or a url")
	has(t, fmt.Sprint(status[4].Err), "5000 tools")
	has(t, fmt.Sprint(status[5].Err), "usage: server --stdio")
}

func TestSilentServers(t *testing.T) {
	silent := overHTTP(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
	}))
	for _, s := range []mcp.Server{stdio("silent"), silent} {
		c, _ := connect(t, s, mcp.Options{ConnectTimeout: 200 * time.Millisecond})
		equal(t, errors.Is(c.Err(), context.DeadlineExceeded), true)
		c.Close()
	}

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	c := mcp.Connect(ctx, mcp.Config{"s": stdio("silent")}, mcp.Options{ConnectTimeout: time.Hour})
	has(t, fmt.Sprint(c.Err()), "still connecting")
	c.Close()
}

func TestChildHasNoSecretsAndDoesNotOutliveClose(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("reads /proc")
	}
	t.Setenv("HOST_API_KEY", "1")
	c, r := connect(t, stdio("stubborn"), mcp.Options{CloseTimeout: 200 * time.Millisecond})
	env := call(t, r, "env", `{}`)
	has(t, env, "TOKEN=s3cret-token")
	equal(t, strings.Contains(env, "HOST_API_KEY"), false)
	pids := strings.Fields(call(t, r, "spawn", `{}`))
	equal(t, len(pids), 2)
	c.Close()
	for _, pid := range pids {
		gone(t, pid)
	}
}

func gone(t *testing.T, pid string) {
	t.Helper()
	if stat, err := os.ReadFile("/proc/" + pid + "/stat"); err == nil {
		has(t, string(stat), ") Z ")
	}
}

func TestDaemonsDoNotOutliveClose(t *testing.T) {
	if _, err := exec.LookPath("setsid"); err != nil || runtime.GOOS != "linux" {
		t.Skip("this needs Linux and setsid")
	}
	// One has lost the mark's limit, as if it had forked before that was set; the other its environment.
	s := shell(t, `daemon='echo $$ > $0; exec /bin/sleep 60'
		(setsid /bin/bash -c "ulimit -x 9; $daemon" a &) >/dev/null 2>&1
		read -r first
		(env -i setsid /bin/sh -c "$daemon" b &) >/dev/null 2>&1
		until [ -s a ] && [ -s b ]; do sleep 0.01; done
		(printf '%s\n' "$first"; cat) | "$0"`)
	c, r := connect(t, s, mcp.Options{})
	equal(t, call(t, r, "echo", bigInt), bigInt)
	c.Close()
	for _, name := range []string{"a", "b"} {
		pid, err := os.ReadFile(filepath.Join(s.Dir, name))
		equal(t, err, nil)
		gone(t, strings.TrimSpace(string(pid)))
	}
}

func TestHeadersStayWithTheirHost(t *testing.T) {
	elsewhere := overHTTP(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the redirect was followed") }))
	s := overHTTP(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		equal(t, r.Header.Get("X-Key"), "header-secret")
		http.Redirect(w, r, elsewhere.URL+r.RequestURI, http.StatusTemporaryRedirect)
	}))
	s.URL, s.Headers = s.URL+"/mcp?key=query-secret", map[string]string{"X-Key": "header-secret"}
	c, _ := connect(t, s, mcp.Options{})
	equal(t, c.Err() != nil && !strings.Contains(c.Err().Error(), "secret"), true)
}

func TestAllowListTrustAndApproval(t *testing.T) {
	s := overHTTP(t, new(fake))
	s.EnabledTools, s.DisabledTools, s.TrustAnnotations = []string{"echo", "mcp_s_rich", "fail", "ecko"}, []string{"fail"}, true
	c, r := connect(t, s, mcp.Options{NeedsApproval: func(server, tool string, _ json.RawMessage) bool { return server+tool == "srich" }})
	equal(t, fmt.Sprint(names(r)), "[mcp_s_echo mcp_s_rich]")
	equal(t, r.Specs()[0].ReadOnly, true)
	has(t, fmt.Sprint(c.Err()), `"ecko"`)
	has(t, call(t, r, "rich", `{}`), nanoagent.ErrNeedsApproval.Error())
	s.EnabledTools = []string{}
	_, r = connect(t, s, mcp.Options{})
	equal(t, len(names(r)), 0)
}
