package mcp_test

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/iotest"
	"time"

	"go.uber.org/goleak"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/tools/mcp"
)

// The test binary is also the child that stdio tests start.
func TestMain(m *testing.M) {
	switch mode := os.Getenv("FAKE_MCP"); mode {
	case "":
		goleak.VerifyTestMain(m)
	case "serve":
		_ = mcp.Serve(context.Background(), served(), os.Stdin, os.Stdout, mcp.ServeOptions{})
	case "broken":
		fmt.Fprintln(os.Stderr, strings.Repeat("noise\n", 5000), "bad token", os.Getenv("TOKEN"))
		os.Exit(3)
	case "usage":
		fmt.Println("usage: server --stdio")
	case "silent":
		signal.Ignore(syscall.SIGTERM)
		time.Sleep(time.Minute)
	default:
		if mode == "chatty" {
			fmt.Print("\uFEFF")
		} else {
			fmt.Println("a banner, which is not JSON")
		}
		var f fake
		for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
			for _, msg := range f.answer(lines.Bytes()) {
				if msg == "die" {
					os.Exit(1)
				}
				fmt.Println(msg)
				if mode == "chatty" {
					fmt.Printf("{\"level\":\"info\"}\r\ngot %s\n\r 50%% done...", lines.Bytes())
				}
			}
		}
		if mode == "stubborn" {
			signal.Ignore(syscall.SIGTERM)
			time.Sleep(time.Minute)
		}
	}
}

const png = "iVBORw0KGgoAAAANSUhEUg=="

// A fake is a server written by hand, so that it can misbehave.
type fake struct {
	mu    sync.Mutex
	grown bool
}

func (f *fake) answer(line []byte) []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	var req struct {
		ID     json.RawMessage
		Method string
		Params struct {
			Name, Cursor string
			Arguments    json.RawMessage
		}
	}
	if json.Unmarshal(line, &req) != nil || req.ID == nil {
		return nil
	}
	reply := func(result string) []string {
		return []string{fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"result":%s}`, req.ID, result)}
	}
	say := func(s string) []string { return reply(fmt.Sprintf(`{"content":[{"type":"text","text":%q}]}`, s)) }
	newest := os.Getenv("FAKE_MCP") == "newest"
	switch cmp.Or(req.Params.Name, req.Params.Cursor, req.Method) {
	case "server/discover":
		if newest {
			return reply(`{"supportedVersions":["2026-07-28"],"capabilities":{"tools":{}}}`)
		} else if os.Getenv("FAKE_MCP") == "fragile" {
			return []string{"die"}
		}
	case "initialize":
		if newest {
			break
		}
		return reply(`{"protocolVersion":"2025-06-18","capabilities":{"tools":{"listChanged":true}},"serverInfo":{"name":"f","version":"1"}}`)
	case "tools/list":
		if os.Getenv("FAKE_MCP") == "endless" {
			return reply(`{"tools":[],"nextCursor":"tools/list"}`)
		}
		if os.Getenv("FAKE_MCP") == "crowded" {
			return reply(`{"tools":[` + strings.Repeat(`{"name":"a"},`, 5000) + `{"name":"b"}]}`)
		}
		return reply(`{"nextCursor":"page2","tools":[null,{"name":"typo","description":5},{"name":"bad","inputSchema":{"type":"nope"}},` +
			`{"name":"echo","annotations":{"readOnlyHint":true},"inputSchema":{"properties":{"z":{"const":9007199254740993},"a":{}}}}]}`)
	case "page2":
		names := "rich fail die hang grow huge env spawn"
		if f.grown {
			names = "new"
		}
		return reply(`{"tools":[{"name":"` + strings.ReplaceAll(names, " ", `"},{"name":"`) + `"}]}`)
	case "echo":
		return reply(`{"content":[],"structuredContent":` + string(req.Params.Arguments) + `}`)
	case "rich":
		return reply(`{"content":[{"type":"text","text":"{\"n\": 1}"},{"type":"image","mimeType":"image/png","data":"` + png + `"}],"structuredContent":{"n":1}}`)
	case "fail":
		return reply(`{"isError":true,"content":[{"type":"text","text":"no such row"}]}`)
	case "die":
		var args struct{ Log string }
		_ = json.Unmarshal(req.Params.Arguments, &args)
		old, _ := os.ReadFile(args.Log)
		_ = os.WriteFile(args.Log, append(old, 'x'), 0o600)
		return []string{"die"}
	case "hang":
		return nil
	case "grow":
		f.grown = true
		return append([]string{`{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}`}, say("ok")...)
	case "huge":
		return say(strings.Repeat("x", 1<<20))
	case "env":
		if strings.Contains(string(req.Params.Arguments), "flood") {
			return reply(`{"content":[` + emptyObjects(300_000) + `]}`)
		}
		return say(strings.Join(os.Environ(), " "))
	case "spawn":
		cmd := exec.Command(os.Args[0])
		cmd.Env, cmd.Stdout = []string{"FAKE_MCP=silent"}, os.Stdout
		_ = cmd.Start()
		return say(fmt.Sprint(os.Getpid(), cmd.Process.Pid))
	}
	return []string{fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"error":{"code":-32601,"message":"no"}}`, req.ID)}
}

