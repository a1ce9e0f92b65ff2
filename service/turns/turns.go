// Package turns is what package httpapi asks of whatever runs its turns, and
// what a client is told of them. Package cluster has a [Runner] for a fleet.
//
// Nothing in these types comes from a vendor's error, the instructions or the
// memory, so all of it may be shown to the session's owner.
package turns

import (
	"context"
	"encoding/json"
	"errors"
	"iter"

	"github.com/nanoagent/nanoagent"
)

// A Runner runs turns in the background: one at a time in each session, in the
// order in which it accepted them. It is safe for concurrent use.
//
// Once Send, Resume or Cancel has returned nil, its request survives a crash. A
// runner with no durable queue has to wait for the session's running turn first.
type Runner interface {
	// Agent returns the agent that serves owner.
	Agent(ctx context.Context, owner string) (*nanoagent.Agent, error)

	// Send queues a turn and returns its id: the ID of the first message, or a
	// new one if that is empty. Sending an id again never starts a second turn.
	Send(ctx context.Context, key nanoagent.Key, msgs []nanoagent.Message) (turnID string, err error)

	// Resume queues the rest of the open turn, with decisions if it is paused.
	// It fails with [nanoagent.ErrUnknownDecision] or [nanoagent.ErrNoTurn].
	Resume(ctx context.Context, key nanoagent.Key, decisions ...nanoagent.Decision) error

	// Cancel drops the queued turns and has the open one stopped.
	Cancel(ctx context.Context, key nanoagent.Key) error

	// Status reports where the session stands.
	Status(ctx context.Context, key nanoagent.Key) (Status, error)

	// Follow yields the events after the one whose Cursor is after ("" for all),
	// and then new ones as they happen. It ends only with an error, such as ctx's.
	// No turn ever waits for a follower.
	Follow(ctx context.Context, key nanoagent.Key, after string) iter.Seq2[Event, error]
}

// Why a [Runner] refuses. Test for them with [errors.Is].
var (
	ErrInvalid = errors.New("invalid request")
	ErrFull    = errors.New("too many turns are waiting")
	ErrClosed  = errors.New("the service is shutting down")
)

// A State is what a session is doing.
type State string

// The states.
const (
	Idle        State = "idle"
	Running     State = "running"     // or queued, or about to be tried again
	Paused      State = "paused"      // it waits for decisions
	Interrupted State = "interrupted" // a turn is open and nobody runs it: resume it, or send another
)

// A Status is where a session stands.
type Status struct {
	State   State     `json:"state"`
	Turns   []string  `json:"turns,omitempty"`   // the ids of the unfinished turns, oldest first
	Pending []Pending `json:"pending,omitempty"` // when Paused
	Failed  []Failure `json:"failed,omitempty"`  // since the last Send, Resume or Cancel
}

// A Failure is a turn that gave no whole answer. The host's log has the cause.
type Failure struct {
	TurnID  string `json:"turn_id"`
	Code    string `json:"code"` // such as "unavailable" or "budget"
	Message string `json:"message"`
}

// A Kind says what happened, and which fields of the [Event] are set.
type Kind string

// These events are read from the session's log. Each has a Cursor, and reaches
// a follower once and in order, in any process.
const (
	KindMessage   Kind = "message"    // Message joined the transcript; an assistant's replaces the draft
	KindToolStart Kind = "tool_start" // the call CallID began
	KindPause     Kind = "pause"      // Pending wait for approval
	KindDecision  Kind = "decision"   // Decisions settled some of them
	KindEnd       Kind = "end"        // the turn is over: Reason is "answer", or why there is none
)

// These events tell of the present, and are not replayed.
const (
	KindText      Kind = "text"      // Text is the next piece of the draft: the reply being written
	KindReasoning Kind = "reasoning" // Text is the next piece of the draft's thinking
	KindReset     Kind = "reset"     // drop the draft
	KindStatus    Kind = "status"    // Status, once the follower has caught up and whenever it changes
	KindRestart   Kind = "restart"   // the session was deleted: drop everything, its new events follow
)

// An Event is one moment of a session. Ignore kinds you do not know.
type Event struct {
	Kind      Kind                 `json:"kind"`
	Cursor    string               `json:"cursor,omitempty"` // opaque
	TurnID    string               `json:"turn_id,omitempty"`
	Text      string               `json:"text,omitempty"`
	Message   *Message             `json:"message,omitempty"`
	CallID    string               `json:"call_id,omitempty"`
	Pending   []Pending            `json:"pending,omitempty"`
	Decisions []nanoagent.Decision `json:"decisions,omitempty"`
	Reason    string               `json:"reason,omitempty"`
	Status    *Status              `json:"status,omitempty"`
}

// A Message is what a client sees of a [nanoagent.Message].
type Message struct {
	Role      nanoagent.Role `json:"role"`
	Text      string         `json:"text"` // empty for a failed call, whose error may name the host's internals
	Reasoning string         `json:"reasoning,omitempty"`
	Files     []string       `json:"files,omitempty"` // their media types
	Calls     []Call         `json:"calls,omitempty"`
	CallID    string         `json:"call_id,omitempty"`
	IsError   bool           `json:"is_error,omitzero"`
	Final     bool           `json:"final,omitzero"` // this tool result is the turn's answer
}

// A Call is a model's request to run a tool.
type Call struct {
	ID   string          `json:"id"`
	Name string          `json:"name"`
	Args json.RawMessage `json:"args"`
}

// A Pending is a call that waits for the decision with this ID.
type Pending struct {
	ID   string `json:"id"`
	Call Call   `json:"call"`
}
