package httpapi

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/providertest"
	"github.com/nanoagent/nanoagent/service"
	rt "github.com/nanoagent/nanoagent/service/internal/runnertest"
	"github.com/nanoagent/nanoagent/store/memstore"
)

func TestBadOptions(t *testing.T) {
	agent := &nanoagent.Agent{Provider: providertest.Hang(), Store: new(memstore.Sessions)}
	for want, opts := range map[string]Options{
		"Owner":    {Agent: agent},
		"AgentFor": {Owner: bearer},
		"Store":    {Owner: bearer, Agent: rt.Agent(t)},
		"origin":   {Owner: bearer, Agent: agent, TrustedOrigins: []string{"example.com"}},
		"negative": {Owner: bearer, Agent: agent, MaxBodyBytes: -1},
	} {
		if _, err := New(opts); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want an error about %q, got %v", want, err)
		}
	}
}

func TestLinksNoDatabase(t *testing.T) {
	out, err := exec.Command("go", "list", "-deps", ".").Output()
	rt.Must(t, err)
	if s := string(out); strings.Contains(s, "riverqueue") || strings.Contains(s, "jackc") {
		t.Errorf("httpapi links:\n%s", s)
	}
}

func TestEveryRouteIsGuarded(t *testing.T) {
	c := serve(t, Options{Agent: rt.Agent(t), TrustedOrigins: []string{"https://app.example"}})
	for _, r := range routes {
		line := r.method + " " + strings.NewReplacer("{id}", "s", "{model...}", "m").Replace(r.path)
		c.as("mallory").refused(line, "", 401, "unauthorized")
		c.with("Authorization", "").refused(line, "", 401, "unauthorized")
		if r.method != http.MethodGet {
			c.with("Sec-Fetch-Site", "cross-site").refused(line, "", 403, "cross_origin")
			c.with("Origin", "https://other.example").refused(line, "", 403, "cross_origin")
		}
	}
	c.with("Origin", "https://app.example").post("/v1/sessions/s/cancel", "")
	serve(t, Options{Agent: rt.Agent(t), AllowEmptyOwner: true}).with("Authorization", "").post("/v1/sessions/s/cancel", "")
}

func TestRequestsAreLimitedByOwner(t *testing.T) {
	c := serve(t, Options{Agent: rt.Agent(t), MaxRequests: 1})
	c.stream("GET /v1/sessions/s/events", "")
	c.refused("GET /v1/sessions", "", 429, "too_many_requests")
	get[sessionList](c.as("bob"), "/v1/sessions")
}

// dial sends raw HTTP to the test's own server.
func (c client) dial(request string) net.Conn {
	conn, err := net.Dial("tcp", c.server.Listener.Addr().String())
	rt.Must(c.t, err)
	c.t.Cleanup(func() { _ = conn.Close() })
	rt.Must(c.t, conn.SetDeadline(time.Now().Add(rt.Patience)))
	_, err = io.WriteString(conn, strings.Replace(request, "\r\n", " HTTP/1.1\r\nHost: test\r\nAuthorization: Bearer ann\r\n", 1))
	rt.Must(c.t, err)
	return conn
}

func (c client) openRequests() int {
	c.handler.mu.Lock()
	defer c.handler.mu.Unlock()
	return len(c.handler.open["ann"])
}

func TestSlowClientsAreDroppedAndStallNoOne(t *testing.T) {
	big := providertest.Stream(strings.Repeat("x", 8<<20)) // more than a socket's buffers hold
	agent := rt.Agent(t, big)
	agent.Limits.ContextTokens = 1 << 24 // so that no consolidation follows
	c := serve(t, Options{Agent: agent, ClientTimeout: time.Second, MaxBodyBytes: 100})
	reader := c.dial("GET /v1/sessions/s/events\r\n\r\n")
	rt.Must(t, reader.(*net.TCPConn).SetReadBuffer(4096))
	rt.Eventually(t, "it follows", func() bool { return c.openRequests() == 1 })
	rt.Send(t, c.handler.runner, nanoagent.Key{Owner: "ann", ID: "s"}, "hi")
	rt.Equal(t, c.settle("s").State, service.StateIdle)
	rt.Eventually(t, "it is dropped", func() bool { return c.openRequests() == 0 })

	for request, want := range map[string]int{
		"Content-Length: 50\r\n\r\n{": http.StatusRequestTimeout,
		"Transfer-Encoding: chunked\r\n\r\nff\r\n" + strings.Repeat(" ", 255) + "\r\n0\r\n\r\n": http.StatusRequestEntityTooLarge,
	} {
		resp, err := http.ReadResponse(bufio.NewReader(c.dial("POST /v1/sessions/s/messages\r\n"+request)), nil)
		rt.Must(t, err)
		rt.Equal(t, resp.StatusCode, want)
		_ = resp.Body.Close()
	}
}

func TestShutdownFinishesTurnsAndEndsStreams(t *testing.T) {
	gate, release := rt.Gate()
	c := serve(t, Options{Agent: rt.Agent(t, providertest.Together(gate, rt.Echo), rt.Echo)})
	events := c.stream("GET /v1/sessions/s/events", "")
	c.post("/v1/sessions/s/messages", `{"text":"a"}`)
	queued := rt.Queue(t, c.handler.runner, nanoagent.Key{Owner: "ann", ID: "s"}, "b")
	done := make(chan error)
	go func() { done <- c.handler.Shutdown(context.Background()) }()
	rt.Eventually(t, "requests are refused", func() bool {
		resp := c.open("GET /v1/models", "")
		defer resp.Body.Close()
		return resp.StatusCode == http.StatusServiceUnavailable
	})
	release()
	rt.Must(t, errors.Join(<-done, <-queued))
	for _, more := events(); more; {
		_, more = events()
	}
	msgs, err := c.handler.opts.Agent.Session(nanoagent.Key{Owner: "ann", ID: "s"}).Messages(t.Context())
	rt.Must(t, err)
	rt.Equal(t, len(msgs), 4)
}

// The bubble fails the test if a goroutine is left.
func TestKeepAliveAndShutdownDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h, err := New(Options{Owner: bearer, Agent: &nanoagent.Agent{Provider: providertest.Hang(), Store: new(memstore.Sessions)}})
		rt.Must(t, err)
		start := func(method, path, body string) *httptest.ResponseRecorder {
			w, r := httptest.NewRecorder(), httptest.NewRequest(method, path, strings.NewReader(body))
			r.Header.Set("Authorization", "Bearer ann")
			go h.ServeHTTP(w, r)
			synctest.Wait()
			return w
		}
		start("POST", "/v1/sessions/s/messages", `{"text":"a"}`)
		events, chat := start("GET", "/v1/sessions/s/events", ""), start("POST", "/v1/chat/completions", fmt.Sprintf(ask, true))
		ctx, cancel := context.WithTimeout(t.Context(), 25*time.Second)
		defer cancel()
		rt.Equal(t, errors.Is(h.Shutdown(ctx), context.DeadlineExceeded), true)
		synctest.Wait()
		rt.Equal(t, strings.Count(events.Body.String(), ": keep-alive"), 2)
		rt.Equal(t, strings.Count(chat.Body.String(), ": keep-alive"), 2)
		rt.Equal(t, strings.Contains(chat.Body.String(), `"code":"shutting_down"`), true)
	})
}
