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
		r.describeModel()
		if err := r.tidy(ctx); err != nil {
			return err
		}
	}
	r.event(Event{Kind: EventStep})
	c := modelCall{run: r, live: r.emit != nil}
	resp, err := c.send(ctx, r.request(&r.Checkpoint))
	for i := 0; i < maxShrinks && r.overflowed(err) && r.lease != nil && r.shrink(ctx); i++ {
		c.again(ctx, err, 0)
		resp, err = c.send(ctx, r.request(&r.Checkpoint))
	}
	if rejected(err) {
		resp, err = r.sendLess(ctx, &c, err)
	}
	if r.lease != nil {
		resp, err = r.sendWithoutCulprits(ctx, &c, resp, err)
	}
	if err != nil {
		return err
	}
	return r.accept(resp, c.answered)
}

// accept records a reply, and returns an error if it ends the turn with less than an answer.
func (r *run) accept(resp *Response, answered *Request) error {
	m := keepToOffer(resp.Message, answered)
	switch resp.Finish {
	case FinishContentFilter:
		m.Parts = slices.DeleteFunc(slices.Clone(m.Parts), func(p Part) bool { return p.Kind == PartCall })
	case FinishLength:
		m = faultCutCalls(m)
	default:
	}
	m, says := settleReply(m, &r.callIDs)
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
		r.record(rec)
	}
	return err
}

// overflowed reports whether err says that the prompt is too large: for the model's window,
// or for a gateway's limit on bytes where there is no file to leave out instead.
func (r *run) overflowed(err error) bool {
	e, ok := errors.AsType[*ProviderError](err)
	return errors.Is(err, ErrContextFull) || ok && e.Status == 413 &&
		!slices.ContainsFunc(r.Context, func(m Message) bool { return countFiles(m.Parts) > 0 })
}
