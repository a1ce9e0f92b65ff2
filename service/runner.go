package service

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
// Once a method has returned nil, its request survives a crash. A runner with no durable
// queue has to wait for the session's running turn first, so that turn's own tools must not wait for it.
//
// A turn is over at its answer. If the session is then consolidated, that goes on in the background:
// nothing waits for it, and Delete, Erase, Reset, Rewind and a shutdown stop it.
//
// A runner also resumes a session when a wait times out or a background result is ready.
// If a turn is cancelled and a tool ignores its context, the runner waits for a grace of 10 seconds.
// It then frees the session without it, and records that the call's outcome is unknown.
type Runner interface {
	// Agent returns the agent that serves owner.
	Agent(ctx context.Context, owner string) (*nanoagent.Agent, error)

	// Send queues a [nanoagent.Session.Run] and returns the turn's id: the first
	// message's [nanoagent.Message.ID], or a new one if that is empty.
	Send(ctx context.Context, key nanoagent.Key, msgs []nanoagent.Message) (turnID string, err error)

	// SendTyped is Send for a turn whose answer must meet a JSON Schema, as with
	// [nanoagent.Session.WithAnswerSchema]. Followers get [EventPartial] as the answer arrives.
	SendTyped(ctx context.Context, key nanoagent.Key, msgs []nanoagent.Message, answerSchema json.RawMessage) (turnID string, err error)

	// Steer is Send for messages that may join the running turn at its next step, by the rules
	// of [nanoagent.Session.Steer]. They pass no queued turn. If they join none, id names their own.
	// Guards see the messages that join, but Turn middleware cannot block or change them.
	Steer(ctx context.Context, key nanoagent.Key, msgs []nanoagent.Message) (id string, err error)

	// Resume queues a [nanoagent.Session.Resume], with decisions on waits of any kind or on the ids
	// in [nanoagent.Status.Expected], and sets their Time. It checks them first, and then fails with
	// [nanoagent.ErrUnknownDecision], [nanoagent.ErrInvalidDecision] or [nanoagent.ErrNoTurn] and changes
	// nothing. To check an edit it runs the Turn middleware and the tool's Check, in this process.
	Resume(ctx context.Context, key nanoagent.Key, decisions ...nanoagent.Decision) error

	// Cancel drops the queued turns, cancels the one that runs, and has it closed by
	// [nanoagent.Session.Stop]. Background waits go on, and a queued result for one is kept.
	Cancel(ctx context.Context, key nanoagent.Key) error

	// Rewind is Cancel and then [nanoagent.Session.Rewind]. An unknown turn is
	// [nanoagent.ErrNoTurn], and cancels nothing. A Send after it may use a freed id.
	Rewind(ctx context.Context, key nanoagent.Key, turnID string) error

	// Reset is Cancel and then [nanoagent.Session.Reset].
	Reset(ctx context.Context, key nanoagent.Key) error

	// Fork is [nanoagent.Session.Fork], and returns once the copy is made. It first waits for the
	// queued requests that could change the copy. An unknown turn is [nanoagent.ErrNoTurn],
	// and a target that is in use or is another owner's is [ErrInvalid].
	Fork(ctx context.Context, key, to nanoagent.Key, turnID string) error

	// SetMeta queues a [nanoagent.Session.SetMeta]. Only Delete and Erase drop it.
	SetMeta(ctx context.Context, key nanoagent.Key, changes map[string]string) error

	// Delete drops the session's turns as Cancel does, and erases it, even if it is
	// damaged. The store's own Delete would leave a queued turn to begin it anew.
	Delete(ctx context.Context, key nanoagent.Key) error

	// Erase runs the hooks of OnErase, is Delete for each of an owner's sessions, stored or only
	// queued, and then is [nanoagent.Agent.Erase]. Stop taking the owner's requests first.
	Erase(ctx context.Context, owner string) error

	// OnErase has every Erase, on any replica, call hook here and wait for it, until remove is called.
	// It is for work that the runner does not know of, and that could write an owner's data again.
	OnErase(hook EraseHook) (remove func())

	// Status reports where the session stands.
	Status(ctx context.Context, key nanoagent.Key) (Status, error)

	// Follow yields the events after the one whose Cursor is after ("" for all),
	// and then new ones as they happen. It ends only with an error, such as ctx's.
	// No turn ever waits for a follower.
	Follow(ctx context.Context, key nanoagent.Key, after string) iter.Seq2[Event, error]
}

// An EraseHook ends the work of the owner for whom erased is true, and returns once it has ended or ctx has.
// It is not given the name, since replicas tell each other only a hash. It may be called more than once.
type EraseHook func(ctx context.Context, erased func(owner string) bool) error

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
	StateIdle        State = "idle"
	StateRunning     State = "running"     // or queued, or about to be tried again
	StatePaused      State = "paused"      // it waits for decisions
	StateInterrupted State = "interrupted" // a turn is open and nobody runs it: resume it, or send another
)

// A Status is a [nanoagent.Status] joined with what the queue knows.
type Status struct {
	State   State               `json:"state"`
	Turns   []string            `json:"turns,omitempty"`   // the ids of the unfinished turns, oldest first
	Pending []nanoagent.Pending `json:"pending,omitempty"` // with StatePaused
	Failed  []Failure           `json:"failed,omitempty"`  // since the last request to run or stop a turn

	// These are as in [nanoagent.Status], in any State.
	Background []nanoagent.Pending `json:"background,omitempty"`
	Agent      string              `json:"agent,omitempty"`
	Meta       map[string]string   `json:"meta,omitempty"`
}

// A Failure is a turn that gave no whole answer. The host's log has the cause.
type Failure struct {
	TurnID  string `json:"turn_id"`
	Code    string `json:"code"` // such as "unavailable" or "budget"
	Message string `json:"message"`
}
