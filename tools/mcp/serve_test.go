package mcp_test

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/tools/mcp"
)

type echoArgs struct {
	Z    int64  `json:"z"`
	Text string `json:"text,omitempty"`
}

func served() *nanoagent.Registry {
	image, _ := base64.StdEncoding.DecodeString(png)
	guarded := nanoagent.NewTool("guarded", "", func(context.Context, struct{}) (string, error) { return "ran", nil })
	guarded.NeedsApproval = func(struct{}) bool { return true }
	return nanoagent.NewRegistry(guarded,
		nanoagent.NewTool("echo", "", func(_ context.Context, in echoArgs) (echoArgs, error) { return in, nil }),
		nanoagent.NewTool("image", "", func(context.Context, struct{}) (nanoagent.Part, error) { return nanoagent.File(image), nil }),
		nanoagent.NewTool("abort", "", func(context.Context, struct{}) (string, error) { return "", nanoagent.Abort(errors.New("private")) }))
}

func TestHandler(t *testing.T) {
	h := mcp.Handler(served(), mcp.ServeOptions{MaxMessageBytes: 4096})
	_, r := connect(t, overHTTP(t, h), mcp.Options{})
	equal(t, call(t, r, "echo", bigInt), bigInt)
	equal(t, call(t, r, "image", `{}`), "<file>")
	equal(t, call(t, r, "abort", `{}`), "error: the tool ended the call")
	has(t, call(t, r, "guarded", `{}`), nanoagent.ErrNeedsApproval.Error())
	has(t, call(t, r, "echo", `{"z":1,"text":"`+strings.Repeat("x", 5000)+`"}`), "Too Large")

	req, w := httptest.NewRequest(http.MethodPost, "/", nil), httptest.NewRecorder()
	req.Header.Set("Sec-Fetch-Site", "cross-site")
	h.ServeHTTP(w, req)
	equal(t, w.Code, http.StatusForbidden)
}

func TestServeCancelsRunningTools(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	tools := nanoagent.NewRegistry(nanoagent.NewTool("wait", "", func(ctx context.Context, _ struct{}) (string, error) {
		cancel()
		<-ctx.Done()
		return "", ctx.Err()
	}))
	in, client := io.Pipe()
	go fmt.Fprintln(client, `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18"}}
{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"wait"}}`)
	replies, out := io.Pipe()
	go func() { _, _ = replies.Read(make([]byte, 4096)) }() // only the first
	if err := mcp.Serve(ctx, tools, in, out, mcp.ServeOptions{}); err == nil {
		t.Error("Serve returned nil")
	}
}

type buffer struct{ bytes.Buffer }

func (*buffer) Close() error { return nil }

func slow() *nanoagent.Registry {
	return nanoagent.NewRegistry(nanoagent.NewTool("slow", "", func(ctx context.Context, _ struct{}) (string, error) {
		time.Sleep(5 * time.Second)
		return "done", ctx.Err()
	}))
}

func TestServeAnswersAfterItsInputEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := io.NopCloser(strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18"}}
{"jsonrpc":"2.0","method":"notifications/initialized"}
{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"slow"}}
{"jsonrpc":"2.0","id":3,"method":"tools/call","params":{"name":"slow"}}
{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":3}}
{"jsonrpc":"2.0","id":"4","method":"tools/list"}`))
		var out buffer
		equal(t, mcp.Serve(t.Context(), slow(), in, &out, mcp.ServeOptions{}), nil)
		has(t, out.String(), `"id":2,"result":{"content":[{"type":"text","text":"done"}]`)
		has(t, out.String(), `"id":"4","result"`)
		equal(t, strings.Count(out.String(), "\n"), 3) // none for the cancelled call
	})
}

func TestServeWaitsForNoAnswerInVain(t *testing.T) {
	const meta = `"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{}}`
	synctest.Test(t, func(t *testing.T) {
		in := `{"jsonrpc":"2.0","id":1,"method":"subscriptions/listen","params":{` + meta + `,"notifications":{"toolsListChanged":true}}}`
		var answers buffer
		equal(t, mcp.Serve(t.Context(), served(), io.NopCloser(strings.NewReader(in)), &answers, mcp.ServeOptions{}), nil)
		has(t, answers.String(), `"id":1,"result"`)

		// The client reads nothing, and then goes away or is given up on.
		for _, leaves := range []bool{true, false} {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			replies, out := io.Pipe()
			if leaves {
				time.AfterFunc(time.Second, func() { replies.Close() })
			}
			in = `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18"}}
{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"slow"}}`
			_ = mcp.Serve(ctx, slow(), io.NopCloser(strings.NewReader(in)), out, mcp.ServeOptions{})
			equal(t, ctx.Err() == nil, leaves)
			cancel()
		}
	})
}

func TestServeBoundsRequests(t *testing.T) {
	in := `{"jsonrpc":"2.0","id":1,"method":"` + strings.Repeat("x", 5000) + `"}`
	err := mcp.Serve(t.Context(), served(), io.NopCloser(strings.NewReader(in)), new(buffer), mcp.ServeOptions{MaxMessageBytes: 4096})
	has(t, fmt.Sprint(err), "exceeded")
}

func TestUnknownToolIsAProtocolError(t *testing.T) {
	in := `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18"}}
{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"missing"}}`
	var out buffer
	equal(t, mcp.Serve(t.Context(), served(), io.NopCloser(strings.NewReader(in)), &out, mcp.ServeOptions{}), nil)
	has(t, out.String(), `"code":-32602`)
}

func BenchmarkCall(b *testing.B) {
	for transport, s := range map[string]mcp.Server{"stdio": stdio("serve"), "http": overHTTP(b, mcp.Handler(served(), mcp.ServeOptions{}))} {
		_, r := connect(b, s, mcp.Options{})
		for _, size := range []int{2, 20} {
			args := `{"z":1,"text":"` + strings.Repeat("x", size<<10) + `"}`
			b.Run(fmt.Sprintf("%s/%dKiB", transport, size), func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					equal(b, call(b, r, "echo", args), args)
				}
			})
		}
	}
}
