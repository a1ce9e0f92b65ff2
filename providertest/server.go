package providertest

import (
	"context"
	"fmt"
	"io"
	"maps"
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

	// uncorrected has a report for each conversation whose last request was
	// rejected in a way that the client may yet correct.
	uncorrected map[position]string
}

// A position tells a request's conversation and how far it has come, whatever
// the protocol, the settings and the reasoning sent back.
type position struct {
	model, opening string
	replies        int
}

func positionOf(req *wire.Request) position {
	at := position{model: req.Model.Model}
	for i, m := range req.Messages {
		if i == 0 {
			at.opening = m.Text()
		}
		if m.Role == nanoagent.RoleAssistant {
			at.replies++
		}
	}
	return at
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

	// Rejection is the vendor's message if it rejected the request, and otherwise
	// empty. A step's own error is not a rejection.
	Rejection string
}

// NewServer starts a vendor that plays steps, one per request, until the test
// ends. A step's error is sent as that vendor would send it.
//
// A request that a real vendor would reject gets that vendor's error, uses no
// step and fails t. So does one request too many, and steps left unused fail t
// too. Outside a test t is nil, and the caller must Close the server.
//
// A client cannot always foresee three rejections: thinking that is bound to
// another prefix, tools that need another protocol, and an effort that the model
// lacks. These fail t only if, by the end of the test, the client has not sent
// the conversation again in a form that is accepted.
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
	s := &Server{URL: "http://" + listener.Addr().String(), t: t, step: step, uncorrected: map[position]string{}}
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
		t.Cleanup(func() {
			s.Close()
			for _, report := range slices.Sorted(maps.Values(s.uncorrected)) {
				s.errorf("%s", report)
			}
		})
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
	var body []byte
	if isCall {
		var err error
		if body, err = io.ReadAll(io.LimitReader(r.Body, maxRequestBytes+1)); err != nil {
			return // the client has left
		}
		if len(body) > maxRequestBytes {
			fault = &wire.Error{Status: http.StatusRequestEntityTooLarge, Message: "the request exceeds 32 MiB"}
		} else {
			req, fault = wire.Decode(protocol, r, body)
		}
	}
	var step Step
	switch {
	case key != "" && !protocol.HasKey(r, key):
		fault = wire.Translate(protocol, nanoagent.ErrAuth)
	case fault != nil:
	case !isCall && r.Method == http.MethodGet && strings.HasSuffix(r.URL.Path, "/models"):
		if len(models) == 0 {
			models = []string{"test-model"}
		}
		wire.Models(w, protocol, models)
		return
	case !isCall:
		fault = &wire.Error{Status: http.StatusNotFound, Message: "no such endpoint"}
	case len(models) > 0 && !slices.Contains(models, req.Model.Model):
		fault = wire.Translate(protocol, nanoagent.ErrUnknownModel)
	default:
		step, fault = s.accept(req)
	}
	if isCall {
		call := ServerRequest{Protocol: string(protocol), Path: r.URL.RequestURI(), Header: r.Header, Body: body, Stream: req.Stream, Request: req.Clone()}
		if fault != nil {
			call.Rejection = fault.Message
		}
		s.record(call)
	}
	if fault != nil {
		s.report(r, req, fault)
		fault.Write(w, protocol)
	} else if !s.play(r.Context(), step, w, req) {
		panic(http.ErrAbortHandler)
	}
}

// report fails the test for a rejection: at once, or at its end if the client may correct it.
func (s *Server) report(r *http.Request, req *wire.Request, fault *wire.Error) {
	if s.t == nil {
		return
	}
	report := fmt.Sprintf("the server rejected %s %s: %s\n%s", r.Method, r.URL.Path, fault.Message, strings.Join(Transcript(req.Messages), "\n"))
	if !fault.Correctable {
		s.errorf("%s", report)
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.uncorrected[positionOf(req)] = report
}

func (s *Server) record(r ServerRequest) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.requests) == maxKeptRequests {
		s.requests = slices.Delete(s.requests, 0, 1)
	}
	s.requests = append(s.requests, r)
}

// accept returns the step that answers a sound request.
func (s *Server) accept(req *wire.Request) (Step, *wire.Error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.uncorrected, positionOf(req))
	s.accepted++
	step := s.step(s.accepted)
	if step == nil {
		return nil, &wire.Error{Status: http.StatusBadRequest, Message: fmt.Sprintf("the script has no step for request %d", s.accepted)}
	}
	return step, nil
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
