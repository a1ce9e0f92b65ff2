package nanoagent

import (
	"context"
	"errors"
	"fmt"
)

const maxSubagentDepth = 4

// A Task is what a model hands to a subagent.
type Task struct {
	Task string `json:"task" jsonschema:"The whole task. The subagent sees nothing else of this conversation.,minLength=1"`
}

// AsTool makes the agent a subagent: each call runs it afresh on one task, with its own
// instructions, tools, limits and middleware, and returns its answer.
//
// Its usage also counts against the calling run's Tokens and Cost, a cancel
// reaches it, and its events arrive inside an [EventSubagent]. Only the outermost
// agent's Approve can approve its calls. Subagents nest at most 4 deep.
func (a *Agent) AsTool(name, description string) *FuncTool[Task, string] {
	tool := NewTool(name, description, func(ctx context.Context, in Task) (string, error) {
		r := newRun(a, nil)
		if j, ok := ctx.Value(jobKey{}).(*job); ok && j.run != nil {
			r.parent = j
			r.meter.include(j.run.meter.all...)
			if j.emit != nil {
				r.emit = func(e Event) { j.emit(Event{Kind: EventSubagent, Text: name, Call: &j.call, Sub: &e}) }
			}
		}
		depth := 0
		for p := r.parent; p != nil; p = p.run.parent {
			depth++
		}
		if depth > maxSubagentDepth {
			return "", fmt.Errorf("subagents nest at most %d deep; do this task yourself", maxSubagentDepth)
		}
		res, err := r.drive(ctx, []Message{User(in.Task)}, r.unkept)
		if e, ok := errors.AsType[*ProviderError](err); ok { // a vendor's words never become a message
			r.warn(ctx, "subagent failed", err)
			err = &ProviderError{Kind: e.Kind}
		}
		switch {
		case errors.Is(err, ErrNoPrice), errors.Is(err, errAsking):
			return "", Abort(err)
		case err != nil:
			return "", fmt.Errorf("the subagent failed, and may have done part of the task: %w", err)
		}
		return res.Text(), nil
	})
	tool.Timeout = -1 // its own limits bound it
	return tool
}
