package nanoagent

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/nanoagent/nanoagent/internal/text"
)

// maxShrinks bounds how often one step answers an overflow by consolidating.
const maxShrinks = 3

// step makes one model call and records the reply.
func (r *run) step(ctx context.Context) error {
	if err := r.meter.check(); err != nil {
		return err
	}
	if r.lease != nil {
		if err := r.tidy(ctx); err != nil {
			return err
		}
	}
	r.event(Event{Kind: EventStep})
	c := modelCall{run: r, live: r.emit != nil}
	resp, err := c.send(ctx, r.request(&r.Checkpoint))
	for i := 0; i < maxShrinks && errors.Is(err, ErrContextFull) && r.lease != nil && r.shrink(ctx); i++ {
		c.again(ctx, err, 0)
		resp, err = c.send(ctx, r.request(&r.Checkpoint))
	}
	if rejected(err) {
		resp, err = r.sendLess(ctx, &c, err)
	}
	if err != nil {
		return err
	}
	return r.accept(resp)
}

func (r *run) request(c *Checkpoint) *Request {
	req := &Request{
		Instructions: r.instructions(c),
		Messages:     sendable(c.Context),
		Tools:        r.agent.Tools.sharedSpecs(),
		Settings:     r.agent.Settings,
		Cache:        &r.cache,
	}
	if r.answer != nil {
		req.AnswerSchema = r.answer.schema.portable
	}
	if r.Steps > 0 && req.Settings.ToolChoice != "none" {
		req.Settings.ToolChoice = ""
	}
	return req
}

// accept records a reply, and returns an error if it ends the turn with less than an answer.
func (r *run) accept(resp *Response) error {
	m := resp.Message
	switch resp.Finish {
	case FinishContentFilter:
		m.Parts = slices.DeleteFunc(slices.Clone(m.Parts), func(p Part) bool { return p.Kind == PartCall })
	case FinishLength:
		m = cutLastCall(m)
	default:
	}
	if r.Summary != "" {
		m = withLongIDs(m, r.seq)
	}
	m, says := settleReply(m, &r.ids)
	rec := Record{Messages: []Message{m}, Tokens: resp.Usage.tokens()}

	var err error
	switch {
	case slices.ContainsFunc(m.Parts, func(p Part) bool { return p.Kind == PartCall }):
	case resp.Finish == FinishContentFilter:
		err = fmt.Errorf("%w: %q", ErrRefused, text.Short(m.Text(), 300))
		rec.End = endCode(err)
	case resp.Finish == FinishLength:
		err = fmt.Errorf("%w; raise Settings.MaxTokens, which reasoning counts against too", ErrTruncated)
		rec.End = endCode(err)
	case !says:
		err = ErrEmptyReply
	case r.answer != nil:
		var correction []Message
		if correction, err = r.answer.take(m.Text()); correction == nil {
			rec.End = endCode(err)
		}
		rec.Messages = append(rec.Messages, correction...)
	default:
		rec.End = endAnswer
	}
	if says {
		rec.Usage = r.meter.take()
		r.record(rec)
	}
	return err
}

// cutLastCall keeps the call that the token limit interrupted from running,
// even if it parses: {} is valid where every field is optional.
func cutLastCall(m Message) Message {
	m = m.Clone()
	for _, p := range slices.Backward(m.Parts) {
		if p.Call != nil {
			p.Call.Args, p.Call.RawArgs = nil, ""
			p.Call.Fault = "not run: the reply reached the token limit and this call was cut off. Call it again with shorter arguments, or split the work"
			break
		}
	}
	return m
}

// withLongIDs keeps ids such as "call_0" from repeating those of messages that
// were consolidated, and that the loop no longer knows. Long ones are random.
func withLongIDs(m Message, seq int64) Message {
	m = m.Clone()
	for _, p := range m.Parts {
		if p.Call != nil && len(p.Call.ID) < 24 {
			p.Call.ID = fmt.Sprintf("%s_r%d", p.Call.ID, seq)
		}
	}
	return m
}
