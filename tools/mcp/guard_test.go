package mcp_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/tools/mcp"
)

// A script answers some methods itself, with a reply's "result" or "error" member
// or with "" to leave one to the fake. It counts them all; a GET is the method "GET".
type script struct {
	fake
	on     handlers
	counts sync.Map
}

type handlers = map[string]func(http.ResponseWriter, *http.Request) string

const answeredItself = "-"

func always(member string) func(http.ResponseWriter, *http.Request) string {
	return func(http.ResponseWriter, *http.Request) string { return member }
}

func status(code int) func(http.ResponseWriter, *http.Request) string {
	return func(w http.ResponseWriter, _ *http.Request) string { w.WriteHeader(code); return answeredItself }
}

func (s *script) count(method string) *atomic.Int32 {
	n, _ := s.counts.LoadOrStore(method, new(atomic.Int32))
	return n.(*atomic.Int32)
}

func (s *script) serve(w http.ResponseWriter, r *http.Request) {
	req := peek(r)
	method, member := cmp.Or(req.Method, r.Method), ""
	if s.count(method).Add(1); s.on[method] != nil {
		member = s.on[method](w, r)
	}
	switch member {
	case "":
		s.plainJSON(w, r)
	case answeredItself:
	default:
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%d,%s}`, req.ID, member)
	}
}

// scripted runs test on a fake clock, against a server that follows on.
func scripted(t *testing.T, on handlers, test func(*testing.T, *script, *mcp.Client, *nanoagent.Registry)) {
	synctest.Test(t, func(t *testing.T) {
		s := &script{on: on}
		c, r := connect(t, mcp.Server{URL: "http://server.test", Headers: map[string]string{"X-Key": "header-secret", "Content-Type": "text/plain"}},
			mcp.Options{HTTPClient: &http.Client{Transport: inMemory(s.serve)}, MaxMessageBytes: 1 << 20})
		test(t, s, c, r)
	})
}

func TestBadSettings(t *testing.T) {
	for want, s := range map[string]mcp.Server{
		"in seconds": {Command: "x", ToolTimeout: -1}, "needs a command": {Type: "stdio"}, "unknown type": {Type: "ws", Command: "x"}, "begins with http": {URL: "file:///a"},
	} {
		c, _ := connect(t, s, mcp.Options{})
		has(t, fmt.Sprint(c.Err()), want)
		has(t, fmt.Sprint(c.Attach(nil)), "nil Registry")
	}
}

func TestConfigIsCopied(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := mcp.Server{URL: "http://server.test", EnabledTools: []string{"echo"}}
		_, r := connect(t, s, mcp.Options{HTTPClient: &http.Client{Transport: inMemory(new(fake).plainJSON)}})
		s.EnabledTools[0] = "*"
		time.Sleep(2 * time.Minute)
		equal(t, len(names(r)), 1)
	})
}

func TestOddLists(t *testing.T) {
	long := strings.Repeat("x", 300<<10)
	for want, member := range map[string]string{
		"listed twice":    `"result":{"tools":[{"name":"a"},{"name":"a"}]}`,
		"1048576 bytes":   `"result":{"tools":[{"name":"` + long + `"}],"nextCursor":"more"}`,
		"<nil>":           `"error":{"code":-32601,"message":"only resources here"}`,
		"[header X-Key]x": `"error":{"code":1,"message":"header-secret` + long + `"}`,
	} {
		scripted(t, handlers{"tools/list": always(member)}, func(t *testing.T, s *script, c *mcp.Client, _ *nanoagent.Registry) {
			got := fmt.Sprint(c.Err())
			has(t, got, want)
			equal(t, len(got) < 5000 && s.count("tools/list").Load() < 9, true)
		})
	}
	scripted(t, handlers{"tools/list": always(`"result":{"tools":[{"name":"a","description":"` + long + `"}]}`)},
		func(t *testing.T, _ *script, c *mcp.Client, r *nanoagent.Registry) {
			equal(t, len(r.Specs()[0].Description) < 17<<10, true)
			before := c.Tools()[0]
			time.Sleep(2 * time.Minute)
			equal(t, c.Tools()[0], before) // so registries were left alone
		})
}

func TestWhatAServerIsOffered(t *testing.T) {
	scripted(t, handlers{"initialize": func(_ http.ResponseWriter, r *http.Request) string {
		equal(t, r.Header.Get("Content-Type"), "application/json")
		equal(t, string(peek(r).Params.Capabilities), "{}")
		return ""
	}}, func(t *testing.T, s *script, _ *mcp.Client, _ *nanoagent.Registry) {
		time.Sleep(time.Hour)
		equal(t, s.count("GET").Load(), 1) // it refused the stream
	})
}

func TestFailedCalls(t *testing.T) {
	const image = `{"type":"image","mimeType":"image/png","data":"` + png + `"}`
	for want, h := range (handlers{
		"error: bad [header X-Key]": always(`"result":{"isError":true,"content":[{"type":"text","text":"bad header-secret"}]}`),
		"error: [image/png of 16":   always(`"result":{"isError":true,"content":[` + image + `]}`),
		"EOF":                       always(`"other":1`),
		"cannot be read":            always(`"result":{"content":5}`),
		"asks for input":            always(`"result":{"resultType":"input_required","inputRequests":{},"requestState":"again"}`),
		"outcome is unknown":        status(http.StatusNotFound), // with no session, it may be a proxy's word for anything
		"error: the outcome":        status(http.StatusBadGateway),
	}) {
		scripted(t, handlers{"tools/call": h}, func(t *testing.T, s *script, _ *mcp.Client, r *nanoagent.Registry) {
			has(t, call(t, r, "echo", `{}`), want)
			equal(t, s.count("tools/call").Load(), 1)
		})
	}
}

func withSession(w http.ResponseWriter, _ *http.Request) string {
	w.Header().Set("Mcp-Session-Id", "1")
	return ""
}

func TestTurnedAwayCallIsSentOnceMore(t *testing.T) {
	scripted(t, handlers{"initialize": withSession, "tools/call": status(http.StatusBadRequest)},
		func(t *testing.T, s *script, _ *mcp.Client, r *nanoagent.Registry) {
			has(t, call(t, r, "echo", `{}`), "did not run")
			equal(t, s.count("tools/call").Load(), 2)
		})

	synctest.Test(t, func(t *testing.T) {
		var refused atomic.Bool
		server := inMemory(new(fake).plainJSON)
		_, r := connect(t, mcp.Server{URL: "http://server.test"}, mcp.Options{HTTPClient: &http.Client{
			Transport: transport(func(r *http.Request) (*http.Response, error) {
				if peek(r).Method == "tools/call" && !refused.Swap(true) {
					return nil, &net.OpError{Op: "dial", Err: errors.New("refused")}
				}
				return server.RoundTrip(r)
			})}})
		equal(t, call(t, r, "echo", bigInt), bigInt)
	})
}

type transport func(*http.Request) (*http.Response, error)

func (f transport) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func sleeping(d time.Duration) func(http.ResponseWriter, *http.Request) string {
	return func(_ http.ResponseWriter, r *http.Request) string {
		select {
		case <-time.After(d):
		case <-r.Context().Done():
		}
		return ""
	}
}

func TestLongCalls(t *testing.T) {
	var broken atomic.Bool
	on := handlers{"tools/call": sleeping(3 * time.Minute), "tools/list": func(http.ResponseWriter, *http.Request) string {
		if broken.Load() {
			return `"error":{"code":1,"message":"busy"}`
		}
		return ""
	}}
	scripted(t, on, func(t *testing.T, s *script, c *mcp.Client, r *nanoagent.Registry) {
		listed := s.count("tools/list").Load()
		equal(t, call(t, r, "echo", bigInt), bigInt)
		equal(t, s.count("tools/list").Load(), listed) // a busy server is not polled

		// Another call times out and the server is found wanting, but this one may finish.
		broken.Store(true)
		go func() {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			_, _ = r.Call(ctx, "mcp_s_echo", nil)
		}()
		time.AfterFunc(5*time.Second, func() { has(t, fmt.Sprint(c.Err()), "busy"); broken.Store(false) })
		equal(t, call(t, r, "echo", bigInt), bigInt)

		time.AfterFunc(5*time.Second, func() { c.Close() })
		has(t, call(t, r, "echo", bigInt), "the client is closed")
	})
}

func TestCallToADeadServerFailsSoon(t *testing.T) {
	var dead atomic.Bool
	unlessDead := func(w http.ResponseWriter, r *http.Request) string {
		if dead.Load() {
			return `"error":{"code":1,"message":"out of order"}`
		}
		return ""
	}
	scripted(t, handlers{"initialize": unlessDead, "tools/list": unlessDead}, func(t *testing.T, _ *script, _ *mcp.Client, r *nanoagent.Registry) {
		dead.Store(true)
		time.Sleep(10 * time.Minute)
		began := time.Now()
		has(t, call(t, r, "echo", `{}`), "out of order")
		equal(t, time.Since(began) < time.Second, true)
	})
}

func TestCloseKeepsItsDeadline(t *testing.T) {
	scripted(t, handlers{"initialize": withSession, "DELETE": sleeping(time.Hour)}, func(t *testing.T, _ *script, c *mcp.Client, _ *nanoagent.Registry) {
		began := time.Now()
		c.Close()
		equal(t, time.Since(began), 2*time.Second)
	})
}

func TestServersAreNotHammered(t *testing.T) {
	scripted(t, handlers{"initialize": status(http.StatusInternalServerError)}, func(t *testing.T, s *script, _ *mcp.Client, _ *nanoagent.Registry) {
		time.Sleep(10 * time.Minute)
		equal(t, s.count("initialize").Load() < 60, true)
	})
	var listings atomic.Int32
	alwaysChanging := func(w http.ResponseWriter, r *http.Request) string {
		w.Header().Set("Content-Type", "text/event-stream")
		if listings.Add(1) < 500 {
			fmt.Fprint(w, "data: {\"jsonrpc\":\"2.0\",\"method\":\"notifications/tools/list_changed\"}\n\n")
		}
		fmt.Fprintf(w, "data: {\"jsonrpc\":\"2.0\",\"id\":%d,\"result\":{\"tools\":[]}}\n\n", peek(r).ID)
		return answeredItself
	}
	scripted(t, handlers{"tools/list": alwaysChanging}, func(t *testing.T, _ *script, _ *mcp.Client, _ *nanoagent.Registry) {
		time.Sleep(time.Second)
		equal(t, listings.Load() < 15, true)
	})
}

func TestListingsAreNeitherCachedNorMissed(t *testing.T) {
	newest := handlers{
		"server/discover": always(`"result":{"supportedVersions":["2026-07-28"],"capabilities":{"tools":{}}}`),
		"tools/list":      always(`"result":{"tools":[{"name":"a"}],"ttlMs":86400000}`),
	}
	scripted(t, newest, func(t *testing.T, s *script, c *mcp.Client, _ *nanoagent.Registry) {
		time.Sleep(90 * time.Second)
		equal(t, fmt.Sprint(c.Err(), s.count("server/discover").Load(), s.count("tools/list").Load()), "<nil> 1 2")
	})
	emptyStream := func(w http.ResponseWriter, _ *http.Request) string {
		w.Header().Set("Content-Type", "text/event-stream")
		return answeredItself
	}
	scripted(t, handlers{"GET": emptyStream}, func(t *testing.T, _ *script, _ *mcp.Client, r *nanoagent.Registry) {
		call(t, r, "grow", `{}`)
		time.Sleep(10 * time.Second)
		equal(t, len(names(r)), 2)
	})
}

func TestOldTransportStaysWithItsHost(t *testing.T) {
	elsewhere := overHTTP(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the other host was called") }))
	s := overHTTP(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprintf(w, "event: endpoint\ndata: %s\n\n", elsewhere.URL)
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	}))
	s.URL += "/sse"
	c, _ := connect(t, s, mcp.Options{})
	has(t, fmt.Sprint(c.Err()), "not the configured host")
}

// shell returns a server that runs script, in which $0 is the fake.
func shell(t *testing.T, script string) mcp.Server {
	if runtime.GOOS == "windows" {
		t.Skip("this needs a Unix shell")
	}
	self, _ := os.Executable()
	s := stdio("ok")
	s.Command, s.Args, s.Dir = "/bin/sh", []string{"-c", script, self}, t.TempDir()
	return s
}

func TestChildIsAskedToEndBeforeItIsKilled(t *testing.T) {
	t.Parallel()
	s := shell(t, `trap 'echo signal >> log; exit' TERM; "$0"; echo input >> log; sleep 60 & wait`)
	c, _ := connect(t, s, mcp.Options{CloseTimeout: 4 * time.Second})
	c.Close()
	log, _ := os.ReadFile(filepath.Join(s.Dir, "log"))
	equal(t, string(log), "input\nsignal\n")
}

func TestOrphanDoesNotHideAChildsDeath(t *testing.T) {
	t.Parallel()
	c, _ := connect(t, shell(t, `sleep 60 & read -r line; exit 3`), mcp.Options{})
	has(t, fmt.Sprint(c.Err()), "exit status 3")
}

func TestChildThatStopsReading(t *testing.T) {
	t.Parallel()
	const handshake = `for i in 1 2 3 4; do read -r line; printf '%s\n' "$line"; done | "$0"; `
	s := shell(t, handshake+`exec sleep 600`)
	s.ToolTimeout = 0.1
	_, r := connect(t, s, mcp.Options{CloseTimeout: time.Millisecond})
	for range 2 { // the first fills the pipe
		has(t, call(t, r, "echo", `{"a":"`+strings.Repeat("x", 200<<10)+`"}`), "timed out")
	}

	s = shell(t, handshake+`exec <&-; echo > deaf; exec sleep 600`)
	s.ToolTimeout = 30
	_, r = connect(t, s, mcp.Options{CloseTimeout: time.Millisecond})
	eventually(t, func() bool { _, err := os.Stat(filepath.Join(s.Dir, "deaf")); return err == nil })
	has(t, call(t, r, "echo", `{}`), "closed its input or output")
}

func TestChildOutputIsBounded(t *testing.T) {
	t.Parallel()
	var log strings.Builder
	c, _ := connect(t, shell(t, `long=$(printf %0100000d 0); echo "$long" >&2; echo "$long"; echo "$long" >&2`),
		mcp.Options{Logger: slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug}))})
	equal(t, len(fmt.Sprint(c.Err())) < 2500, true)
	c.Close()
	for line := range strings.Lines(log.String()) {
		equal(t, len(line) < 9000, true)
	}
}
