// Package engine is what one process and a cluster have in common: running a
// request on a session, and following the session. They differ only in the queue.
package engine

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/media"
	"github.com/nanoagent/nanoagent/internal/text"
	"github.com/nanoagent/nanoagent/service/turns"
)

const (
	// MaxQueued is how many requests may be unfinished in one session.
	MaxQueued = 100

	// MaxID is the length of the longest id, in bytes.
	MaxID = 256
)

// An AgentFunc returns the agent that serves an owner.
type AgentFunc = func(ctx context.Context, owner string) (*nanoagent.Agent, error)

// An Engine holds what its methods share. All fields but Relay and Revive must be set.
type Engine struct {
	Agents  AgentFunc
	Backlog func(ctx context.Context, key nanoagent.Key) (Backlog, error)
	Relay   func(Update)  // tells other processes; it must not block
	Poll    time.Duration // how often a follower looks for what nobody announced
	Logger  *slog.Logger

	// Revive is offered each interrupted turn, and reports whether the session now has work queued.
	Revive func(ctx context.Context, key nanoagent.Key, turnID string) bool

	Hub Hub
}

// A Backlog is what a queue knows of a session.
type Backlog struct {
	Queued int
	Claims []string
	Turns  []string
	Failed []turns.Failure
}

// Add notes an unfinished request.
func (b *Backlog) Add(turnID string, claims []string) {
	b.Queued, b.Claims = b.Queued+1, append(b.Claims, claims...)
	if turnID != "" && !slices.Contains(b.Turns, turnID) {
		b.Turns = append(b.Turns, turnID)
	}
}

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

// A Request is one piece of work on a session: a new turn, a stop, or else a resume.
type Request struct {
	TurnID    string               `json:"turn_id,omitempty"`
	Messages  []nanoagent.Message  `json:"messages,omitempty"`
	Decisions []nanoagent.Decision `json:"decisions,omitempty"`
	Stop      bool                 `json:"stop,omitempty"`
}

// Claims lists what no other request in the session's queue may also claim.
func (r *Request) Claims() []string {
	if len(r.Decisions) == 0 {
		return []string{Digest(fmt.Sprint(len(r.Messages) > 0, r.TurnID))}
	}
	claims := make([]string, len(r.Decisions))
	for i, d := range r.Decisions {
		claims[i] = Digest("decision " + d.ID)
	}
	return claims
}

// Admit says whether r joins b. A repeat of a queued turn does not, and is no error.
func (r *Request) Admit(b Backlog) (bool, error) {
	repeat := slices.ContainsFunc(r.Claims(), func(c string) bool { return slices.Contains(b.Claims, c) })
	switch {
	case repeat && len(r.Decisions) > 0:
		return false, nanoagent.ErrUnknownDecision
	case repeat:
		return false, nil
	case b.Queued >= MaxQueued:
		return false, fmt.Errorf("%w: %d in this session", turns.ErrFull, b.Queued)
	}
	return true, nil
}

// NewTurn checks msgs now, since nobody waits for the turn's own error.
func NewTurn(msgs []nanoagent.Message) (*Request, error) {
	if len(msgs) == 0 {
		return nil, fmt.Errorf("%w: there is no message", turns.ErrInvalid)
	}
	req := &Request{TurnID: msgs[0].ID}
	for _, m := range msgs {
		if err := checkMessage(m); err != nil {
			return nil, fmt.Errorf("%w: %w", turns.ErrInvalid, err)
		}
		req.Messages = append(req.Messages, m.Clone())
	}
	if req.TurnID == "" {
		req.TurnID = rand.Text()
	}
	req.Messages[0].ID = req.TurnID
	return req, CheckID("the message's id", req.TurnID)
}

func checkMessage(m nanoagent.Message) error {
	if m.Role != nanoagent.RoleUser {
		return errors.New("only user messages can be sent")
	}
	blank := text.Blank(m.Text())
	for _, p := range m.Parts {
		if p.Kind != nanoagent.PartFile {
			continue
		}
		if _, ok := media.Type(p.Data); !ok {
			return errors.New("a file is not a PNG, JPEG, GIF, WebP or PDF")
		}
		blank = false
	}
	if blank {
		return errors.New("the message is blank")
	}
	return nil
}

// CheckID refuses an id that could not be given back as it came.
func CheckID(what, id string) error {
	if len(id) > MaxID || !utf8.ValidString(id) {
		return fmt.Errorf("%w: %s must be UTF-8 of at most %d bytes", turns.ErrInvalid, what, MaxID)
	}
	return nil
}

// NewResume checks that the session has a turn for decisions to carry on.
func (e *Engine) NewResume(ctx context.Context, key nanoagent.Key, decisions []nanoagent.Decision) (*Request, error) {
	// In this order, an earlier decision is seen in the queue or else in the log.
	backlog, err := e.Backlog(ctx, key)
	if err != nil {
		return nil, err
	}
	status, err := e.logStatus(ctx, key)
	if err != nil {
		return nil, err
	}
	for _, d := range decisions {
		i := slices.IndexFunc(status.Pending, func(p nanoagent.Pending) bool { return p.ID == d.ID })
		if i < 0 {
			return nil, nanoagent.ErrUnknownDecision
		}
		status.Pending = slices.Delete(status.Pending, i, i+1)
	}
	if !status.Open {
		return nil, nanoagent.ErrNoTurn
	}
	req := &Request{TurnID: status.TurnID}
	for _, d := range decisions {
		d.Note = text.Valid(d.Note) // as the log will have it
		req.Decisions = append(req.Decisions, d)
	}
	_, err = req.Admit(backlog)
	return req, err
}

func (e *Engine) logStatus(ctx context.Context, key nanoagent.Key) (nanoagent.Status, error) {
	agent, err := e.Agents(ctx, key.Owner)
	if err != nil {
		return nanoagent.Status{}, err
	}
	return agent.Session(key).Status(ctx)
}

// Status joins what the queue and the log know.
func (e *Engine) Status(ctx context.Context, key nanoagent.Key) (turns.Status, error) {
	status, err := e.status(ctx, key)
	if err != nil || status.State != turns.Interrupted {
		return status, err
	}
	status, err = e.status(ctx, key) // in case a turn began between the two reads
	// A turn without an id was not sent through a runner, and is left to whoever began it.
	if err == nil && status.State == turns.Interrupted && len(status.Turns) > 0 && e.Revive != nil && e.Revive(ctx, key, status.Turns[0]) {
		status.State = turns.Running
	}
	return status, err
}

func (e *Engine) status(ctx context.Context, key nanoagent.Key) (turns.Status, error) {
	backlog, err := e.Backlog(ctx, key)
	status := turns.Status{State: turns.Running, Turns: backlog.Turns, Failed: backlog.Failed}
	if err != nil || backlog.Queued > 0 {
		return status, err
	}
	last, err := e.logStatus(ctx, key)
	switch {
	case !last.Open:
		status.State = turns.Idle
		return status, err
	case len(last.Pending) > 0:
		status.State, status.Pending = turns.Paused, viewPending(last.Pending)
	default:
		status.State = turns.Interrupted
	}
	if last.TurnID != "" {
		status.Turns = []string{last.TurnID}
	}
	return status, nil
}

// Publish tells followers, here and elsewhere.
func (e *Engine) Publish(u Update) {
	e.Hub.Apply(u)
	if e.Relay != nil {
		e.Relay(u)
	}
}
