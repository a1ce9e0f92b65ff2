package nanoagent

import "time"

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
	Tokens     int         `json:"tokens,omitempty"` // the size of the context with this reply, as the vendor counted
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
	Room    int       `json:"room,omitempty"`    // bytes for Memory, and for Summary, if the window proved too small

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
