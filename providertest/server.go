package providertest

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"runtime/debug"
	"slices"
	"strings"
	"sync"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/providertest/internal/wire"
)

const (
	maxRequestBytes = 32 << 20 // as Anthropic's
	maxKeptRequests = 1000
)

// A Server is a fake vendor on loopback. It speaks Chat Completions, Responses,
// Anthropic Messages and Gemini, streaming and not, and tells them apart by the
// end of the path. It is safe for concurrent use.
type Server struct {
	// URL is the base URL for every protocol. Any path may follow it.
	URL string

	t     TB
	step  func(n int) Step // for the nth accepted request; nil if there is none
	close func()

	mu       sync.Mutex
	key      string
	models   []string
	accepted int
	requests []ServerRequest
}

// A ServerRequest is a model call that a [Server] received.
type ServerRequest struct {
	Protocol string // "chat", "responses", "anthropic" or "gemini"
	Path     string // with the query
	Header   http.Header
	Body     []byte
	Stream   bool

	// Request is the body decoded, as the step saw it. Its Model.Model is the
	// model that was asked for. Neighbouring messages of one role are joined.
	Request *nanoagent.Request
}

// NewServer starts a vendor that plays steps, one per request, until the test
// ends. A step's error is sent as that vendor would send it.
//
// A request that a real vendor would reject gets that vendor's error, uses no
// step and fails t. So does one request too many, and steps left unused fail t
// too. Outside a test t is nil, and the caller must Close the server.
func NewServer(t TB, steps ...Step) *Server {
	s := startServer(t, func(n int) Step {
		if n > len(steps) {
			return nil
		}
		return steps[n-1]
	})
	if t != nil {
		t.Helper()
		t.Cleanup(func() {
			t.Helper()
			if s.Close(); s.accepted < len(steps) {
				t.Errorf("providertest: only %d of the server's %d steps were used", s.accepted, len(steps))
			}
		})
	}
	return s
}

// NewServerFunc is like [NewServer], but answers any number of requests with
// one function, which may be called from several goroutines at once.
func NewServerFunc(t TB, answer Step) *Server {
	return startServer(t, func(int) Step { return answer })
}

func startServer(t TB, step func(int) Step) *Server {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		panic(fmt.Errorf("providertest: %w", err))
	}
	s := &Server{URL: "http://" + listener.Addr().String(), t: t, step: step}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	server := &http.Server{
		Handler:     http.HandlerFunc(s.serve),
		BaseContext: func(net.Listener) context.Context { return ctx },
		ConnState: func(_ net.Conn, state http.ConnState) {
			switch state {
			case http.StateNew:
				running.Add(1)
			case http.StateClosed:
				running.Done()
			}
		},
	}
	running.Go(func() { _ = server.Serve(listener) }) // it ends with Close
	s.close = sync.OnceFunc(func() {
		_ = server.Close()
		cancel()
		running.Wait()
	})
	if t != nil {
		t.Cleanup(s.Close)
	}
	return s
}

// Close stops the server, cancels the steps that are running and waits for them.
func (s *Server) Close() { s.close() }

// SetKey makes the server reject any other key. By default it needs none.
func (s *Server) SetKey(key string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.key = key
}

// SetModels makes the server list these models and reject any other. By default
// it lists "test-model" and takes every name.
func (s *Server) SetModels(names ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.models = slices.Clone(names)
}

// Requests returns the last 1,000 model calls, the rejected ones too.
func (s *Server) Requests() []ServerRequest {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

// Expect fails the test, with a diff, unless the last request's [Transcript] is want.
// It needs the server's TB.
func (s *Server) Expect(want ...string) {
	s.t.Helper()
	var last []nanoagent.Message
	if reqs := s.Requests(); len(reqs) > 0 {
		last = reqs[len(reqs)-1].Request.Messages
	}
	expect(s.t, last, want)
}

func (s *Server) errorf(format string, args ...any) {
	if s.t != nil {
		s.t.Errorf("providertest: "+format, args...)
	}
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	protocol, isCall := wire.Route(r)
	s.mu.Lock()
	key, models := s.key, s.models
	s.mu.Unlock()

	req, fault := &wire.Request{}, (*wire.Error)(nil)
	if isCall {
		body, err := io.ReadAll(io.LimitReader(r.Body, maxRequestBytes+1))
		if err != nil {
			return // the client has left
		}
		if len(body) > maxRequestBytes {
			fault = &wire.Error{Status: http.StatusRequestEntityTooLarge, Message: "the request exceeds 32 MiB"}
		} else {
			req, fault = wire.Decode(protocol, r, body)
		}
		s.record(ServerRequest{string(protocol), r.URL.RequestURI(), r.Header, body, req.Stream, req.Clone()})
	}
	switch {
	case key != "" && !protocol.HasKey(r, key):
		fault = wire.Translate(protocol, nanoagent.ErrAuth)
	case fault != nil:
	case !isCall && r.Method == http.MethodGet && strings.HasSuffix(r.URL.Path, "/models"):
		if len(models) == 0 {
			models = []string{"test-model"}
		}
		wire.Models(w, protocol, models)
	case !isCall:
		fault = &wire.Error{Status: http.StatusNotFound, Message: "no such endpoint"}
	case len(models) > 0 && !slices.Contains(models, req.Model.Model):
		fault = wire.Translate(protocol, nanoagent.ErrUnknownModel)
	default:
		fault = s.answer(r.Context(), w, req)
	}
	if fault != nil {
		s.errorf("the server rejected %s %s: %s\n%s", r.Method, r.URL.Path, fault.Message, strings.Join(Transcript(req.Messages), "\n"))
		fault.Write(w, protocol)
	}
}

func (s *Server) record(r ServerRequest) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.requests) == maxKeptRequests {
		s.requests = slices.Delete(s.requests, 0, 1)
	}
	s.requests = append(s.requests, r)
}

func (s *Server) answer(ctx context.Context, w http.ResponseWriter, req *wire.Request) *wire.Error {
	s.mu.Lock()
	s.accepted++
	n := s.accepted
	s.mu.Unlock()
	step := s.step(n)
	if step == nil {
		return &wire.Error{Status: http.StatusBadRequest, Message: fmt.Sprintf("the script has no step for request %d", n)}
	}
	if !s.play(ctx, step, w, req) {
		panic(http.ErrAbortHandler)
	}
	return nil
}

// play runs one step, and reports whether the connection should stay open.
func (s *Server) play(ctx context.Context, step Step, w http.ResponseWriter, req *wire.Request) (keep bool) {
	defer func() {
		if p := recover(); p != nil {
			s.errorf("a step panicked: %v\n%s", p, debug.Stack())
		}
	}()
	reply := wire.NewReply(w, req)
	if req.Stream {
		req.OnDelta = reply.Delta
	}
	resp, err := step(ctx, &req.Request)
	if resp != nil {
		reply.Parts(resp)
	}
	if err != nil {
		return ctx.Err() == nil && playFault(reply, req.Protocol, err)
	}
	reply.End(*resp)
	return true
}
