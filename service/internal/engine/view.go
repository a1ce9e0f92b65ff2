package engine

import (
	"cmp"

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
	if rec.Rewind != "" {
		events = append(events, service.Event{Kind: service.EventRewind, MessageID: rec.Rewind})
	}
	for _, m := range rec.Transcript() {
		v := viewMessage(m)
		v.Joined = rec.Steer
		events = append(events, service.Event{Kind: service.EventMessage, Message: v})
	}
	innermost := rec // of a subagent's records, only its waits concern the session
	for innermost.Sub != nil {
		innermost = innermost.Sub
	}
	switch {
	case rec.Started != "":
		events = append(events, service.Event{Kind: service.EventToolStart, CallID: rec.Started})
	case len(innermost.Pending) > 0:
		events = append(events, service.Event{Kind: service.EventPause, Pending: viewPending(innermost.Pending)})
	case len(innermost.Decisions) > 0:
		events = append(events, service.Event{Kind: service.EventDecision, Decisions: viewDecisions(innermost.Decisions)})
	}
	var background []nanoagent.Pending
	for _, w := range rec.Background {
		if !w.Unlisted {
			background = append(background, w.Pending)
		}
	}
	if len(background) > 0 {
		events = append(events, service.Event{Kind: service.EventBackground, Pending: viewPending(background)})
	}
	if rec.End != "" {
		events = append(events, service.Event{Kind: service.EventEnd, Reason: rec.End})
	}
	return events
}

func viewMessage(m nanoagent.Message) *service.Message {
	v := &service.Message{ID: m.ID, Time: m.Time, Meta: m.Meta, Role: m.Role, Reasoning: m.Reasoning(), CallID: m.CallID,
		IsError: m.IsError, Final: m.Final, Stopped: m.Stopped, Background: m.Role == nanoagent.RoleUser && m.CallID != ""}
	if !m.IsError {
		v.Text, v.Preview = m.Preview, m.Preview != ""
		if !v.Preview {
			v.Text = m.Text()
		}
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

func viewPending(pending []nanoagent.Pending) (list []nanoagent.Pending) {
	for _, p := range pending {
		p.Call, p.Kind = viewCall(p.Call), cmp.Or(p.Kind, nanoagent.PendingApproval) // version 1 has no other kind
		list = append(list, p)
	}
	return list
}

// viewDecisions leaves out what a result says, since tool middleware has yet to see it.
func viewDecisions(decisions []nanoagent.Decision) (list []nanoagent.Decision) {
	for _, d := range decisions {
		if d.Result != nil {
			d.Result = &nanoagent.Output{Parts: []nanoagent.Part{}}
		}
		if d.Error != "" {
			d.Error = "the call failed"
		}
		list = append(list, d)
	}
	return list
}
