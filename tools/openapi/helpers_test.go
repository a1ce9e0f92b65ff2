package openapi_test

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/tools/openapi"
)

const header = "openapi: 3.1.0\ninfo: {title: Test, version: '1'}\n"

// oneOperation returns a document whose only tool is named op.
func oneOperation(method, path, fields string) string {
	return header + "paths:\n  '" + path + "':\n    " + method + ": {operationId: op, " + fields + "}\n"
}

type received struct {
	*http.Request
	body string
}

// A fixture is a document's tools, and the server on loopback that they call.
type fixture struct {
	*httptest.Server
	t     testing.TB
	tools *nanoagent.Registry

	mu       sync.Mutex
	requests []received
}

func newServer(t testing.TB, handler http.HandlerFunc) *fixture {
	f := &fixture{t: t}
	f.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		f.mu.Lock()
		f.requests = append(f.requests, received{r, string(body)})
		f.mu.Unlock()
		if handler != nil {
			handler(w, r)
		}
	}))
	t.Cleanup(f.Close)
	return f
}

func never(openapi.Operation, json.RawMessage) bool { return false }

// load makes tools that need no approval. BaseURL may use SERVER for the server's host and port.
func (f *fixture) load(document string, opts openapi.Options) *fixture {
	f.t.Helper()
	if opts.BaseURL = strings.Replace(opts.BaseURL, "SERVER", f.Listener.Addr().String(), 1); opts.BaseURL == "" {
		opts.BaseURL = f.URL
	}
	opts.NeedsApproval = never
	tools, skipped, err := openapi.Tools([]byte(document), opts)
	if err != nil || skipped != nil {
		f.t.Fatal(err, skipped)
	}
	f.tools = nanoagent.NewRegistry(tools...)
	return f
}

func serve(t testing.TB, document string) *fixture {
	t.Helper()
	return newServer(t, nil).load(document, openapi.Options{})
}

func (f *fixture) call(args string) (string, error) {
	out, err := f.tools.Call(f.t.Context(), "op", json.RawMessage(args))
	return out.Text(), err
}

func (f *fixture) take() []received {
	f.mu.Lock()
	defer f.mu.Unlock()
	requests := f.requests
	f.requests = nil
	return requests
}

// send returns the one request that a call makes.
func (f *fixture) send(args string) received {
	f.t.Helper()
	_, err := f.call(args)
	requests := f.take()
	if err != nil || len(requests) != 1 {
		f.t.Fatalf("%s made %d requests: %v", args, len(requests), err)
	}
	return requests[0]
}

// refuse expects an error and no request.
func (f *fixture) refuse(args, want string) {
	f.t.Helper()
	_, err := f.call(args)
	if requests := f.take(); err == nil || !strings.Contains(err.Error(), want) || requests != nil {
		f.t.Errorf("%s made %d requests, with the error %v; want %q", args, len(requests), err, want)
	}
}

func equal[T comparable](t testing.TB, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got  %v\nwant %v", got, want)
	}
}

func contains(t testing.TB, got string, want ...string) {
	t.Helper()
	for _, w := range want {
		if !strings.Contains(got, w) {
			t.Errorf("%q is not in %q", w, got)
		}
	}
}
