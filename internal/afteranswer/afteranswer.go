// Package afteranswer lets the consolidation that follows a turn's answer outlive the turn, for runners and the gateway.
package afteranswer

import (
	"context"
	"errors"
	"iter"
	"log/slog"
	"maps"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"github.com/nanoagent/nanoagent"
)

// maxRunning bounds the consolidations of a group, which no limit on turns counts.
const maxRunning = 1000

type events = iter.Seq2[nanoagent.Event, error]

// A Group owns the consolidations that go on after their turns, at most one for each session.
// One that is skipped or stopped loses nothing: it is still due after the session's next turn.
// The zero value is ready to use.
type Group struct {
	// Claim, if set, keeps other processes from consolidating the session until release
	// is called, or reports that it cannot. It calls stop if the claim is taken away.
	Claim func(ctx context.Context, key nanoagent.Key, stop context.CancelCauseFunc) (release func(), ok bool)

	mu      sync.Mutex
	running map[nanoagent.Key]*consolidation
	closed  bool
}

type consolidation struct {
	stop context.CancelCauseFunc
	done chan struct{}
}

// Stream yields the events of the turn that start runs on the session key. If an event has Answered set, it is the last,
// and cancelling ctx has no effect from then on. The loop still ends only with the consolidation, so range on
// a goroutine that nobody waits for. A panic of the consolidation goes to logger, which may be nil.
func (g *Group) Stream(ctx context.Context, key nanoagent.Key, logger *slog.Logger, start func(context.Context) events) events {
	return func(yield func(nanoagent.Event, error) bool) {
		turnCtx, stop, detach := detachable(ctx)
		defer stop(nil)
		defer detach()
		overlaps := g.find(key) != nil // then this turn may have read the context from before that one's cut
		finish := func() {}
		defer func() { finish() }()
		answered := false
		defer func() {
			if !answered { // the panic is the turn's
				return
			}
			if p := recover(); p != nil && logger != nil {
				logger.ErrorContext(turnCtx, "consolidation panicked", "owner", key.Owner, "session", key.ID, "panic", p, "stack", string(debug.Stack()))
			}
		}()
		for e, err := range start(turnCtx) {
			if answered {
				continue
			}
			if err != nil && errors.Is(turnCtx.Err(), context.DeadlineExceeded) {
				<-ctx.Done() // its timer is due too, and the caller will look for its cause
			}
			admitted := false
			if e.Answered != nil && detach() && ctx.Err() == nil && !overlaps {
				finish, admitted = g.admit(turnCtx, key, stop)
			}
			if !yield(e, err) {
				return
			}
			if answered = e.Answered != nil; answered && !admitted {
				return // which cancels the stream before it has asked the model
			}
		}
	}
}

// detachable returns a context with the values and the deadline of ctx, which is cancelled with it until detach is called.
func detachable(ctx context.Context) (_ context.Context, stop context.CancelCauseFunc, detach func() bool) {
	detached, stopTimer := context.WithoutCancel(ctx), func() {}
	if deadline, ok := ctx.Deadline(); ok {
		detached, stopTimer = context.WithDeadline(detached, deadline)
	}
	detached, cancel := context.WithCancelCause(detached)
	follow := func() {
		if errors.Is(ctx.Err(), context.Canceled) { // a deadline must end it as a deadline
			cancel(context.Cause(ctx))
		}
	}
	follow()
	return detached, func(cause error) { cancel(cause); stopTimer() }, context.AfterFunc(ctx, follow)
}

func (g *Group) find(key nanoagent.Key) *consolidation {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.running[key]
}

// admit reports whether the session may be consolidated now. Call finish afterwards in either case.
func (g *Group) admit(ctx context.Context, key nanoagent.Key, stop context.CancelCauseFunc) (finish func(), ok bool) {
	g.mu.Lock()
	if g.closed || g.running[key] != nil || len(g.running) >= maxRunning {
		g.mu.Unlock()
		return func() {}, false
	}
	if g.running == nil {
		g.running = map[nanoagent.Key]*consolidation{}
	}
	c := &consolidation{stop, make(chan struct{})}
	g.running[key] = c
	g.mu.Unlock()

	remove := func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		delete(g.running, key)
		close(c.done)
	}
	if g.Claim == nil {
		return remove, true
	}
	release, ok := g.Claim(ctx, key, stop)
	if !ok {
		return remove, false
	}
	return func() { release(); remove() }, true
}

// Stop cancels the session's consolidation, if it has one, and gives it the grace to return.
func (g *Group) Stop(key nanoagent.Key, grace time.Duration) {
	if c := g.find(key); c != nil {
		stopAll(grace, c)
	}
}

// Close cancels every consolidation, gives them the grace to return, and admits no more.
func (g *Group) Close(grace time.Duration) {
	g.mu.Lock()
	g.closed = true
	all := slices.Collect(maps.Values(g.running))
	g.mu.Unlock()
	stopAll(grace, all...)
}

func stopAll(grace time.Duration, all ...*consolidation) {
	for _, c := range all {
		c.stop(nil)
	}
	timeout := time.After(grace)
	for _, c := range all {
		select {
		case <-c.done:
		case <-timeout:
			return
		}
	}
}
