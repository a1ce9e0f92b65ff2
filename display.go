package nanoagent

import (
	"context"
	"strings"

	"github.com/nanoagent/nanoagent/internal/ids"
	"github.com/nanoagent/nanoagent/internal/jsonx"
	"github.com/nanoagent/nanoagent/internal/redact"
	"github.com/nanoagent/nanoagent/internal/text"
)

// A display turns the deltas of one attempt at a model call into events. A nil display shows nothing.
type display struct {
	run   *run
	think text.ThinkSplitter

	guardedText, guardedReasoning *redact.Stream // nil without a guard on output
	heldCalls                     bool           // a guard must see their arguments whole

	text, reasoning strings.Builder         // as shown
	calls           map[[2]string]*ToolCall // as shown, by the vendor's id and the name
	callIDs         *ids.Calls
	partial         jsonx.Prefix
}

func (d *display) shownText() string {
	if d == nil {
		return ""
	}
	return d.text.String()
}

// reset takes back what was shown.
func (d *display) reset() {
	if d == nil {
		return
	}
	if d.text.Len() > 0 || d.reasoning.Len() > 0 || len(d.calls) > 0 {
		d.run.emit(Event{Kind: EventReset})
	}
	*d = display{run: d.run}
}

func (d *display) delta(ctx context.Context, delta Delta) {
	if ctx.Err() != nil { // nobody sees it, so it must not count as shown
		return
	}
	answer, reasoning := "", delta.Reasoning
	if delta.Text != "" {
		var tagged string
		answer, tagged = d.think.Write(delta.Text)
		reasoning += tagged
	}
	if guards := d.run.speaker.guards; guards.coverOutput() {
		if d.guardedText == nil {
			d.guardedText, d.guardedReasoning = guards.stream(ctx, PartText), guards.stream(ctx, PartReasoning)
		}
		d.heldCalls = d.heldCalls || delta.Call != nil
		answer, reasoning, delta.Call = d.guardedText.Write(answer), d.guardedReasoning.Write(reasoning), nil
	}
	d.show(answer, reasoning)
	if delta.Call != nil {
		d.showInput(delta.Call, delta.Args)
	}
}

// finish shows what the deltas did not show of the whole reply. Some providers cannot stream at all.
func (d *display) finish(m *Message) {
	if d == nil {
		return
	}
	answer, reasoning, heldCalls := m.Text(), m.Reasoning(), d.heldCalls
	// Part of the text may have turned out to be reasoning, or a guard may have changed it.
	changed := !strings.HasPrefix(answer, d.text.String()) || d.guardedReasoning != nil && !strings.HasPrefix(reasoning, d.reasoning.String())
	if changed && (d.guardedText != nil || d.text.Len() > len(answer)) {
		d.reset()
	}
	if rest, ok := strings.CutPrefix(reasoning, d.reasoning.String()); ok && (d.text.Len() == 0 || d.guardedText != nil) {
		d.show("", rest)
	}
	if rest, ok := strings.CutPrefix(answer, d.text.String()); ok {
		d.show(rest, "")
	}
	for _, p := range m.Parts {
		if p.Call != nil && heldCalls {
			d.showInput(p.Call, string(p.Call.Args))
		}
	}
}

func (d *display) show(answer, reasoning string) {
	if reasoning != "" {
		d.reasoning.WriteString(reasoning)
		d.run.emit(Event{Kind: EventReasoning, Text: reasoning})
	}
	if answer == "" {
		return
	}
	d.text.WriteString(answer)
	if d.run.emit(Event{Kind: EventText, Text: answer}); d.run.answer == nil {
		return
	}
	if value := d.partial.Add(answer); value != nil {
		d.run.emit(Event{Kind: EventPartial, Value: value})
	}
}

// showInput shows arguments under the id that their call will have, which differs if the vendor reuses ids.
func (d *display) showInput(call *ToolCall, args string) {
	if d.calls == nil {
		d.calls, d.callIDs = map[[2]string]*ToolCall{}, d.run.state.callIDs.Clone()
	}
	key := [2]string{call.ID, call.Name}
	if d.calls[key] == nil {
		d.calls[key] = &ToolCall{ID: d.callIDs.Claim(call.ID), Name: call.Name}
	}
	d.run.emit(Event{Kind: EventToolInput, Call: d.calls[key], Text: args})
}
