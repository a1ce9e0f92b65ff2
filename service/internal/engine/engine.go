// Package engine is what one process and a cluster have in common: running a
// request on a session, and following the session. They differ only in the queue.
package engine

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/afteranswer"
	"github.com/nanoagent/nanoagent/service"
)

// An AgentFunc returns the agent that serves an owner.
type AgentFunc = func(ctx context.Context, owner string) (*nanoagent.Agent, error)

// An Engine holds what its methods share. Agents, Backlog and Poll must be set.
type Engine struct {
	Agents  AgentFunc
	Backlog func(ctx context.Context, key nanoagent.Key) (Backlog, error)
	Relay   func(Update)  // tells other processes; it must not block
	Poll    time.Duration // how often a follower looks for what nobody announced

	// Revive is offered each interrupted turn, and reports whether the session now has work queued.
	Revive func(ctx context.Context, key nanoagent.Key, turnID string) bool

	// Wake queues a [Request.Wake] if the session's queue is empty, and reports whether it now has work queued.
	Wake func(ctx context.Context, key nanoagent.Key) bool

	// WakeAt replaces the time at which [Engine.WakeIfReady] is called for the session, after
	// a read of its status. A queue that keeps such times through a restart leaves it nil.
	WakeAt func(key nanoagent.Key, at time.Time)

	Grace time.Duration // how long a cancelled run may take to return; 0 means DefaultGrace

	Hub            Hub
	Consolidations afteranswer.Group // those that go on after Run has returned
}

func (e *Engine) grace() time.Duration { return cmp.Or(e.Grace, DefaultGrace) }

// Close stops the consolidations that have outlived their turns.
func (e *Engine) Close() { e.Consolidations.Close(e.grace()) }

// Agents makes one function of the two ways in which a host names its agent.
func Agents(agent *nanoagent.Agent, agentFor AgentFunc) (AgentFunc, error) {
	switch {
	case (agent == nil) == (agentFor == nil):
		return nil, errors.New("set one of Options.Agent and Options.AgentFor")
	case agent != nil:
		return func(context.Context, string) (*nanoagent.Agent, error) { return agent, nil }, usable(agent)
	}
	return func(ctx context.Context, owner string) (*nanoagent.Agent, error) {
		agent, err := agentFor(ctx, owner)
		if err == nil {
			err = usable(agent)
		}
		if err != nil {
			return nil, fmt.Errorf("finding the owner's agent: %w", err)
		}
		return agent, nil
	}, nil
}

func usable(a *nanoagent.Agent) error {
	if a == nil || a.Provider == nil || a.Store == nil {
		return errors.New("the agent needs a Provider and a Store")
	}
	return nil
}

// Name returns a short, printable stand-in for key.
func Name(key nanoagent.Key) string {
	return Digest(strconv.Itoa(len(key.Owner)) + ":" + key.Owner + key.ID)
}

// Digest returns a short, printable stand-in for s.
func Digest(s string) string {
	sum := sha256.Sum256([]byte(s))
	return base64.RawURLEncoding.EncodeToString(sum[:18])
}

func (e *Engine) logStatus(ctx context.Context, key nanoagent.Key) (nanoagent.Status, error) {
	agent, err := e.Agents(ctx, key.Owner)
	if err != nil {
		return nanoagent.Status{}, err
	}
	return agent.Session(key).Status(ctx)
}

// Status joins what the queue and the log know.
func (e *Engine) Status(ctx context.Context, key nanoagent.Key) (service.Status, error) {
	status, err := e.status(ctx, key)
	if err != nil || status.State != service.StateInterrupted {
		return status, err
	}
	status, err = e.status(ctx, key) // in case a turn began between the two reads
	// A turn without an id was not sent through a runner, and is left to whoever began it.
	if err == nil && status.State == service.StateInterrupted && len(status.Turns) > 0 && e.Revive != nil && e.Revive(ctx, key, status.Turns[0]) {
		status.State = service.StateRunning
	}
	return status, err
}

func (e *Engine) status(ctx context.Context, key nanoagent.Key) (service.Status, error) {
	backlog, err := e.Backlog(ctx, key)
	if err != nil {
		return service.Status{}, err
	}
	last, err := e.logStatus(ctx, key)
	if err != nil {
		return service.Status{}, err
	}
	status := service.Status{State: service.StateRunning, Turns: backlog.Turns, Failed: backlog.Failed,
		Background: viewPending(last.Background), Agent: last.Agent, Meta: last.Meta}
	if last.Open && last.TurnID != "" && !slices.Contains(status.Turns, last.TurnID) {
		status.Turns = slices.Insert(status.Turns, 0, last.TurnID)
	}
	if backlog.Queued > 0 {
		return status, nil
	}
	if e.WakeAt != nil && !last.Ready && !last.WakeAt.IsZero() {
		e.WakeAt(key, last.WakeAt)
	}
	switch {
	// After a failure it is left to the next request, or a follower would have it fail again and again.
	case last.Ready && len(backlog.Failed) == 0 && e.Wake != nil && e.Wake(ctx, key):
	case !last.Open:
		status.State = service.StateIdle
	case len(last.Pending) > 0:
		status.State, status.Pending = service.StatePaused, viewPending(last.Pending)
	default:
		status.State = service.StateInterrupted
	}
	return status, nil
}

// WakeIfReady queues a resume if the session has something new for the model.
// Otherwise it returns when to call it again, or the zero time.
func (e *Engine) WakeIfReady(ctx context.Context, key nanoagent.Key) (again time.Time, err error) {
	defer Recover(&err)
	status, err := e.logStatus(ctx, key)
	if err != nil || !status.Ready {
		return status.WakeAt, err
	}
	if !e.Wake(ctx, key) {
		return time.Time{}, errors.New("the session's resume could not be queued")
	}
	return time.Time{}, nil
}

// Delete erases a session. Its queue must hold later turns back meanwhile.
func (e *Engine) Delete(ctx context.Context, key nanoagent.Key) (err error) {
	defer Recover(&err)
	agent, err := e.Agents(ctx, key.Owner)
	if err != nil {
		return err
	}
	return agent.Store.Delete(ctx, key)
}

// Changed has the session's followers read its status again.
func (e *Engine) Changed(key nanoagent.Key) {
	e.Publish(Update{Session: Name(key), Kind: QueueChanged})
}

// Publish tells followers, here and elsewhere.
func (e *Engine) Publish(u Update) {
	e.Hub.Apply(u)
	if e.Relay != nil {
		e.Relay(u)
	}
}