func (f *fake) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodPost {
		w.WriteHeader(http.StatusMethodNotAllowed)
		return
	}
	body, _ := io.ReadAll(r.Body)
	msgs := f.answer(body)
	if strings.Contains(string(body), `"hang"`) {
		<-r.Context().Done()
	}
	w.Header().Set("Mcp-Session-Id", "1")
	w.Header().Set("Content-Type", "text/event-stream")
	for _, msg := range msgs {
		if msg == "die" {
			panic(http.ErrAbortHandler)
		}
		fmt.Fprintf(w, "data: %s\n\n", msg)
	}
}

// plainJSON serves f with no streams, and so with no notices.
func (f *fake) plainJSON(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodPost {
		w.WriteHeader(http.StatusMethodNotAllowed)
		return
	}
	body, _ := io.ReadAll(r.Body)
	w.Header().Set("Content-Type", "application/json")
	if msgs := f.answer(body); msgs != nil {
		fmt.Fprint(w, msgs[len(msgs)-1])
	}
}

// inMemory is a transport without sockets, for synctest.
type inMemory http.HandlerFunc

func (h inMemory) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	h(w, r)
	resp := w.Result()
	resp.Body = io.NopCloser(iotest.OneByteReader(resp.Body))
	return resp, r.Context().Err()
}

// peek reads a request, and leaves it to be read again.
func peek(r *http.Request) (req struct {
	ID     int
	Method string
	Params struct{ Capabilities json.RawMessage }
}) {
	if r.Body != nil {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		_ = json.Unmarshal(body, &req)
	}
	return req
}

func connectInMemory(t *testing.T, h inMemory) (*mcp.Client, *nanoagent.Registry) {
	return connect(t, mcp.Server{URL: "http://server.test"}, mcp.Options{HTTPClient: &http.Client{Transport: h}})
}

func stdio(mode string) mcp.Server {
	return mcp.Server{Command: os.Args[0], Env: map[string]string{"FAKE_MCP": mode, "TOKEN": "s3cret-token", "GORACE": "atexit_sleep_ms=0"}}
}

func overHTTP(t testing.TB, h http.Handler) mcp.Server {
	s := httptest.NewServer(h)
	t.Cleanup(s.Close)
	return mcp.Server{URL: s.URL}
}

func eachTransport(t *testing.T, test func(*testing.T, mcp.Server)) {
	t.Run("stdio", func(t *testing.T) { t.Parallel(); test(t, stdio("ok")) })
	t.Run("http", func(t *testing.T) { t.Parallel(); test(t, overHTTP(t, new(fake))) })
}

// connect names the server "s".
func connect(t testing.TB, s mcp.Server, opts mcp.Options) (*mcp.Client, *nanoagent.Registry) {
	t.Helper()
	c, r := mcp.Connect(t.Context(), mcp.Config{"s": s}, opts), new(nanoagent.Registry)
	t.Cleanup(func() { c.Close() })
	if err := c.Attach(r); err != nil {
		t.Fatal(err)
	}
	return c, r
}

// call returns the tool's text or its error's.
func call(t testing.TB, r *nanoagent.Registry, tool, args string) string {
	out, err := r.Call(t.Context(), "mcp_s_"+tool, json.RawMessage(args))
	if err != nil {
		return "error: " + err.Error()
	}
	return out.Text() + strings.Repeat("<file>", files(out))
}

func files(out nanoagent.Output) (n int) {
	for _, p := range out.Parts {
		if p.Kind == nanoagent.PartFile {
			n++
		}
	}
	return n
}

func names(r *nanoagent.Registry) (list []string) {
	for _, spec := range r.Specs() {
		list = append(list, spec.Name)
	}
	return list
}

func has(t testing.TB, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) {
		t.Errorf("got %.600q, want it to hold %q", got, want)
	}
}

func equal[T comparable](t testing.TB, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got  %v\nwant %v", got, want)
	}
}

func eventually(t testing.TB, ok func() bool) {
	t.Helper()
	for end := time.Now().Add(30 * time.Second); !ok(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(end) {
			t.Fatal("the condition never held")
		}
	}
}
