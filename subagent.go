package nanoagent

import (
	"context"
	"errors"
	"fmt"
	"slices"
)

const maxSubagentDepth = 4

// A Task is what a model hands to a subagent.
type Task struct {
	Task string `json:"task" jsonschema:"The whole task. The subagent sees nothing else of this conversation.,minLength=1"`
}

// AsTool makes the agent a subagent: each call runs it afresh on one task, with its own
// instructions, tools, limits and middleware, and returns its answer.
//
// Its usage also counts against the calling run's Tokens and Cost, a cancel reaches it, the
// caller's guards cover its output, and its events arrive inside an [EventSubagent].
// Subagents nest at most 4 deep.
//
// In a session its steps go in the session's log. So its waits pause the session, and after
// a crash it goes on from its last record. That needs the returned tool itself to be registered:
// inside another tool it cannot pause. Only the outermost agent's Approve and Decide are asked.
func (a *Agent) AsTool(name, description string) *FuncTool[Task, string] {
	tool := NewTool(name, description, func(ctx context.Context, in Task) (string, error) {
		inv, _ := ctx.Value(invocationKey{}).(*invocation)
		if inv == nil || inv.run == nil {
			r := newRun(a, nil)
			return r.subagentAnswer(ctx, in, r.runStateless)
		}
		r := inv.subagentRun(a)
		if len(r.path()) > maxSubagentDepth {
			return "", fmt.Errorf("subagents nest at most %d deep; do this task yourself", maxSubagentDepth)
		}
		if inv.emit != nil {
			r.emit = func(e Event) { inv.emit(Event{Kind: EventSubagent, Text: name, Call: &inv.call, Sub: &e}) }
		}
		if r.canPause() {
			return r.subagentAnswer(ctx, in, r.runInsideSession)
		}
		return r.subagentAnswer(ctx, in, r.runStateless)
	})
	tool.Timeout, tool.subagent = -1, a // its own limits bound it
	return tool
}

// subagent returns the agent that the entry's tool runs, or nil. A tool that wraps
// a subagent's does not count, since its own work could not be repeated after a pause.
func (e *entry) subagent() *Agent {
	if tool, ok := e.tool.(*FuncTool[Task, string]); ok {
		return tool.subagent
	}
	return nil
}

// subagentRun returns a run of a for the call inv.
func (inv *invocation) subagentRun(a *Agent) *run {
	r := newRun(a, nil)
	r.parent, r.turn = inv, inv.run.turn
	r.meter.include(inv.run.meter.all...)
	if inv.sub != nil {
		r.state = inv.sub
	}
	if inv.keepsRecords {
		r.journal = inv.run.journal
	}
	return r
}

// runInsideSession begins the subagent's turn, or takes it up where its records end.
func (r *run) runInsideSession(ctx context.Context, msgs []Message) (*Result, error) {
	inv := r.parent
	again := inv.count("subagent") > 1 // middleware runs it again
	inv.sub = r.state
	switch s := r.state; {
	case s.open:
		return r.resumeTurn(ctx)
	case s.End == "" || again:
		return r.begin(ctx, msgs)
	default: // it had ended, but the crash came before its result was stored
		return &Result{Messages: slices.Clone(s.Context[s.TurnStart+s.TurnInput:]), End: s.End, Replayed: true}, endError(s.End)
	}
}

// subagentAnswer runs a subagent's turn, and returns what the calling model is to be told.
func (r *run) subagentAnswer(ctx context.Context, in Task, turn TurnFunc) (string, error) {
	res, err := r.drive(ctx, []Message{User(in.Task)}, turn)
	if r.canPause() {
		if r.parent.halt = nil; errors.Is(err, ErrPaused) || errors.Is(err, ErrToolUnavailable) || errors.Is(err, errDeciding) {
			r.parent.halt = err
			return "", err
		}
	}
	if e, ok := errors.AsType[*ProviderError](err); ok { // a vendor's words never become a message
		r.warn(ctx, "subagent failed", err)
		err = &ProviderError{Kind: e.Kind}
	}
	switch {
	case ctx.Err() == nil && (errors.Is(err, ErrNoPrice) || errors.Is(err, errDeciding) || errors.Is(err, errGuard)):
		return "", Abort(err)
	case err != nil:
		return "", fmt.Errorf("the subagent failed, and may have done part of the task: %w", err)
	}
	return res.Text(), nil
}

// path returns the names of the subagents that lead to the run.
func (r *run) path() []string {
	if r.parent == nil {
		return nil
	}
	return append(r.parent.run.path(), r.parent.call.Name)
}
