package nanoagent

import (
	"errors"
	"fmt"
	"time"
)

const recordVersion = 1

// A Record is one entry in a session's log. The fields that are set say what
// happened, and every prefix of a log is a valid log. A store looks only at Seq
// and at whether Checkpoint is nil, and keeps the whole as encoding/json would.
type Record struct {
	V    int       `json:"v"` // the format's version, now 1
	Seq  int64     `json:"seq"`
	Time time.Time `json:"time"`

	Begin    bool      `json:"begin,omitempty"`    // a turn begins, with Messages as its input
	Messages []Message `json:"messages,omitempty"` // the transcript is these, from every record
	Nonce    string    `json:"nonce,omitempty"`    // with Begin: makes the turn's idempotency keys unique
	Briefing string    `json:"briefing,omitempty"` // with Begin: shown to the model after the user's text
	Memory   *string   `json:"memory,omitempty"`   // with Begin: the memory, if Briefing tells of a change to it
	Tokens   int       `json:"tokens,omitempty"`   // with a reply: the size of the context, as the vendor counted

	Started    string      `json:"started,omitempty"`    // the call with this id is about to run
	Pending    []Pending   `json:"pending,omitempty"`    // these wait for approval
	Decisions  []Decision  `json:"decisions,omitempty"`  // these settle some of them
	Checkpoint *Checkpoint `json:"checkpoint,omitempty"` // replaces what the model sees
	Postponed  bool        `json:"postponed,omitempty"`  // a consolidation failed
	Failed     string      `json:"failed,omitempty"`     // a model call failed in a way that the prompt can cause: "error" or "empty"

	Usage Usage  `json:"usage,omitzero"` // since the last record
	End   string `json:"end,omitempty"`  // the turn is over: "answer", or why there is none
}

// Validate refuses a record that is damaged, or newer than this release can read.
func (r *Record) Validate() error {
	if r.V > recordVersion {
		return fmt.Errorf("record %d has format version %d, and this release reads up to %d: upgrade nanoagent", r.Seq, r.V, recordVersion)
	}
	if c := r.Checkpoint; c != nil && (c.TurnStart < 0 || c.TurnStart > len(c.Context)) {
		return fmt.Errorf("record %d is a damaged checkpoint", r.Seq)
	}
	return nil
}

// A Checkpoint is all that a session needs of the records before it.
// The zero value starts the conversation afresh.
type Checkpoint struct {
	Memory  string    `json:"memory,omitempty"`  // as shown to the model
	Summary string    `json:"summary,omitempty"` // of the messages left behind
	Context []Message `json:"context,omitempty"` // the messages still sent
	Room    int       `json:"room,omitempty"`    // bytes for Memory, and for Summary, if the window proved too small

	// WithheldFacts has a short hash of each line of memory that the vendor refuses. The model is not shown them.
	WithheldFacts []byte `json:"withheld_facts,omitempty"`

	// The turn under way, if any.
	TurnSeq   int64  `json:"turn_seq,omitempty"`
	TurnID    string `json:"turn_id,omitempty"`
	TurnStart int    `json:"turn_start,omitempty"` // an index into Context
	Nonce     string `json:"nonce,omitempty"`
	Steps     int    `json:"steps,omitempty"`
	Usage     Usage  `json:"usage,omitzero"`

	// The first 8 bytes of the SHA-256 of each of the last 1,000 ids of turns, and of calls.
	RecentTurns []byte `json:"recent_turns,omitempty"`
	RecentCalls []byte `json:"recent_calls,omitempty"`
}

const (
	endAnswer     = "answer"
	endStopped    = "stopped"
	endRefused    = "refused"
	endSuperseded = "superseded" // by a new message
)

// endings are the errors that finish a turn. After any other it can be resumed.
var endings = []struct {
	code string
	err  error
}{
	{endStopped, ErrStopped},
	{"truncated", ErrTruncated},
	{endRefused, ErrRefused},
	{"iterations", ErrIterationLimit},
	{"no_progress", ErrNoProgress},
	{"budget", ErrBudget},
}

func endCode(err error) string {
	if err == nil {
		return endAnswer
	}
	for _, e := range endings {
		if errors.Is(err, e.err) {
			return e.code
		}
	}
	return ""
}

func endError(code string) error {
	if code == endAnswer {
		return nil
	}
	for _, e := range endings {
		if e.code == code {
			return e.err
		}
	}
	return ErrStopped
}
