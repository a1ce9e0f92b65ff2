package nanoagent

import (
	"context"
	"encoding/json"
	"errors"
	"time"
)

// A Wait says how a tool's result will come from outside. See [Defer].
type Wait struct {
	// Payload is JSON for whoever will answer, such as a question and its choices.
	Payload json.RawMessage

	// After Timeout the model is told that no result came. 0 means none. The library
	// has no timer: the next Resume or new message settles it. See [Status.WakeAt].
	Timeout time.Duration

	// Client lets the owner's own client see and answer the wait, over the HTTP API
	// or in a chat. Otherwise only the host can, so that no user forges a webhook's result.
	Client bool

	// Background lets the turn go on. [Session.Resume] with the result later starts a
	// turn that tells the model. [Agent.Run] has no later, so it waits all the same.
	Background bool
}

// Defer returns the error that a tool returns when its result will come from outside: a
// person, a browser or a webhook. A session pauses with [ErrPaused] until [Session.Resume]
// brings a [Decision] with the result, and [Agent.Run] asks [Agent.Decide].
//
// The tool is not called again. Tool middleware is, and gets the result from next.
func Defer(w Wait) error { return &deferral{w} }

type deferral struct{ Wait }

// ErrDeferred is what tool middleware and callers of [Registry.Call] find, with [errors.Is], in the error of [Defer].
var ErrDeferred = errors.New("the result will come from outside")

func (*deferral) Error() string { return ErrDeferred.Error() }
func (*deferral) Unwrap() error { return ErrDeferred }

// PendingID returns the id under which the running call would wait, for its tool to hand
// to whoever will answer. From then on a result with that id is taken, even if the process
// dies before the tool returns [Defer]'s error. Outside a run it is empty.
func PendingID(ctx context.Context) string {
	inv := loopInvocation(ctx)
	if inv == nil {
		return ""
	}
	if r := inv.run; !inv.expects.Swap(true) && r.journal != nil {
		r.write(Record{V: recordVersion, Expects: inv.call.ID})
		_ = r.journal.save(ctx) // the journal keeps the error, which ends the turn
	}
	return inv.waitID()
}

// A PendingKind says what a [Pending] call waits for.
type PendingKind string

// The kinds of wait.
const (
	PendingApproval PendingKind = "approval" // a yes or no, before the call runs
	PendingClient   PendingKind = "client"   // a result, which the owner's client may give
	PendingHost     PendingKind = "host"     // a result, which only the host may give
)

// A Pending is a tool call that waits for a [Decision].
type Pending struct {
	ID   string      `json:"id"`   // made by the loop, never reused; vendors' call ids recur
	Call ToolCall    `json:"call"` // with the arguments that it would run on
	Kind PendingKind `json:"kind,omitempty"`
	Path []string    `json:"path,omitempty"` // the names of the subagents that lead to the call

	// Summary is what [FuncTool.Describe] says will happen if the call is approved.
	Summary string `json:"summary,omitempty"`

	// Cause says why a call that was approved could not run. See [ErrToolUnavailable].
	Cause string `json:"cause,omitempty"`

	// These come from the tool's [Wait].
	Payload  json.RawMessage `json:"payload,omitempty"`
	Deadline time.Time       `json:"deadline,omitzero"`
}

func (p *Pending) expired(now time.Time) bool { return !p.Deadline.IsZero() && !now.Before(p.Deadline) }

// A Decision settles one [Pending] call. An approval takes Approve, and perhaps Args.
// Any other wait takes Result or Error. A decision of the wrong kind is [ErrInvalidDecision].
type Decision struct {
	ID      string `json:"id"`
	Approve bool   `json:"approve"`
	Note    string `json:"note,omitempty"` // stored, and told to the model if the call is declined

	// Args replaces the arguments of a call that is approved. They must pass the tool's
	// schema and its Check. The history then shows the call as it ran.
	Args json.RawMessage `json:"args,omitempty"`

	Result *Output `json:"result,omitempty"`
	Error  string  `json:"error,omitempty"` // the call failed, and the model is told this

	// Time is when the decision was made, which must be before the wait's Deadline.
	// Zero means now. Set it if decisions stand in a queue.
	Time time.Time `json:"time,omitzero"`
}
