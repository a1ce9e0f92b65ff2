package mcp_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/nanoagent/nanoagent/tools/mcp"
)

func TestOddStdioServersWork(t *testing.T) {
	for _, mode := range []string{"chatty", "newest", "fragile"} {
		c, r := connect(t, stdio(mode), mcp.Options{})
		equal(t, c.Status()[0].Err, nil)
		equal(t, call(t, r, "echo", bigInt), bigInt)
	}
}

func TestChildOutputReachesTheLogger(t *testing.T) {
	var log strings.Builder
	logger := slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	mcp.Connect(t.Context(), mcp.Config{"a": stdio("broken"), "b": stdio("ok")}, mcp.Options{Logger: logger}).Close()
	has(t, log.String(), `server=a stderr="bad token [env TOKEN]"`)
	has(t, log.String(), `server=b stdout="a banner`)
	equal(t, strings.Contains(log.String(), "s3cret"), false)
}

func TestPlainJSONRepliesAreBounded(t *testing.T) {
	_, r := connect(t, overHTTP(t, http.HandlerFunc(new(fake).plainJSON)), mcp.Options{MaxMessageBytes: 1 << 16})
	has(t, call(t, r, "huge", `{}`), "limit of 65536 bytes")
	eventually(t, func() bool { return call(t, r, "echo", bigInt) == bigInt })
}

func TestUnannouncedChangesAreFound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, r := connectInMemory(t, new(fake).plainJSON)
		call(t, r, "grow", `{}`)
		time.Sleep(50 * time.Second)
		equal(t, len(names(r)), 9)
		time.Sleep(20 * time.Second)
		equal(t, fmt.Sprint(names(r)), "[mcp_s_echo mcp_s_new]")
	})
}

func TestBrokenNoticeStreamCostsNothing(t *testing.T) {
	for name, get := range map[string]http.HandlerFunc{
		"silent": func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() },
		"failing": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "text/event-stream")
			w.WriteHeader(http.StatusBadGateway)
		},
		"cut": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "text/event-stream")
			fmt.Fprint(w, "data: keep-alive\n\ndata: {\"jsonrpc")
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var f fake
				var sessions atomic.Int32
				_, r := connectInMemory(t, func(w http.ResponseWriter, r *http.Request) {
					if r.Method == http.MethodGet {
						get(w, r)
						return
					}
					if peek(r).Method == "initialize" {
						sessions.Add(1)
					}
					f.plainJSON(w, r)
				})
				time.Sleep(10 * time.Minute)
				equal(t, call(t, r, "echo", bigInt), bigInt)
				equal(t, sessions.Load(), 1)
			})
		})
	}
}

// Some servers send the stream's headers only with its first event.
func TestLateNoticeStreamIsHeard(t *testing.T) {
	var f fake
	grown := make(chan struct{})
	_, r := connect(t, overHTTP(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Method != http.MethodGet:
			f.plainJSON(w, r)
		case r.URL.Path != "/events":
			http.Redirect(w, r, "/events", http.StatusTemporaryRedirect)
		default:
			select {
			case <-grown:
			case <-r.Context().Done():
			}
			w.Header().Set("Content-Type", "text/event-stream")
			fmt.Fprint(w, "data: {\"jsonrpc\":\"2.0\",\ndata: \"method\":\"notifications/tools/list_changed\"}\n\n")
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
		}
	})), mcp.Options{})
	equal(t, call(t, r, "grow", `{}`), "ok")
	close(grown)
	eventually(t, func() bool { return len(names(r)) == 2 })
}

// The SDK lists the tools in the middle of such a call, and then makes it again.
func TestCallAfterItsHeadersChanged(t *testing.T) {
	var current atomic.Pointer[sdk.Server]
	offer := func(region string) {
		s := sdk.NewServer(&sdk.Implementation{Name: "s"}, &sdk.ServerOptions{Capabilities: &sdk.ServerCapabilities{Tools: &sdk.ToolCapabilities{}}})
		s.AddTool(&sdk.Tool{Name: "where", InputSchema: json.RawMessage(`{"type":"object","properties":{"region":` + region + `}}`)},
			func(context.Context, *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
				return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: "here"}}}, nil
			})
		current.Store(s)
	}
	offer(`{"type":"string"}`)
	h := sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return current.Load() }, &sdk.StreamableHTTPOptions{Stateless: true})
	_, r := connect(t, overHTTP(t, h), mcp.Options{})
	offer(`{"type":"string","x-mcp-header":"Region"}`)
	equal(t, call(t, r, "where", `{"region":"eu"}`), "here")
}

func TestOddResults(t *testing.T) {
	const a, image = `{"type":"text","text":"a"}`, `{"type":"image","mimeType":"image/png","data":"` + png + `"}`
	const unknown = "a\n\n[content of an unknown form] "
	for reply, want := range map[string]string{
		`"result":{"content":[` + a + `,{"type":"json","json":1}]}`:                                                        unknown + `{"type":"json","json":1}`,
		`"result":{"content":[` + a + `,{"type":"image","data":"?"}]}`:                                                     unknown + `{"type":"image","data":"?"}`,
		`"result":{"content":[{"type":"text","text":"a","annotations":{"priority":"high"}}]}`:                              "a",
		`"result":{"content":null,"structuredContent":{"z":1.10,"a":null}}`:                                                `{"z":1.10,"a":null}`,
		`"result":{"content":[],"structuredContent":{"result":[]}}`:                                                        `{"result":[]}`,
		`"result":{"content":[` + a + `],"structuredContent":{"result":"a"}}`:                                              "a",
		`"result":{"content":[` + image + `],"structuredContent":{"content":[` + image + `]}}`:                             "<file>",
		`"result":{"isError":true,"content":[],"structuredContent":{"e":1}}`:                                               `error: {"e":1}`,
		`"result":{"content":[{"type":"resource","resource":{"uri":"u","mimeType":"application/xml","blob":"PGEvPg=="}}]}`: "[resource u]\n<a/>",
		`"result":{"resultType":"input_required"}`:                                                                         `error: MCP server "s": the tool did not finish: it asks for input, which this client cannot give`,
		`"error":{"code":-32602,"message":"bad","data":{"field":"x"}}`:                                                     `error: MCP server "s": calling "tools/call": bad: {"field":"x"}`,
	} {
		// More notices than fit one message come first, and the last event may lack its end.
		notices := strings.Repeat("data: {\"jsonrpc\":\"2.0\",\"method\":\"notifications/other\"}\r\n\r\n", 100)
		for _, frame := range []string{"%s", notices + "event: message\r\ndata: %s\r\n\r\n", "data: %s"} {
			synctest.Test(t, func(t *testing.T) {
				var f fake
				_, r := connect(t, mcp.Server{URL: "http://server.test"}, mcp.Options{MaxMessageBytes: 2000, HTTPClient: &http.Client{
					Transport: inMemory(func(w http.ResponseWriter, r *http.Request) {
						req := peek(r)
						if req.Method != "tools/call" {
							f.plainJSON(w, r)
							return
						}
						w.Header().Set("Content-Type", "text/event-stream")
						if frame == "%s" {
							w.Header().Set("Content-Type", "application/json")
						}
						fmt.Fprintf(w, frame, fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,%s}`, req.ID, reply))
					})}})
				equal(t, call(t, r, "echo", `{}`), want)
			})
		}
	}
}
