package mcp

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/nanoagent/nanoagent/internal/retry"
	"github.com/nanoagent/nanoagent/internal/text"
)

const (
	minPause   = 100 * time.Millisecond // between two connections or listings, however often they are asked for
	maxBackoff = 30 * time.Second
	pollEvery  = time.Minute // finds changes and deaths that a server cannot announce
	maxError   = 4 << 10
)

// A server is one configured server, across all its connections.
type server struct {
	client   *Client
	name     string
	config   Server
	log      *slog.Logger
	redactor *strings.Replacer
	wake     chan struct{} // asks run to list the tools again, or to reconnect now
	watchers sync.Map      // from a running call's progress token to its chan string

	tools map[string]*tool // written by run, under client.mu

	mu       sync.Mutex
	link     *link // nil while down
	err      error
	skipped  []error
	failures int           // of attempts to connect
	changed  chan struct{} // closed and replaced after each connection, listing or failure
}

func newServer(c *Client, name string, config Server) *server {
	s := &server{client: c, name: name, config: config, log: c.opts.Logger.With("server", name),
		redactor: newRedactor(config), wake: make(chan struct{}, 1), changed: make(chan struct{})}
	s.err = s.wrap(errConnecting)
	return s
}

// wrap names the server in err, and makes it safe to show.
func (s *server) wrap(err error) error {
	return &redactedError{fmt.Sprintf("MCP server %q: %s", s.name, text.Clip(s.redactor.Replace(err.Error()), maxError)), err}
}

func (s *server) poke() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// set records the state, and tells those who wait for it.
func (s *server) set(l *link, err error) {
	if err != nil {
		err = s.wrap(err)
		if s.client.ctx.Err() == nil {
			s.log.Warn("MCP server is down", "error", err)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if l == nil && s.link == nil {
		s.failures++
	}
	s.link, s.err = l, err
	close(s.changed)
	s.changed = make(chan struct{})
}

// run keeps the server connected until the client is closed.
func (s *server) run() {
	kind, err := s.config.kind()
	if err != nil {
		s.set(nil, err)
		return
	}
	defer s.set(nil, errClosed)
	for retries := 0; ; retries++ {
		if l, err := s.connect(kind); err != nil {
			s.set(nil, err)
		} else {
			began := time.Now()
			s.use(l)
			s.retire(l)
			if time.Since(began) > maxBackoff {
				retries = 0
			}
		}
		if !s.sleep(minPause, nil) || !s.sleep(retry.Backoff(2*minPause, maxBackoff, retries), s.wake) {
			return
		}
	}
}

// use offers l to calls until it is of no more use.
func (s *server) use(l *link) {
	for {
		s.set(l, nil)
		err := s.watch(l)
		busy := l.busy.Load() > 0
		s.set(nil, err)
		if l.child == nil || !busy || !errors.Is(err, context.DeadlineExceeded) {
			return
		}
		// A child that does one thing at a time only seems dead, and a restart would lose its state.
		l.calls.Wait()
		ctx, cancel := s.deadline()
		err = s.refresh(ctx, l)
		cancel()
		if err != nil {
			return
		}
	}
}

// retire closes l after its calls, which may yet succeed and each have a time-out.
// The next connection waits for that only if it would be a second process.
func (s *server) retire(l *link) {
	end := func() {
		l.calls.Wait()
		l.close(s.client.opts.CloseTimeout)
	}
	if l.child == nil && l.busy.Load() > 0 {
		s.client.wg.Go(end)
	} else {
		end()
	}
}

// sleep reports whether the client is still open.
func (s *server) sleep(d time.Duration, wake <-chan struct{}) bool {
	select {
	case <-time.After(d):
	case <-wake:
	case <-s.client.ctx.Done():
	}
	return s.client.ctx.Err() == nil
}

func (s *server) connect(kind transportKind) (*link, error) {
	ctx, cancel := s.deadline()
	defer cancel()
	l, err := s.dial(ctx, kind)
	if err != nil {
		return nil, err
	}
	if err := s.refresh(ctx, l); err != nil {
		return nil, l.fail(ctx, err)
	}
	s.log.Info("MCP server connected", "tools", len(s.tools))
	return l, nil
}

func (s *server) deadline() (context.Context, context.CancelFunc) {
	d := s.client.opts.ConnectTimeout
	return context.WithTimeoutCause(s.client.ctx, d, fmt.Errorf("no answer within %v: %w", d, context.DeadlineExceeded))
}

// watch keeps the tools current, and returns why l is of no more use.
func (s *server) watch(l *link) error {
	for s.sleep(minPause, l.ended) {
		select {
		case <-s.client.ctx.Done():
			return errClosed
		case <-l.ended:
			return l.explain(errors.Join(errors.New("the connection ended"), l.endErr))
		case <-s.wake:
		case <-time.After(pollEvery):
			if l.busy.Load() > 0 {
				continue // a server that does one thing at a time would seem dead
			}
		}
		ctx, cancel := s.deadline()
		err := s.refresh(ctx, l)
		cancel()
		if err != nil {
			return l.explain(err)
		}
		s.set(l, nil)
	}
	return errClosed
}

// acquire returns a link for one call, and a channel that closes at the next
// change of state. If the server is down, it waits for one attempt to connect.
func (s *server) acquire(ctx context.Context) (*link, <-chan struct{}, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for failures := s.failures; ; {
		switch {
		case ctx.Err() != nil:
			return nil, nil, s.wrap(context.Cause(ctx))
		case s.link != nil:
			s.link.calls.Add(1)
			s.link.busy.Add(1)
			return s.link, s.changed, nil
		case s.failures > failures:
			return nil, nil, s.err
		}
		changed := s.changed
		s.mu.Unlock()
		s.await(ctx, changed)
		s.mu.Lock()
	}
}

// await has run look at the server now, and waits for what it finds.
func (s *server) await(ctx context.Context, changed <-chan struct{}) {
	s.poke()
	select {
	case <-changed:
	case <-ctx.Done():
	}
}
