package engine

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/text"
	"github.com/nanoagent/nanoagent/service"
	"github.com/nanoagent/nanoagent/store"
)

// Fork is [service.Runner.Fork]. It concerns two sessions, so it has a place in
// neither's queue: its caller waits instead. It ends with [service.ErrClosed] when closed is.
func (e *Engine) Fork(ctx context.Context, key, to nanoagent.Key, turnID string, closed <-chan struct{}) (err error) {
	defer Recover(&err)
	select {
	case <-closed:
		return service.ErrClosed
	default:
	}
	agent, err := e.Agents(ctx, key.Owner)
	if err != nil {
		return err
	}
	if err := e.checkTarget(ctx, agent.Store, key, to); err != nil {
		return err
	}
	backlog, err := e.Backlog(ctx, key)
	if err != nil {
		return err
	}
	logged := false
	if turnID != "" {
		if logged, err = e.findTurn(ctx, key, turnID, backlog); err != nil {
			return err
		}
	}
	// Only an edit can change what came before a turn that has begun.
	if !logged || slices.ContainsFunc(backlog.Claims, func(claim string) bool { return strings.HasPrefix(claim, editClaim) }) {
		if err := e.await(ctx, key, backlog.Claims, closed); err != nil {
			return err
		}
	}
	defer e.Changed(to)
	forker := *agent
	forker.Store = forkStore{agent.Store, to}
	return forker.Session(key).Fork(ctx, to, turnID)
}

// A forkStore refuses a target that has been written to since it was checked, as the caller's mistake and not the store's.
type forkStore struct {
	nanoagent.SessionStore
	to nanoagent.Key
}

// WithoutFiles implements [nanoagent.FileSkipper].
func (s forkStore) WithoutFiles() nanoagent.SessionStore { return store.WithoutFiles(s.SessionStore) }

func (s forkStore) Tail(ctx context.Context, key nanoagent.Key) ([]nanoagent.Record, error) {
	tail, err := s.SessionStore.Tail(ctx, key)
	if key == s.to && len(tail) > 0 {
		return nil, notEmpty(key)
	}
	return tail, err
}

func notEmpty(target nanoagent.Key) error {
	return fmt.Errorf("%w: the session %q is not empty", service.ErrInvalid, text.Short(target.ID, 100))
}

// await waits until the requests with these claims have left the session's queue.
func (e *Engine) await(ctx context.Context, key nanoagent.Key, claims []string, closed <-chan struct{}) error {
	name := Name(key)
	changed, stop := e.Hub.watch(name)
	defer stop()
	poll := time.NewTicker(e.Poll)
	defer poll.Stop()
	for seen, due := 0, true; ; {
		if changes := e.Hub.read(name).queue; due || changes != seen {
			backlog, err := e.Backlog(ctx, key)
			if err != nil || !slices.ContainsFunc(claims, func(claim string) bool { return slices.Contains(backlog.Claims, claim) }) {
				return err
			}
			seen = changes
		}
		var err error
		if due, err = awaitChange(ctx, changed, poll.C, closed); err != nil {
			return err
		}
	}
}
