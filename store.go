package nanoagent

import (
	"context"
	"errors"
	"iter"
	"time"
)

// A SessionStore keeps one append-only log of records per [Key]. It is safe for
// concurrent use, and any two strings make a key: distinct keys share nothing.
// A session with no records reads as empty. What a store returns is the caller's
// to change. Package store/storetest checks this contract.
type SessionStore interface {
	// Hold waits until nobody else holds key, in any process, or until ctx ends.
	// It never waits for another key, and a holder that dies does not hold for ever.
	Hold(ctx context.Context, key Key) (Lease, error)

	// Tail returns the records from the last of kind [RecordCheckpoint] on, or
	// all of them if there is none. Its cost should not grow with what came before.
	// Like Records, it does not wait for a holder.
	Tail(ctx context.Context, key Key) ([]Record, error)

	// Records yields, in order, the records whose Seq is above after. An error ends it.
	Records(ctx context.Context, key Key, after int64) iter.Seq2[Record, error]

	// List returns the owner's sessions that have records, sorted by id.
	List(ctx context.Context, owner string) ([]SessionInfo, error)

	// Owners returns, sorted, the owners that have such sessions.
	Owners(ctx context.Context) ([]string, error)

	// Delete waits as Hold does, then removes the session, if there is one.
	Delete(ctx context.Context, key Key) error
}

// A Lease is the right to append to one session. One goroutine uses it at a time.
type Lease interface {
	// Context is derived from the one given to Hold. It also ends on Release, and
	// with the cause [ErrConflict] if the lease is lost.
	Context() context.Context

	// Append adds records, whose Seq must go on from the log's last (the first is 1),
	// and returns once they would survive a power cut. If the numbers are wrong, or
	// the lease is lost or released, it adds nothing and returns [ErrConflict]. After
	// any other error the log holds the first few of them, or none. It still works
	// after the context given to Hold has ended, and keeps no reference to records.
	Append(ctx context.Context, records ...Record) error

	// Release lets the next holder in. A second call does nothing.
	Release() error
}

// SessionInfo describes a stored session.
type SessionInfo struct {
	Key     Key       `json:"key"`
	Updated time.Time `json:"updated"` // when a record was last appended
}

// DeleteSessions erases all of an owner's sessions. [Memory] is erased apart from them.
func DeleteSessions(ctx context.Context, store SessionStore, owner string) error {
	sessions, err := store.List(ctx, owner)
	for _, s := range sessions {
		err = errors.Join(err, store.Delete(ctx, s.Key))
	}
	return err
}

// RecordVersion is the [Record.V] that this release writes, and the newest it reads.
const RecordVersion = 1

// A RecordKind says what a [Record] notes.
type RecordKind string

// The kinds of record.
const (
	RecordTurn       RecordKind = "turn"       // a turn begins with Messages; Nonce, Facts, Memory
	RecordMessage    RecordKind = "message"    // Messages join the conversation
	RecordStart      RecordKind = "start"      // the tool of CallID is about to run
	RecordPause      RecordKind = "pause"      // Pending wait for approval
	RecordDecision   RecordKind = "decision"   // Decisions settle some of them
	RecordCheckpoint RecordKind = "checkpoint" // Checkpoint replaces the model's context
	RecordPostpone   RecordKind = "postpone"   // a consolidation failed
	RecordStatus     RecordKind = "status"     // only Usage or End
)

// A Record is one entry in a session's log. Every prefix of a log is a valid
// log. A store needs only Seq and Kind, and keeps the whole as encoding/json would.
type Record struct {
	V    int        `json:"v"`
	Seq  int64      `json:"seq"`
	Time time.Time  `json:"time"`
	Kind RecordKind `json:"kind"`

	Messages []Message `json:"messages,omitempty"` // the transcript is these, from every record

	Nonce      string      `json:"nonce,omitempty"`  // makes the turn's idempotency keys unique
	Facts      string      `json:"facts,omitempty"`  // shown to the model after the user's text
	Memory     *string     `json:"memory,omitempty"` // the memory, if Facts tells of a change to it
	CallID     string      `json:"call_id,omitempty"`
	Pending    []Pending   `json:"pending,omitempty"`
	Decisions  []Decision  `json:"decisions,omitempty"`
	Checkpoint *Checkpoint `json:"checkpoint,omitempty"`

	// Any kind of record may carry these.
	Usage Usage  `json:"usage,omitzero"` // since the last record
	End   string `json:"end,omitempty"`  // the turn is over: "answer", or why there is none
}

// A Checkpoint is all that a session needs of the records before it.
// The zero value starts the conversation afresh.
type Checkpoint struct {
	Memory  string    `json:"memory,omitempty"`  // as shown to the model
	Summary string    `json:"summary,omitempty"` // of the messages left behind
	Context []Message `json:"context,omitempty"` // the messages still sent

	// The turn under way, if any.
	TurnSeq   int64  `json:"turn_seq,omitempty"`
	TurnID    string `json:"turn_id,omitempty"`
	TurnStart int    `json:"turn_start,omitempty"` // an index into Context
	Nonce     string `json:"nonce,omitempty"`
	Steps     int    `json:"steps,omitempty"`
	Usage     Usage  `json:"usage,omitzero"`

	// RecentTurns is the first 8 bytes of the SHA-256 of each recent turn id.
	RecentTurns []byte `json:"recent_turns,omitempty"`
}
