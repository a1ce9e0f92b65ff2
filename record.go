package nanoagent

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"
)

const recordVersion = 2

// A Record is one entry in a session's log. The fields that are set say what
// happened, and every prefix of a log is a valid log. A store looks only at Seq
// and at whether Checkpoint is nil, and keeps the whole as encoding/json would.
type Record struct {
	V    int       `json:"v"` // the format's version, now 2
	Seq  int64     `json:"seq"`
	Time time.Time `json:"time,omitzero"`

	// Messages join the transcript. [Session.Messages] puts it together from every record.
	Messages []Message `json:"messages,omitempty"`

	// Begin starts a turn, with Messages as its input. The next four go with it.
	Begin        bool            `json:"begin,omitempty"`
	Nonce        string          `json:"nonce,omitempty"`         // makes the turn's idempotency keys unique
	Briefing     string          `json:"briefing,omitempty"`      // shown to the model after the user's text
	Memory       *string         `json:"memory,omitempty"`        // the memory, if Briefing tells of a change to it
	AnswerSchema json.RawMessage `json:"answer_schema,omitempty"` // that the turn's answer must meet

	Steer bool `json:"steer,omitempty"` // Messages were sent during the turn, and join it

	// These go with a model's reply.
	Tokens       int      `json:"tokens,omitempty"`       // the size of the context, as the vendor counted
	Instructions *string  `json:"instructions,omitempty"` // the agent's, if they or the offered tools have changed
	Offered      []string `json:"offered,omitempty"`      // with Instructions: the names of the tools
	Prepared     bool     `json:"prepared,omitempty"`     // its calls are to tools that only [Agent.Prepare] has
	Retries      int      `json:"retries,omitempty"`
	Millis       int64    `json:"millis,omitempty"` // that the step took, with its retries

	// These follow a reply's calls.
	Started    string           `json:"started,omitempty"`    // the call with this id is about to run
	NoEffects  bool             `json:"no_effects,omitempty"` // with Started: the call itself changes nothing outside
	Expects    string           `json:"expects,omitempty"`    // the call with this id has handed out its [PendingID]
	Pending    []Pending        `json:"pending,omitempty"`    // these calls wait, and hold up the turn
	Background []BackgroundWait `json:"background,omitempty"` // these wait while the session goes on
	Decisions  []Decision       `json:"decisions,omitempty"`  // these settle waits of any kind
	Told       []string         `json:"told,omitempty"`       // with Begin: Messages hold the results of these background waits
	Handoff    *[]string        `json:"handoff,omitempty"`    // the names of the handoffs that lead to the agent that now answers

	// Sub is a record of the subagent that the call with the id In runs. It has a Seq of its own.
	In  string  `json:"in,omitempty"`
	Sub *Record `json:"sub,omitempty"`

	Checkpoint *Checkpoint       `json:"checkpoint,omitempty"` // replaces what the model sees
	Rewind     string            `json:"rewind,omitempty"`     // with Checkpoint: the transcript ends before the last message with this id
	Meta       map[string]string `json:"meta,omitempty"`       // merged into the session's; an empty value removes its key
	Postponed  bool              `json:"postponed,omitempty"`  // a consolidation failed
	Failed     string            `json:"failed,omitempty"`     // a model call failed in a way that the prompt can cause: "error" or "empty"
	Draft      string            `json:"draft,omitempty"`      // what was shown of a reply that was cancelled

	Usage Usage  `json:"usage,omitzero"` // since the last record
	End   string `json:"end,omitempty"`  // the turn is over: [EndAnswer], or why there is none
}

// Validate refuses a record that is damaged, or newer than this release can read.
func (r *Record) Validate() error {
	if r.V > recordVersion {
		return fmt.Errorf("record %d has format version %d, and this release reads up to %d: upgrade nanoagent", r.Seq, r.V, recordVersion)
	}
	for inner := r; inner != nil; inner = inner.Sub {
		if c := inner.Checkpoint; c != nil && (c.TurnStart < 0 || c.TurnInput < 0 || c.TurnStart+c.TurnInput > len(c.Context)) {
			return fmt.Errorf("record %d is a damaged checkpoint", r.Seq)
		}
	}
	return nil
}

