package httpapi

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"iter"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/tmaxmax/go-sse"
	"go.uber.org/goleak"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/service"
	rt "github.com/nanoagent/nanoagent/service/internal/runnertest"
	"github.com/nanoagent/nanoagent/store/memstore"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A client is one owner at a test server, whose token is the owner's name.
type client struct {
	t       testing.TB
	handler *Handler
	server  *httptest.Server
	header  http.Header
}

func bearer(r *http.Request) (string, error) {
	owner := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
	if owner == "mallory" {
		return owner, errors.New("secret reason")
	}
	return owner, nil
}

func serve(t testing.TB, opts Options) client {
	if opts.Owner = bearer; opts.Agent != nil && opts.Agent.Store == nil {
		opts.Agent.Store = new(memstore.Sessions)
	}
	h, err := New(opts)
	rt.Must(t, err)
	server := httptest.NewServer(h)
	t.Cleanup(func() { _ = h.Close(); server.Close() })
	return client{t, h, server, http.Header{}}.as("ann")
}

func (c client) as(owner string) client { return c.with("Authorization", "Bearer "+owner) }

func (c client) with(name, value string) client {
	c.header = c.header.Clone()
	c.header.Set(name, value)
	return c
}

// open sends a request such as "GET /path".
func (c client) open(line, body string) *http.Response {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), rt.Patience)
	c.t.Cleanup(cancel)
	method, path, _ := strings.Cut(line, " ")
	req, err := http.NewRequestWithContext(ctx, method, c.server.URL+path, strings.NewReader(body))
	rt.Must(c.t, err)
	req.Header = c.header
	resp, err := c.server.Client().Do(req)
	rt.Must(c.t, err)
	return resp
}

// call expects a status, and returns the body and the header.
func call[T any](c client, line, body string, status int) (out T, header http.Header) {
	c.t.Helper()
	resp := c.open(line, body)
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	rt.Must(c.t, err)
	if resp.StatusCode != status || strings.Contains(string(data), "secret") {
		c.t.Fatalf("%s %.200s: want %d and no secret, got %d %s", line, body, status, resp.StatusCode, data)
	}
	if conforms(c.t, c.handler, resp, data); len(data) > 0 {
		rt.Must(c.t, json.Unmarshal(data, &out))
	}
	return out, resp.Header
}

func get[T any](c client, path string) T {
	c.t.Helper()
	out, _ := call[T](c, "GET "+path, "", http.StatusOK)
	return out
}

func (c client) post(path, body string) string {
	c.t.Helper()
	out, _ := call[accepted](c, "POST "+path, body, http.StatusAccepted)
	return out.TurnID
}

func (c client) refused(line, body string, status int, code string) (message string) {
	c.t.Helper()
	out, _ := call[errorBody](c, line, body, status)
	rt.Equal(c.t, out.Error.Code, code)
	return out.Error.Message
}

func (c client) settle(id string) service.Status {
	c.t.Helper()
	return rt.Settle(c.t, c.handler.runner, nanoagent.Key{Owner: strings.TrimPrefix(c.header.Get("Authorization"), "Bearer "), ID: id})
}

// stream returns a function that gives the next event, or false at the end.
func (c client) stream(line, body string) func() (sse.Event, bool) {
	c.t.Helper()
	resp := c.open(line, body)
	next, stop := iter.Pull2(iter.Seq2[sse.Event, error](sse.Read(resp.Body, nil)))
	c.t.Cleanup(func() { _ = resp.Body.Close(); stop() })
	rt.Equal(c.t, resp.Header.Get("Content-Type"), "text/event-stream")
	return func() (sse.Event, bool) {
		c.t.Helper()
		e, err, ok := next()
		rt.Must(c.t, err)
		if strings.Contains(e.Data, "secret") {
			c.t.Errorf("a client got %s", e.Data)
		}
		if e.Data != "" && e.Data != "[DONE]" {
			conforms(c.t, c.handler, resp, []byte(e.Data))
		}
		return e, ok
	}
}

// until reads a session's stream up to an event of a kind, and returns that and the stored ones before it.
func (c client) until(next func() (sse.Event, bool), kind service.EventKind) (events []service.Event) {
	c.t.Helper()
	for {
		raw, ok := next()
		if !ok {
			c.t.Fatalf("the stream ended before %s", kind)
		}
		var e service.Event
		rt.Must(c.t, json.Unmarshal([]byte(raw.Data), &e))
		if raw.Type != string(e.Kind) || e.Cursor != "" && raw.LastEventID != e.Cursor {
			c.t.Errorf("the fields and data disagree: %+v", raw)
		}
		if e.Cursor != "" || e.Kind == kind {
			events = append(events, e)
		}
		if e.Kind == kind {
			return events
		}
	}
}

const pngBase64 = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
