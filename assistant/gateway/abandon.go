package gateway

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/abandon"
	"github.com/nanoagent/nanoagent/store"
)

// follow runs a stream of the turn's session to its end, or in a running gateway to its answer. If that takes longer than
// Limits.Grace after ctx has ended, it leaves the stream behind and frees the session.
// The result is never nil.
func (t *turn) follow(ctx context.Context, start func(context.Context, *nanoagent.Session) events) (*nanoagent.Result, error) {
	agent := *t.agent
	store := &revocableStore{SessionStore: agent.Store}
	if agent.Decide = t.decide; agent.Store != nil {
		agent.Store = store
	}
	session := agent.Session(t.key).WithInbox(t.inbox)
	stream := t.gateway.untilAnswer(ctx, t.key, func(ctx context.Context) events { return start(ctx, session) })

	var (
		res      = new(nanoagent.Result)
		err      error
		panicked any
		done     = make(chan struct{})
		finish   = sync.OnceFunc(func() { close(done) })
	)
	go func() {
		defer finish()
		defer func() {
			if p := recover(); p != nil {
				panicked = p
			}
		}()
		for e, last := range stream {
			if t.watch != nil {
				store.unlessRevoked(func() { t.watch(e) })
			}
			if e.Kind == nanoagent.EventResult {
				res, err = e.Result, last
				finish()
			}
		}
	}()
	select {
	case <-done:
	case <-ctx.Done():
		select {
		case <-done:
		case <-time.After(t.gateway.opts.Limits.Grace):
			t.giveUp(ctx, store)
			return new(nanoagent.Result), ctx.Err()
		}
	}
	if panicked != nil {
		panic(panicked) // It belongs to the caller of Ask, who may want to recover.
	}
	return res, err
}

// untilAnswer returns the stream of start, with the result as soon as there is an answer if the gateway is
// running. The loop over it then goes on, without events, for as long as the session is being consolidated.
func (g *Gateway) untilAnswer(ctx context.Context, key nanoagent.Key, start func(context.Context) events) events {
	group := g.consolidations.Load()
	if group == nil {
		return start(ctx)
	}
	return func(yield func(nanoagent.Event, error) bool) {
		for e, err := range group.Stream(ctx, key, g.log, start) {
			if e.Answered != nil {
				e = nanoagent.Event{Kind: nanoagent.EventResult, Result: e.Answered}
			}
			if !yield(e, err) {
				return
			}
		}
	}
}

// giveUp takes the session from a turn that does not end, so that its calls are not run again.
func (t *turn) giveUp(ctx context.Context, store *revocableStore) {
	var err error
	if lease := store.revoke(); lease != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeTimeout)
		defer cancel()
		err = abandon.Calls(ctx, t.agent.Store, t.key, lease)
	}
	t.gateway.log.Error("gave up on a turn that ignores its context; a tool of it may still be running", "chat", t.chat.String(), "error", err)
}

// A revocableStore lends a store to one stream, and lets another goroutine take it back.
type revocableStore struct {
	nanoagent.SessionStore

	mu      sync.Mutex // also guards the lease, which takes one goroutine at a time
	lease   nanoagent.Lease
	revoked bool
}

// unlessRevoked runs f, and reports whether it did. revoke waits for f.
func (s *revocableStore) unlessRevoked(f func()) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.revoked {
		f()
	}
	return !s.revoked
}

// revoke refuses all later writes, and hands over the stream's lease if it has one.
func (s *revocableStore) revoke() nanoagent.Lease {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.revoked = true
	return s.lease
}

func (s *revocableStore) Hold(ctx context.Context, key nanoagent.Key) (nanoagent.Lease, error) {
	lease, err := s.SessionStore.Hold(ctx, key)
	if err != nil {
		return nil, err
	}
	if !s.unlessRevoked(func() { s.lease = lease }) {
		return nil, errors.Join(nanoagent.ErrConflict, lease.Release())
	}
	return revocableLease{lease, s}, nil
}

func (s *revocableStore) WithoutFiles() nanoagent.SessionStore {
	return store.WithoutFiles(s.SessionStore)
}

type revocableLease struct {
	nanoagent.Lease
	store *revocableStore
}

func (l revocableLease) Append(ctx context.Context, records ...nanoagent.Record) error {
	err := nanoagent.ErrConflict
	l.store.unlessRevoked(func() { err = l.Lease.Append(ctx, records...) })
	return err
}

func (l revocableLease) Release() (err error) {
	l.store.unlessRevoked(func() { l.store.lease, err = nil, l.Lease.Release() })
	return err
}
