package engine

import (
	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/service"
	"github.com/nanoagent/nanoagent/service/internal/errcode"
)

// Failure describes a turn that failed with code.
func Failure(turnID, code string) service.Failure {
	return service.Failure{TurnID: turnID, Code: code, Message: errcode.Explain(code)}
}

// viewRecord returns the events of rec. Cursors count them, so their order is a stored format.
func viewRecord(rec *nanoagent.Record) (events []service.Event) {
	for _, m := range rec.Messages {
		events = append(events, service.Event{Kind: service.EventMessage, Message: viewMessage(m)})
	}
	switch {
	case rec.Started != "":
		events = append(events, service.Event{Kind: service.EventToolStart, CallID: rec.Started})
	case len(rec.Pending) > 0:
		events = append(events, service.Event{Kind: service.EventPause, Pending: viewPending(rec.Pending)})
	case len(rec.Decisions) > 0:
		events = append(events, service.Event{Kind: service.EventDecision, Decisions: rec.Decisions})
	}
	if rec.End != "" {
		events = append(events, service.Event{Kind: service.EventEnd, Reason: rec.End})
	}
	return events
}

func viewMessage(m nanoagent.Message) *service.Message {
	v := &service.Message{Role: m.Role, Reasoning: m.Reasoning(), CallID: m.CallID, IsError: m.IsError, Final: m.Final}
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

// viewCall leaves out what the loop noted of a broken call.
func viewCall(c nanoagent.ToolCall) nanoagent.ToolCall {
	return nanoagent.ToolCall{ID: c.ID, Name: c.Name, Args: c.Args}
}

func viewPending(pending []nanoagent.Pending) []nanoagent.Pending {
	list := make([]nanoagent.Pending, len(pending))
	for i, p := range pending {
		list[i] = nanoagent.Pending{ID: p.ID, Call: viewCall(p.Call)}
	}
	return list
}
