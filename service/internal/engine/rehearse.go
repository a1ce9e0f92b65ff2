package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/text"
	"github.com/nanoagent/nanoagent/service"
	"github.com/nanoagent/nanoagent/store"
)

var errRehearsed = errors.New("the change was only rehearsed")

// A rehearsal is a store on which a session's own method can check a request that is to be queued.
// It waits for no holder, and refuses the first write, which comes before any effect.
type rehearsal struct {
	nanoagent.SessionStore
	written bool // or would have been
}

func (r *rehearsal) Hold(ctx context.Context, _ nanoagent.Key) (nanoagent.Lease, error) {
	return rehearsalLease{ctx, r}, nil
}

type rehearsalLease struct {
	ctx   context.Context
	store *rehearsal
}

func (l rehearsalLease) Context() context.Context { return l.ctx }
func (l rehearsalLease) Release() error           { return nil }

func (l rehearsalLease) Append(context.Context, ...nanoagent.Record) error {
	l.store.written = true
	return errRehearsed
}

// rehearse returns a copy of the owner's agent that can change nothing.
func (e *Engine) rehearse(ctx context.Context, owner string) (*nanoagent.Agent, *rehearsal, error) {
	shared, err := e.Agents(ctx, owner)
	if err != nil {
		return nil, nil, err
	}
	agent, stage := *shared, &rehearsal{SessionStore: store.WithoutFiles(shared.Store)}
	agent.Store = stage
	return &agent, stage, nil
}

// NewResume checks that the session can take decisions, or with none that it has something to go on with.
func (e *Engine) NewResume(ctx context.Context, key nanoagent.Key, decisions []nanoagent.Decision) (*Request, error) {
	now := time.Now().UTC()
	// In this order, an earlier decision is seen in the queue or else in the log.
	backlog, err := e.Backlog(ctx, key)
	if err != nil {
		return nil, err
	}
	status, err := e.logStatus(ctx, key)
	if err != nil {
		return nil, err
	}
	req := &Request{}
	if status.Open {
		req.TurnID = status.TurnID
	}
	switch {
	case len(decisions) > 0:
		if req.Decisions, err = e.checkDecisions(ctx, key, decisions, now); err != nil {
			return nil, err
		}
	case !status.Open && !status.Ready:
		return nil, nanoagent.ErrNoTurn
	case !status.Open:
		req.Wake = true
	}
	_, err = req.Admit(backlog)
	return req, err
}

// checkDecisions returns a copy of decisions, with their Time, if the session would take them now.
func (e *Engine) checkDecisions(ctx context.Context, key nanoagent.Key, decisions []nanoagent.Decision, now time.Time) (_ []nanoagent.Decision, err error) {
	defer Recover(&err)
	agent, stage, err := e.rehearse(ctx, key.Owner)
	if err != nil {
		return nil, err
	}
	decisions, edited := slices.Clone(decisions), false
	for i := range decisions {
		d := &decisions[i]
		d.Time, d.Args, d.Note, d.Error = now, slices.Clone(d.Args), text.Valid(d.Note), text.Valid(d.Error)
		if d.Result != nil {
			d.Result = &nanoagent.Output{Parts: slices.Clone(d.Result.Parts), Final: d.Result.Final}
		}
		edited = edited || len(d.Args) > 0
	}
	agent.Guards = nil // they see the decisions when the request runs
	// Only an edit reaches the host's code, which may need what Turn middleware puts in its
	// context. That middleware then sees a turn that is still paused, as indeed it is.
	var verdict error
	stillPaused := nanoagent.Middleware{Turn: func(next nanoagent.TurnFunc) nanoagent.TurnFunc {
		return func(ctx context.Context, msgs []nanoagent.Message) (*nanoagent.Result, error) {
			_, verdict = next(ctx, msgs)
			return &nanoagent.Result{}, nanoagent.ErrPaused
		}
	}}
	if edited {
		agent.Middleware = append(slices.Clip(agent.Middleware), stillPaused)
	} else {
		agent.Middleware = nil
	}
	_, err = agent.Session(key).Resume(ctx, decisions...)
	switch {
	case stage.written:
		return decisions, nil
	case verdict != nil:
		return nil, verdict
	case err != nil:
		return nil, err
	}
	return nil, errSkipped
}

// NewRewind checks that the session has the turn, in its log or in its queue.
func (e *Engine) NewRewind(ctx context.Context, key nanoagent.Key, turnID string) (*Request, error) {
	backlog, err := e.Backlog(ctx, key)
	if err != nil {
		return nil, err
	}
	if _, err := e.findTurn(ctx, key, turnID, backlog); err != nil {
		return nil, err
	}
	return &Request{Stop: true, Rewind: text.Valid(turnID)}, nil
}

// findTurn reports whether a turn is in the log. It fails unless it is there or in a backlog that was read before.
// A queued steering message does not count, since it may have joined a turn.
func (e *Engine) findTurn(ctx context.Context, key nanoagent.Key, turnID string, backlog Backlog) (logged bool, err error) {
	agent, _, err := e.rehearse(ctx, key.Owner)
	if err != nil {
		return false, err
	}
	switch err := agent.Session(key).Rewind(ctx, turnID); {
	case errors.Is(err, errRehearsed):
		return true, nil
	case errors.Is(err, nanoagent.ErrNoTurn) && slices.Contains(backlog.Turns, turnID) && !slices.Contains(backlog.Claims, steerClaim(turnID)):
		return false, nil
	default:
		return false, err
	}
}

// checkTarget refuses a session that cannot take a fork of key.
func (e *Engine) checkTarget(ctx context.Context, sessions nanoagent.SessionStore, key, to nanoagent.Key) error {
	if to.Owner != key.Owner || to == key {
		return fmt.Errorf("%w: a fork must go to another session of the same owner", service.ErrInvalid)
	}
	backlog, err := e.Backlog(ctx, to)
	if err != nil {
		return err
	}
	tail, err := store.WithoutFiles(sessions).Tail(ctx, to)
	if err == nil && (backlog.Queued > 0 || len(tail) > 0) {
		return notEmpty(to)
	}
	return err
}
