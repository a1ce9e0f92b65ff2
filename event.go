package nanoagent

import (
	"context"
	"encoding/json"
	"iter"
	"time"
)

// An EventKind says what happened, and which fields of the [Event] are set.
type EventKind string

// The kinds of event. Ignore those you do not know.
const (
	EventStep         EventKind = "step"          // a model call begins; Text names the handoff that leads to the agent, if any
	EventText         EventKind = "text"          // Text is the next piece of the reply
	EventReasoning    EventKind = "reasoning"     // Text is the next piece of the model's thinking
	EventReset        EventKind = "reset"         // drop all that this model call has shown
	EventRetry        EventKind = "retry"         // the call failed with Err, and is sent again after Wait
	EventPartial      EventKind = "partial"       // Value is a typed answer so far, as a JSON object
	EventToolInput    EventKind = "tool_input"    // Text is the next piece of the arguments of Call, as a preview
	EventToolStart    EventKind = "tool_start"    // Call begins; Text is a one-line hint such as read_file("README.md")
	EventToolProgress EventKind = "tool_progress" // Text is what the tool of Call gave to [Progress]
	EventToolEnd      EventKind = "tool_end"      // Call ended with the result Message, and Err if it failed; a call that waits ends later
	EventSubagent     EventKind = "subagent"      // Sub happened in the subagent that Call runs; Text is its name
	EventConsolidate  EventKind = "consolidate"   // the session is being summarised, after the answer if Answered is set
	EventResult       EventKind = "result"        // the run ended with Result
)

// An Event is one moment of a run. What it points to must not be changed.
type Event struct {
	Kind    EventKind       `json:"kind"`
	Text    string          `json:"text,omitempty"`
	Call    *ToolCall       `json:"call,omitempty"`
	Message *Message        `json:"message,omitempty"`
	Value   json.RawMessage `json:"value,omitempty"`
	Sub     *Event          `json:"sub,omitempty"`
	Wait    time.Duration   `json:"wait,omitempty"`
	Err     error           `json:"-"`
	Result  *Result         `json:"result,omitempty"` // on the last event, which also carries the error

	// Answered is the turn's result, when only a consolidation is left. Deliver it now, and read on.
	Answered *Result `json:"answered,omitempty"`
}

// stream runs body on the ranging goroutine, which is the only one to call emit.
func stream(ctx context.Context, body func(context.Context, func(Event)) (*Result, error)) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		wanted := true
		res, err := body(ctx, func(e Event) {
			if wanted && !yield(e, nil) {
				wanted = false
				cancel()
			}
		})
		if wanted {
			yield(Event{Kind: EventResult, Result: res}, err)
		}
	}
}
