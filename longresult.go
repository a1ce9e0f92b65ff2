package nanoagent

import (
	"context"
	"fmt"
	"slices"

	"github.com/nanoagent/nanoagent/internal/readahead"
	"github.com/nanoagent/nanoagent/internal/text"
)

const (
	maxKeptResultBytes = 32 << 20

	previewBytes   = 2 << 10 // for a result that is too long to show
	referenceBytes = 256     // for one that the model has already seen

	editedNote = "(The approver changed the arguments. The call above shows them as it ran.)"
)

// A previewFunc is a [ToolSpec.Preview].
type previewFunc = func(callID, text string, limit int) string

// fitResult bounds what the model is shown of a result. The whole is kept if it is stored, or if the model can read it.
func (r *run) fitResult(m Message, offered *Registry, edited bool) Message {
	if m.Final {
		return m
	}
	if whole, limit := m.Text(), r.limits.ResultBytes; len(whole) > limit {
		_, preview := offered.offer()
		switch m.Parts = clipped(m.Parts, max(limit, maxKeptResultBytes)); {
		case preview != nil:
			m.Preview = text.Valid(preview(m.CallID, m.Text(), min(limit, previewBytes)))
		case r.canPause():
			m.Preview = text.Clip(whole, limit)
		}
		if m.Preview == "" {
			m.Parts = clipped(m.Parts, limit)
		} else {
			m.Parts = withText(m.Parts, m.Text()) // one part, which a store can keep apart
		}
	}
	if edited && m.Preview != "" {
		m.Preview += "\n\n" + editedNote
	} else if edited {
		m.Parts = append(m.Parts, Text(editedNote))
	}
	return m
}

// referToOldResults makes room without a summary, by putting a reference in place of each result that the
// model has seen and can read again. That costs the cached prefix, so it acts only if it frees a good deal.
func (r *run) referToOldResults() {
	_, preview := r.step.Tools.offer()
	if preview == nil || r.contextTokens() <= r.limits.ContextTokens/2 {
		return
	}
	s := r.state
	lastReply := afterLastReply(s.Context) - 1
	isOld := func(m Message) bool { return m.Role == RoleTool && len(m.Text()) > previewBytes+previewBytes/2 }
	freed := 0
	for _, m := range s.Context[:max(lastReply, 0)] {
		if isOld(m) {
			freed += (len(m.Text()) - referenceBytes) / bytesPerToken
		}
	}
	if freed < r.limits.ContextTokens/4 {
		return
	}
	msgs := slices.Clone(s.Context)
	for i, m := range msgs[:lastReply] {
		if !isOld(m) {
			continue
		}
		if reference := text.Valid(preview(m.CallID, m.Text(), referenceBytes)); reference != "" {
			msgs[i].Parts = withText(m.Parts, reference)
		}
	}
	r.record(Record{Checkpoint: new(r.withContext(msgs))})
}

// earlierMessages are a run's messages before its last reply, which a tool's goroutine may read.
type earlierMessages struct{ input, added []Message }

func (r *run) earlierMessages() *earlierMessages {
	return &earlierMessages{r.input, r.added[:afterLastReply(r.added)]}
}

// ResultLimit returns the size past which the call's result is kept whole and shown as a preview, so
// that its tool need not cut it. It is 0 unless the model was offered a tool with a [ToolSpec.Preview].
func ResultLimit(ctx context.Context) int {
	inv := loopInvocation(ctx)
	if inv == nil {
		return 0
	}
	if _, preview := inv.run.replyTools.offer(); preview == nil {
		return 0
	}
	return inv.run.limits.ResultBytes
}

// ResultOf returns the whole result of an earlier call in the conversation, for a tool that has a
// [ToolSpec.Preview]. A subagent sees only its own results, and nobody those of a rewound turn.
func ResultOf(ctx context.Context, callID string) (Output, error) {
	unknown := fmt.Errorf("no result has the id %q", text.Short(callID, 100))
	inv := loopInvocation(ctx)
	if inv == nil || inv.earlier == nil {
		return Output{}, unknown
	}
	answers := func(m Message) bool { return m.CallID == callID && (m.Role == RoleTool || m.Preview != "") } // or a background result
	for _, msgs := range [][]Message{inv.earlier.added, inv.earlier.input} {
		if i := slices.IndexFunc(msgs, answers); i >= 0 {
			return outputOf(msgs[i]), nil
		}
	}
	if !inv.run.canPause() {
		return Output{}, unknown
	}
	m, err := inv.run.storedMessage(ctx, answers)
	if err == nil && m == nil {
		err = unknown
	}
	if err != nil {
		return Output{}, err
	}
	return outputOf(*m), nil
}

// outputOf returns what the tool itself gave.
func outputOf(result Message) Output {
	return Output{Parts: slices.DeleteFunc(slices.Clone(result.Parts), func(p Part) bool { return p.Text == editedNote })}
}

// storedMessage returns the last message of r's in the log that is wanted and was not rewound, or nil.
// It looks without files and long results, and then reads only the record that it has found.
func (r *run) storedMessage(ctx context.Context, wanted func(Message) bool) (*Message, error) {
	top := r.outermost()
	session, store := top.agent.Session(top.key), top.agent.Store
	type place struct {
		seq   int64
		index int // in the record's messages
	}
	var found []place
	err := session.scan(ctx, withoutFiles(store), 0, func(rec *Record) {
		if c := rec.Checkpoint; rec.Rewind != "" && c != nil && len(c.Rewound) > 0 {
			from := c.Rewound[len(c.Rewound)-1] // it can be inside a record, since one Append may hold many turns
			found = slices.DeleteFunc(found, func(p place) bool { return p.seq > from.Seq || p.seq == from.Seq && p.index >= from.Index })
		}
		if own := r.ownPart(rec); own != nil {
			if i := slices.IndexFunc(own.Messages, wanted); i >= 0 {
				found = append(found, place{rec.Seq, i})
			}
		}
	})
	if err != nil || len(found) == 0 {
		return nil, err
	}
	last := found[len(found)-1]
	for rec, err := range store.Records(readahead.Few(ctx), top.key, last.seq-1) {
		if own := r.ownPart(&rec); err == nil && own != nil && last.index < len(own.Messages) {
			return &own.Messages[last.index], nil
		}
		return nil, session.readError(err)
	}
	return nil, nil
}

// ownPart returns the record of r's that one of the session's records holds, or nil.
func (r *run) ownPart(rec *Record) *Record {
	if r.parent == nil {
		return rec
	}
	if rec = r.parent.run.ownPart(rec); rec != nil && rec.In == r.parent.call.ID {
		return rec.Sub
	}
	return nil
}
