package service

import (
	"encoding/json"
	"time"

	"github.com/nanoagent/nanoagent"
)

// An EventKind says what happened, and which fields of the [Event] are set.
type EventKind string

// These events are read from the session's log. Each has a Cursor, and reaches
// a follower once and in order, in any process.
const (
	EventMessage    EventKind = "message"    // Message joined the transcript; an assistant's replaces the draft
	EventToolStart  EventKind = "tool_start" // the call CallID began
	EventPause      EventKind = "pause"      // Pending hold up the turn; those of a subagent have a Path
	EventBackground EventKind = "background" // Pending wait while the session goes on
	EventDecision   EventKind = "decision"   // Decisions settled some waits
	EventRewind     EventKind = "rewind"     // drop the last message with the id MessageID, all after it, and their waits
	EventEnd        EventKind = "end"        // the turn is over: Reason is "answer", or why there is none
)

// These events tell of the present, and are not replayed.
const (
	EventText         EventKind = "text"          // Text is the next piece of the draft: the reply being written
	EventReasoning    EventKind = "reasoning"     // Text is the next piece of the draft's thinking
	EventPartial      EventKind = "partial"       // Value is the draft of a typed answer so far, as a JSON object
	EventToolInput    EventKind = "tool_input"    // Text is the next piece of the arguments of the draft's call CallID to Tool
	EventToolProgress EventKind = "tool_progress" // Text is the latest that the call CallID gave to [nanoagent.Progress]
	EventReset        EventKind = "reset"         // drop the draft
	EventStatus       EventKind = "status"        // Status, once the follower has caught up and whenever it changes
	EventRestart      EventKind = "restart"       // the session was deleted: drop everything, its new events follow
)

// An Event is one moment of a session. Ignore kinds you do not know.
type Event struct {
	Kind      EventKind           `json:"kind"`
	Cursor    string              `json:"cursor,omitempty"` // opaque
	TurnID    string              `json:"turn_id,omitempty"`
	Text      string              `json:"text,omitempty"`
	Message   *Message            `json:"message,omitempty"`
	CallID    string              `json:"call_id,omitempty"`
	Tool      string              `json:"tool,omitempty"`
	MessageID string              `json:"message_id,omitempty"`
	Value     json.RawMessage     `json:"value,omitempty"`
	Pending   []nanoagent.Pending `json:"pending,omitempty"`
	Reason    string              `json:"reason,omitempty"`
	Status    *Status             `json:"status,omitempty"`

	// Decisions that have Args replace the arguments of the call that waited under their ID.
	// A Result is empty and an Error says nothing more: the call's message follows, as tool middleware leaves it.
	Decisions []nanoagent.Decision `json:"decisions,omitempty"`
}

// A Message is what a client sees of a [nanoagent.Message].
type Message struct {
	ID        string               `json:"id,omitempty"`
	Time      time.Time            `json:"time,omitzero"`
	Meta      map[string]string    `json:"meta,omitempty"`
	Role      nanoagent.Role       `json:"role"`
	Text      string               `json:"text"` // empty for a failed call, whose error may name the host's internals
	Reasoning string               `json:"reasoning,omitempty"`
	Files     []string             `json:"files,omitempty"` // their media types
	Calls     []nanoagent.ToolCall `json:"calls,omitempty"`
	CallID    string               `json:"call_id,omitempty"`
	IsError   bool                 `json:"is_error,omitzero"`
	Final     bool                 `json:"final,omitzero"`   // this tool result is the turn's answer
	Stopped   bool                 `json:"stopped,omitzero"` // this reply was cancelled, and is as much as had been shown
	Joined    bool                 `json:"joined,omitzero"`  // the user sent it during the turn: see [Runner.Steer]

	// Preview says that Text is only what the model was shown of a long result. [nanoagent.Session.Messages] has the whole.
	Preview bool `json:"preview,omitzero"`

	// Background marks the result of the background call CallID. It has the user's role, but is not their words.
	Background bool `json:"background,omitzero"`
}