// Transcript returns the record's Messages, each with an ID and a Time. A message
// that came without them gets those of its place in the log.
func (r *Record) Transcript() []Message {
	msgs := slices.Clone(r.Messages)
	for i := range msgs {
		if msgs[i].ID == "" {
			// The time tells a session from an earlier one that had the same key.
			msgs[i].ID = "msg_" + strconv.FormatInt(r.Time.UnixMicro(), 36) + "_" + strconv.FormatInt(r.Seq, 10) + "_" + strconv.Itoa(i)
		}
		if msgs[i].Time.IsZero() {
			msgs[i].Time = r.Time
		}
	}
	return msgs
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

	Meta       map[string]string `json:"meta,omitempty"`
	Handoff    []string          `json:"handoff,omitempty"`
	Background []BackgroundWait  `json:"background,omitempty"`
	Effects    []string          `json:"effects,omitempty"` // calls that ran in rewound turns, of which the next turn tells the model
	Setup      uint32            `json:"setup,omitempty"`   // a checksum of the last Instructions and Offered

	// Rewound lists in order what rewinds have taken out of the transcript, so that
	// whoever reads the log in pages can skip it without reading ahead.
	Rewound []RewoundSpan `json:"rewound,omitempty"`

	// The last turn, if it is under way or may be replayed.
	End          string            `json:"end,omitempty"` // empty while it is open
	TurnSeq      int64             `json:"turn_seq,omitempty"`
	TurnID       string            `json:"turn_id,omitempty"`
	TurnMeta     map[string]string `json:"turn_meta,omitempty"`
	TurnStart    int               `json:"turn_start,omitempty"` // an index into Context
	TurnInput    int               `json:"turn_input,omitempty"` // how many messages from there on began the turn
	Nonce        string            `json:"nonce,omitempty"`
	AnswerSchema json.RawMessage   `json:"answer_schema,omitempty"`
	Steps        int               `json:"steps,omitempty"`
	Corrections  int               `json:"corrections,omitempty"`
	Usage        Usage             `json:"usage,omitzero"`

	// The first 8 bytes of the SHA-256 of each of the last 1,000 ids of turns, and of calls.
	RecentTurns []byte `json:"recent_turns,omitempty"`
	RecentCalls []byte `json:"recent_calls,omitempty"`
}

// A RewoundSpan is a stretch of a log that [Session.Rewind] took back.
type RewoundSpan struct {
	Seq   int64 `json:"seq"`             // of the record in which it begins
	Index int   `json:"index,omitempty"` // of its first message in that record
	Until int64 `json:"until"`           // the Seq of the rewind's own record
}

// betweenTurns returns c without the turn under way.
func (c Checkpoint) betweenTurns() Checkpoint {
	c.TurnSeq, c.TurnID, c.TurnMeta, c.TurnStart, c.TurnInput = 0, "", nil, 0, 0
	c.Nonce, c.AnswerSchema, c.Steps, c.Corrections, c.Usage = "", nil, 0, 0, Usage{}
	c.End = ""
	return c
}

// A BackgroundWait is how the log keeps a wait that holds up no turn.
type BackgroundWait struct {
	Pending  Pending           `json:"pending"`
	Meta     map[string]string `json:"meta,omitempty"`     // of the turn that deferred
	Unlisted bool              `json:"unlisted,omitempty"` // the call was interrupted, so a result may never come
	Decision *Decision         `json:"decision,omitempty"` // once it has come, until the model is told
}

// Why a turn ended, in [Result.End] and [Record.End].
const (
	EndAnswer        = "answer"
	EndStopped       = "stopped"        // [ErrStopped]
	EndSuperseded    = "superseded"     // a new message came while it was paused or interrupted
	EndTruncated     = "truncated"      // [ErrTruncated]
	EndRefused       = "refused"        // [ErrRefused]
	EndIterations    = "iterations"     // [ErrIterationLimit]
	EndNoProgress    = "no_progress"    // [ErrNoProgress]
	EndBudget        = "budget"         // [ErrBudget]
	EndInvalidAnswer = "invalid_answer" // [ErrInvalidAnswer]
)

// endings are the errors that finish a turn. After any other it can be resumed.
var endings = []struct {
	reason string
	err    error
}{
	{EndStopped, ErrStopped},
	{EndTruncated, ErrTruncated},
	{EndRefused, ErrRefused},
	{EndIterations, ErrIterationLimit},
	{EndNoProgress, ErrNoProgress},
	{EndBudget, ErrBudget},
	{EndInvalidAnswer, ErrInvalidAnswer},
}

// endReason returns how err ends a turn, or "" if it leaves the turn open.
func endReason(err error) string {
	if err == nil {
		return EndAnswer
	}
	for _, e := range endings {
		if errors.Is(err, e.err) {
			return e.reason
		}
	}
	return ""
}

func endError(reason string) error {
	if reason == EndAnswer {
		return nil
	}
	for _, e := range endings {
		if e.reason == reason {
			return e.err
		}
	}
	return ErrStopped
}
