package nanoagent

import (
	"cmp"
	"context"
	"encoding/json"
	"iter"
	"log/slog"
	"slices"
	"time"
)

// An Agent is configuration, safe for concurrent use and cheap to copy per tenant.
type Agent struct {
	Provider     LLMProvider // the only required field
	Instructions string
	Tools        *Registry
	Settings     Settings
	Limits       Limits

	// Store keeps sessions, and Memory what their owners should not have to
	// repeat. Only [Agent.Session] uses them.
	Store  SessionStore
	Memory Memory

	// Briefing returns what the model should know at the start of a session's turn.
	// It is stored with the user's message, so it may vary freely. Nil means the
	// local date and time.
	Briefing func(ctx context.Context) string

	// Prepare, if set, chooses the instructions, tools, model and settings before each model
	// call of a turn. An error ends the run, and a session's turn can then be resumed. If a reply
	// calls a tool that only Prepare gave and another run takes the turn up, it is asked about that step again.
	Prepare func(ctx context.Context, step *Step) error

	// Decide settles a wait at once: in [Agent.Run], which cannot pause, or in a session that should not.
	// The Decision's ID is ignored, and an error ends the run. In a session, returning [ErrPaused]
	// leaves that wait to a later [Session.Resume]. The context ends at the wait's Deadline.
	Decide func(ctx context.Context, p Pending) (Decision, error)

	// Approve is Decide for approvals alone, in [Agent.Run] and in subagents, where it is asked
	// instead. A session's own calls never go to it. With neither, such calls never run outside a session.
	Approve func(ctx context.Context, call ToolCall) (Decision, error)

	// Prices are used where the vendor reports no cost. The key is a
	// [Message.Model], such as "deepseek/deepseek-chat", or "" for any other.
	Prices map[string]Price

	// Budget, if set, is shared by every run of this agent and of its copies.
	// Limits bound each turn apart.
	Budget *Budget

	Guards     []Guard      // in the order in which they see a text
	Middleware []Middleware // the first is outermost
	Logger     *slog.Logger // gets each model call and tool call; nil logs nothing
}

// Limits bound a turn: one run, from the user's message to the answer.
type Limits struct {
	Iterations int // model calls per turn; 0 means 20

	// Tokens and Cost (in US dollars) are checked before each model call, so a
	// turn can pass them by one call. They include subagents and consolidation,
	// and are estimated where a vendor reports no usage. 0 means no limit.
	Tokens int
	Cost   float64

	// Repeats is how many steps in a row may repeat earlier calls and get the
	// same results. 0 means 4. Raise it for a tool that the model should poll.
	Repeats int

	// Retries is how often a failed model call is sent again. 0 means 3, and
	// negative none. The first wait is about RetryDelay (0 means 500 ms) and each
	// doubles it, unless the vendor names a wait of up to two minutes.
	Retries    int
	RetryDelay time.Duration

	ToolTimeout   time.Duration // 0 means 10 minutes, and negative none
	ParallelTools int           // read-only calls at once; 0 means 8

	// ResultBytes is how much of a result's text the model is shown; 0 means 64 KiB. A longer one loses its
	// middle, or becomes a preview if the model has a tool to read it (see package tools/results).
	// A session stores it whole either way, up to 32 MiB.
	ResultBytes int

	// A session is consolidated at MemoryWindow messages (0 means 50), or at four fifths of ContextTokens
	// (0 means 128,000). That comes after the answer, unless the turn needs the room. The model gets
	// ConsolidationTimeout for it (0 means 90 s); past that the session goes on without.
	MemoryWindow         int
	ContextTokens        int
	ConsolidationTimeout time.Duration

	MemoryBytes int // of an owner's memory in the prompt; 0 means 16 KiB, or a quarter of the context if less
}

const defaultToolTimeout = 10 * time.Minute

func (l Limits) withDefaults() Limits {
	l.Iterations = positiveOr(l.Iterations, 20)
	l.Repeats = positiveOr(l.Repeats, 4)
	l.Retries = cmp.Or(l.Retries, 3)
	l.RetryDelay = positiveOr(l.RetryDelay, 500*time.Millisecond)
	l.ToolTimeout = cmp.Or(l.ToolTimeout, defaultToolTimeout)
	l.ParallelTools = positiveOr(l.ParallelTools, 8)
	l.ResultBytes = positiveOr(l.ResultBytes, 64<<10)
	l.MemoryWindow = positiveOr(l.MemoryWindow, 50)
	l.ContextTokens = positiveOr(l.ContextTokens, 128_000)
	l.ConsolidationTimeout = positiveOr(l.ConsolidationTimeout, 90*time.Second)
	l.MemoryBytes = positiveOr(l.MemoryBytes, min(16<<10, l.ContextTokens*bytesPerToken/4))
	return l
}

func positiveOr[T int | time.Duration](v, fallback T) T {
	if v > 0 {
		return v
	}
	return fallback
}

// A Result is never nil, even beside an error.
type Result struct {
	Messages []Message `json:"messages"`          // what this run added, without its input
	Pending  []Pending `json:"pending,omitempty"` // set with [ErrPaused] and [ErrToolUnavailable]
	Usage    Usage     `json:"usage"`

	// End is why the turn ended, such as [EndAnswer]. It is empty if the turn can be resumed.
	End string `json:"end,omitempty"`

	// Answer is the object that a typed answer holds, repaired and checked.
	Answer json.RawMessage `json:"answer,omitempty"`

	// Joined has the ids of the messages that steered the turn. See [Session.Steer].
	Joined []string `json:"joined,omitempty"`

	// More means that a background result is ready. [Session.Resume] starts the turn that tells the model.
	More bool `json:"more,omitempty"`

	// Replayed means that the turn had already ended, and Messages are from the log.
	Replayed bool `json:"replayed,omitempty"`
}

// Text returns the answer. Beside an error it is a partial answer, or empty.
func (r *Result) Text() string {
	for i, m := range slices.Backward(r.Messages) {
		if m.Final || m.Role == RoleAssistant && i == len(r.Messages)-1 {
			return m.Text()
		}
		if m.Role != RoleTool {
			break
		}
	}
	return ""
}

// Run calls the model, and the tools that it asks for, until it answers.
//
// The host keeps the history: msgs is the whole conversation, and the next one
// is msgs, then the Result's Messages, then the user's reply. Run does not change
// msgs, and repairs what it sends if they were trimmed badly.
func (a *Agent) Run(ctx context.Context, msgs []Message) (*Result, error) {
	return a.run(ctx, msgs, nil)
}

// Stream is [Agent.Run] with events. The last is an [EventResult], and only it
// can come with an error. Breaking out of the range stops the run and waits for
// its tools. Each range starts a new run.
func (a *Agent) Stream(ctx context.Context, msgs []Message) iter.Seq2[Event, error] {
	return stream(ctx, func(ctx context.Context, emit func(Event)) (*Result, error) {
		return a.run(ctx, msgs, emit)
	})
}

func (a *Agent) run(ctx context.Context, msgs []Message, emit func(Event)) (*Result, error) {
	r := newRun(a, emit)
	return r.drive(ctx, msgs, r.runStateless)
}
