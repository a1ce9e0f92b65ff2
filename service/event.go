package service

import "github.com/nanoagent/nanoagent"

// An EventKind says what happened, and which fields of the [Event] are set.
type EventKind string

// These events are read from the session's log. Each has a Cursor, and reaches
// a follower once and in order, in any process.
const (
	EventMessage   EventKind = "message"    // Message joined the transcript; an assistant's replaces the draft
	EventToolStart EventKind = "tool_start" // the call CallID began
	EventPause     EventKind = "pause"      // Pending wait for approval
	EventDecision  EventKind = "decision"   // Decisions settled some of them
	EventEnd       EventKind = "end"        // the turn is over: Reason is "answer", or why there is none
)

// These events tell of the present, and are not replayed.
const (
	EventText      EventKind = "text"      // Text is the next piece of the draft: the reply being written
	EventReasoning EventKind = "reasoning" // Text is the next piece of the draft's thinking
	EventReset     EventKind = "reset"     // drop the draft
	EventStatus    EventKind = "status"    // Status, once the follower has caught up and whenever it changes
	EventRestart   EventKind = "restart"   // the session was deleted: drop everything, its new events follow
)

// An Event is one moment of a session. Ignore kinds you do not know.
type Event struct {
	Kind      EventKind            `json:"kind"`
	Cursor    string               `json:"cursor,omitempty"` // opaque
	TurnID    string               `json:"turn_id,omitempty"`
	Text      string               `json:"text,omitempty"`
	Message   *Message             `json:"message,omitempty"`
	CallID    string               `json:"call_id,omitempty"`
	Pending   []nanoagent.Pending  `json:"pending,omitempty"`
	Decisions []nanoagent.Decision `json:"decisions,omitempty"`
	Reason    string               `json:"reason,omitempty"`
	Status    *Status              `json:"status,omitempty"`
}

// A Message is what a client sees of a [nanoagent.Message].
type Message struct {
	Role      nanoagent.Role       `json:"role"`
	Text      string               `json:"text"` // empty for a failed call, whose error may name the host's internals
	Reasoning string               `json:"reasoning,omitempty"`
	Files     []string             `json:"files,omitempty"` // their media types
	Calls     []nanoagent.ToolCall `json:"calls,omitempty"`
	CallID    string               `json:"call_id,omitempty"`
	IsError   bool                 `json:"is_error,omitzero"`
	Final     bool                 `json:"final,omitzero"` // this tool result is the turn's answer
}
