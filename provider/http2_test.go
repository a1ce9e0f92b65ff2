package provider_test

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/provider"
)

// A hosted vendor speaks HTTP/2, where all calls share one connection.
type hosted struct {
	*httptest.Server
	conns *atomic.Int32
}

// newHosted serves the base path /odd with the handler, and /well with a whole reply.
func newHosted(t *testing.T, odd http.HandlerFunc) *hosted {
	h := new(hosted)
	h.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.ProtoMajor != 2 {
			t.Errorf("the request came over %s", r.Proto)
		}
		if strings.HasPrefix(r.URL.Path, "/odd") {
			odd(w, r)
		} else if _, err := io.Copy(io.Discard, r.Body); err == nil {
			flush(w, sse(delta("'content':'well'"), done))
		}
	}))
	h.EnableHTTP2, h.conns = true, countConns(h.Server)
	h.StartTLS()
	t.Cleanup(h.Close)
	return h
}

func (h *hosted) at(t *testing.T, path string, idle time.Duration) nanoagent.LLMProvider {
	return must(t, "custom/m", provider.Options{BaseURL: h.URL + path, HTTPClient: h.Client(), IdleTimeout: idle})
}

func (h *hosted) expectWell(t *testing.T) {
	t.Helper()
	if resp, err := chat(t, h.at(t, "/well", 0), true); err != nil || resp.Message.Text() != "well" {
		t.Errorf("another call got %+v, %v", resp, err)
	}
}

func flush(w http.ResponseWriter, body string) {
	_, _ = io.WriteString(w, body)
	_ = http.NewResponseController(w).Flush()
}

func TestAFaultOnOneStreamSparesTheConnection(t *testing.T) {
	half := sse(delta("'content':'half'"))
	reset := func(*http.Request) { panic(http.ErrAbortHandler) }
	hang := func(r *http.Request) { <-r.Context().Done() }
	for name, c := range map[string]struct {
		body string
		then func(*http.Request)
		idle time.Duration
		want error
	}{
		"reset before the headers": {then: reset, want: nanoagent.ErrUnavailable},
		"reset in a stream":        {body: half, then: reset, want: nanoagent.ErrCutStream},
		"reset in a whole reply":   {body: `{"choices":[`, then: reset, want: nanoagent.ErrCutStream},
		"silence":                  {then: hang, idle: 50 * time.Millisecond, want: nanoagent.ErrUnavailable},
		"reset after the end":      {body: half + sse(done), then: reset},
		"left open after the end":  {body: half + sse(done), then: hang},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHosted(t, func(w http.ResponseWriter, r *http.Request) {
				if _, _ = io.Copy(io.Discard, r.Body); c.body != "" {
					flush(w, c.body)
				}
				c.then(r)
			})
			h.expectWell(t)
			if _, err := chat(t, h.at(t, "/odd", c.idle), true); !errors.Is(err, c.want) {
				t.Errorf("got %v, want %v", err, c.want)
			}
			h.expectWell(t)
			if n := h.conns.Load(); n != 1 {
				t.Errorf("it took %d connections", n)
			}
		})
	}
}

func TestARefusalBeforeTheRequestIsRead(t *testing.T) {
	h := newHosted(t, func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, `{"error":{"message":"bad key"}}`, http.StatusUnauthorized)
	})
	huge := nanoagent.User(strings.Repeat("a", 8<<20))
	if _, err := h.at(t, "/odd", 0).Chat(t.Context(), &nanoagent.Request{Messages: []nanoagent.Message{huge}}); !errors.Is(err, nanoagent.ErrAuth) {
		t.Errorf("got %v", err)
	}
	h.expectWell(t)
}

func TestAStalledReaderHoldsUpNoOtherCall(t *testing.T) {
	const pieces = 100 // more than a stream's window takes
	piece := strings.Repeat("a", 64<<10)
	h := newHosted(t, func(w http.ResponseWriter, _ *http.Request) {
		flush(w, strings.Repeat(sse(delta("'content':'"+piece+"'")), pieces)+sse(done))
	})
	var once sync.Once
	req := &nanoagent.Request{Messages: hello(), OnDelta: func(nanoagent.Delta) { once.Do(func() { h.expectWell(t) }) }}
	if resp, err := h.at(t, "/odd", 0).Chat(t.Context(), req); err != nil || len(resp.Message.Text()) != pieces*len(piece) {
		t.Errorf("the stalled call lost its reply: %v", err)
	}
}

// Load balancers retire a connection after so many requests, while others are on their way.
func TestRunsOutliveTheirConnections(t *testing.T) {
	var served atomic.Int32
	text := strings.Repeat("a", 100<<10)
	h := newHosted(t, func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err == nil && !strings.Contains(string(body), text) {
			t.Errorf("a request came with %d bytes", len(body))
		}
		if served.Add(1)%20 == 0 {
			w.Header().Set("Connection", "close") // GOAWAY
		}
		flush(w, sse(delta("'content':'well'"), done))
	})
	agent := &nanoagent.Agent{Provider: h.at(t, "/odd", 0), Limits: nanoagent.Limits{RetryDelay: time.Millisecond}}
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			for range 10 {
				if res, err := agent.Run(t.Context(), []nanoagent.Message{nanoagent.User(text)}); err != nil || res.Text() != "well" {
					t.Errorf("got %q, %v", res.Text(), err)
				}
			}
		})
	}
	wg.Wait()
}
