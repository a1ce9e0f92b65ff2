package service

import (
	"context"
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

	// Send queues a [nanoagent.Session.Run] and returns the turn's id: the first
	// message's [nanoagent.Message.ID], or a new one if that is empty.
	Send(ctx context.Context, key nanoagent.Key, msgs []nanoagent.Message) (turnID string, err error)

	// Resume queues a [nanoagent.Session.Resume] of the open turn.
	// It fails with [nanoagent.ErrUnknownDecision] or [nanoagent.ErrNoTurn].
	Resume(ctx context.Context, key nanoagent.Key, decisions ...nanoagent.Decision) error

	// Cancel drops the queued turns, cancels the one that runs, and has it closed
	// by [nanoagent.Session.Stop].
	Cancel(ctx context.Context, key nanoagent.Key) error

	// Delete drops the session's turns as Cancel does, and erases it, even if it is
	// damaged. The store's own Delete would leave a queued turn to begin it anew.
	Delete(ctx context.Context, key nanoagent.Key) error

	// Erase is Delete for each of an owner's sessions, stored or only queued, and
	// then [nanoagent.Agent.Erase]. Stop taking the owner's requests first.
	Erase(ctx context.Context, owner string) error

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
	Failed  []Failure           `json:"failed,omitempty"`  // since the last Send, Resume or Cancel
}

// A Failure is a turn that gave no whole answer. The host's log has the cause.
type Failure struct {
	TurnID  string `json:"turn_id"`
	Code    string `json:"code"` // such as "unavailable" or "budget"
	Message string `json:"message"`
}
