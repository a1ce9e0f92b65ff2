package mcp_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"

	"github.com/nanoagent/nanoagent/tools/mcp"
)

func emptyObjects(n int) string { return strings.Repeat("{},", n) + "{}" }

// expectCost fails if f allocates more than a message of the given size should cost.
func expectCost(t *testing.T, name string, size int, f func()) {
	t.Helper()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	cost := int(after.TotalAlloc - before.TotalAlloc)
	if t.Logf("%s: %d kB cost %d MB", name, size>>10, cost>>20); cost > 30*size {
		t.Errorf("%s costs %d times its size", name, cost/size)
	}
}

// answering is a server whose every call has the given result.
func answering(contentType, result string) http.HandlerFunc {
	f := new(fake)
	return func(w http.ResponseWriter, r *http.Request) {
		req := peek(r)
		if req.Method != "tools/call" {
			f.plainJSON(w, r)
			return
		}
		w.Header().Set("Content-Type", contentType)
		if contentType == "text/event-stream" {
			fmt.Fprint(w, "data: ")
		}
		for _, piece := range []string{`{"jsonrpc":"2.0","id":`, fmt.Sprint(req.ID), `,"result":`, result, "}\n\n"} {
			_, _ = io.WriteString(w, piece)
		}
	}
}

func TestClientRefusesFloodsOfValues(t *testing.T) {
	flood := emptyObjects(300_000)
	for _, contentType := range []string{"application/json", "text/event-stream"} {
		for name, result := range map[string]string{"content": `{"content":[` + flood + `]}`, "structured": `{"structuredContent":[` + flood + `]}`} {
			_, r := connect(t, overHTTP(t, answering(contentType, result)), mcp.Options{})
			expectCost(t, name+" as "+contentType, len(result), func() { has(t, call(t, r, "echo", `{}`), "too many JSON values") })
		}
	}
	_, r := connect(t, stdio("ok"), mcp.Options{})
	expectCost(t, "stdio", len(flood), func() { has(t, call(t, r, "env", `{"flood":true}`), "too many JSON values") })
	eventually(t, func() bool { return call(t, r, "echo", bigInt) == bigInt })
}

func TestDenseTextIsNotDecoded(t *testing.T) {
	result := `{"content":[{"type":"text","text":"[` + emptyObjects(300_000) + `]"}],"structuredContent":{"n":1}}`
	_, r := connect(t, overHTTP(t, answering("application/json", result)), mcp.Options{})
	expectCost(t, "text", len(result), func() { equal(t, strings.HasSuffix(call(t, r, "echo", `{}`), `{"n":1}`), true) })
}

func TestLargeTablesAreTaken(t *testing.T) {
	table := func(rows int) string { return "[" + strings.Repeat(`{"id":1,"name":"a"},`, rows) + "{}]" }
	for rows, opts := range map[int]mcp.Options{20_000: {}, 40_000: {MaxMessageBytes: 32 << 20}} {
		_, r := connect(t, overHTTP(t, answering("application/json", `{"structuredContent":`+table(rows)+`}`)), opts)
		equal(t, call(t, r, "echo", `{}`) == table(rows), true)
	}
}

func TestServerRefusesFloodsOfValues(t *testing.T) {
	flood := emptyObjects(300_000)
	initialize := `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18",`
	for name, message := range map[string]string{
		"icons":      initialize + `"clientInfo":{"icons":[` + flood + `]}}}`,
		"many lines": initialize + `"_meta":{"a":[` + strings.ReplaceAll(flood, ",", ",\n") + `]}}}`,
		"a batch":    `[` + flood + `]`,
		"arguments":  `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"echo","arguments":{"a":[` + flood + `]}}}`,
	} {
		h, w := mcp.Handler(served(), mcp.ServeOptions{}), httptest.NewRecorder()
		expectCost(t, name, len(message), func() { h.ServeHTTP(w, httptest.NewRequest(http.MethodPost, "/", strings.NewReader(message))) })
		equal(t, w.Code, http.StatusRequestEntityTooLarge)
		has(t, w.Body.String(), "too many JSON values")
		expectCost(t, name+" over stdio", len(message), func() {
			err := mcp.Serve(context.Background(), served(), io.NopCloser(strings.NewReader(message+"\n")), new(buffer), mcp.ServeOptions{})
			has(t, fmt.Sprint(err), "too many JSON values")
		})
	}
}

// BenchmarkDensestResult reports what a result costs that has nearly as many values as it may.
func BenchmarkDensestResult(b *testing.B) {
	for _, contentType := range []string{"application/json", "text/event-stream"} {
		for _, field := range []string{"content", "structuredContent"} {
			for _, size := range []int{0, 15 << 20} {
				result := `{"pad":"` + strings.Repeat("a", size) + `","` + field + `":[` + emptyObjects(65_000+size/64) + `]}`
				b.Run(fmt.Sprintf("%s/%s/%dkB", contentType, field, len(result)>>10), func(b *testing.B) {
					_, r := connect(b, overHTTP(b, answering(contentType, result)), mcp.Options{})
					b.ReportAllocs()
					for b.Loop() {
						if _, err := r.Call(b.Context(), "mcp_s_echo", nil); err != nil {
							b.Fatal(err)
						}
					}
				})
			}
		}
	}
}

// BenchmarkDensestRequest is the same for a request to the server.
func BenchmarkDensestRequest(b *testing.B) {
	for _, size := range []int{0, 15 << 20} {
		message := `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","clientInfo":{"name":"` +
			strings.Repeat("a", size) + `","icons":[` + emptyObjects(65_000+size/64) + `]}}}`
		b.Run(fmt.Sprint(len(message)>>10, "kB"), func(b *testing.B) {
			h := mcp.Handler(served(), mcp.ServeOptions{})
			b.ReportAllocs()
			for b.Loop() {
				req, w := httptest.NewRequestWithContext(b.Context(), http.MethodPost, "/", strings.NewReader(message)), httptest.NewRecorder()
				req.Header = http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
				h.ServeHTTP(w, req)
				equal(b, w.Code, http.StatusOK)
			}
		})
	}
}
