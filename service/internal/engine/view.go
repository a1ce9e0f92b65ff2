package engine

import (
	"errors"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/service/turns"
)

// ErrTimeout ends a turn that has run for too long.
var ErrTimeout = errors.New("the turn took too long")

// failures are all that a client learns of an error. Faults of the host's
// account or configuration are "internal", like any that is not listed.
var failures = []struct {
	code string
	err  error
}{
	{"timeout", ErrTimeout},
	{"truncated", nanoagent.ErrTruncated},
	{"refused", nanoagent.ErrRefused},
	{"iterations", nanoagent.ErrIterationLimit},
	{"no_progress", nanoagent.ErrNoProgress},
	{"budget", nanoagent.ErrBudget},
	{"stopped", nanoagent.ErrStopped},
	{"unknown_decision", nanoagent.ErrUnknownDecision},
	{"no_turn", nanoagent.ErrNoTurn},
	{"needs_approval", nanoagent.ErrNeedsApproval},
	{"empty_reply", nanoagent.ErrEmptyReply},
	{"context_length_exceeded", nanoagent.ErrContextFull},
	{"rate_limit_exceeded", nanoagent.ErrRateLimit},
	{"rejected", nanoagent.ErrBadRequest},
	{"unavailable", nanoagent.ErrUnavailable},
}

// Code classifies err for a client.
func Code(err error) string {
	for _, f := range failures {
		if errors.Is(err, f.err) {
			return f.code
		}
	}
	if nanoagent.Retryable(err) && !errors.Is(err, ErrSetup) {
		return "unavailable"
	}
	return "internal"
}

// Explain words a [Code].
func Explain(code string) string {
	for _, f := range failures {
		if f.code == code {
			return f.err.Error()
		}
	}
	return "an internal error occurred; the server's log has the cause"
}

// Failure describes a turn that failed with code.
func Failure(turnID, code string) turns.Failure {
	return turns.Failure{TurnID: turnID, Code: code, Message: Explain(code)}
}

// viewRecord returns the events of rec. Cursors count them, so their order is a stored format.
func viewRecord(rec *nanoagent.Record) (events []turns.Event) {
	for _, m := range rec.Messages {
		events = append(events, turns.Event{Kind: turns.KindMessage, Message: viewMessage(m)})
	}
	switch {
	case rec.Started != "":
		events = append(events, turns.Event{Kind: turns.KindToolStart, CallID: rec.Started})
	case len(rec.Pending) > 0:
		events = append(events, turns.Event{Kind: turns.KindPause, Pending: viewPending(rec.Pending)})
	case len(rec.Decisions) > 0:
		events = append(events, turns.Event{Kind: turns.KindDecision, Decisions: rec.Decisions})
	}
	if rec.End != "" {
		events = append(events, turns.Event{Kind: turns.KindEnd, Reason: rec.End})
	}
	return events
}

func viewMessage(m nanoagent.Message) *turns.Message {
	v := &turns.Message{Role: m.Role, Reasoning: m.Reasoning(), CallID: m.CallID, IsError: m.IsError, Final: m.Final}
	if !m.IsError {
		v.Text = m.Text()
	}
	for _, p := range m.Parts {
		if p.Kind == nanoagent.PartFile {
			v.Files = append(v.Files, p.MediaType)
		}
	}
	for _, call := range m.ToolCalls() {
		v.Calls = append(v.Calls, viewCall(call))
	}
	return v
}

func viewCall(c nanoagent.ToolCall) turns.Call {
	return turns.Call{ID: c.ID, Name: c.Name, Args: c.Args}
}

func viewPending(pending []nanoagent.Pending) []turns.Pending {
	list := make([]turns.Pending, len(pending))
	for i, p := range pending {
		list[i] = turns.Pending{ID: p.ID, Call: viewCall(p.Call)}
	}
	return list
}
