package nanoagent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nanoagent/nanoagent/internal/text"
)

// maxOverflows bounds how often one step answers an overflow by consolidating.
const maxOverflows = 3

// runStep makes one model call and records the reply.
func (r *run) runStep(ctx context.Context) error {
	if err := r.meter.check(); err != nil {
		return err
	}
	if err := r.beforeStep(ctx); err != nil {
		return err
	}
	r.event(Event{Kind: EventStep, Text: r.speaker.name()})
	c := r.newModelCall(r.emit != nil)
	if r.canPause() {
		c.began = time.Now()
	}
	resp, err := c.send(ctx, r.request(&r.state.Checkpoint))
	for i := 0; i < maxOverflows && r.isSession() && r.overflowed(err) && r.consolidateOnOverflow(ctx); i++ {
		c.announceRetry(ctx, err, 0)
		resp, err = c.send(ctx, r.request(&r.state.Checkpoint))
	}
	if rejected(err) {
		resp, err = r.sendLess(ctx, c, err)
	}
	if r.isSession() {
		resp, err = r.sendWithoutCulprits(ctx, c, resp, err)
	}
	if err == nil {
		return r.acceptReply(resp, c)
	}
	if draft := c.display.shownText(); ctx.Err() != nil && !text.Blank(draft) {
		r.record(Record{Draft: text.Valid(draft)})
	}
	return err
}

// beforeStep settles who answers, what has joined the turn, and how the model is asked.
func (r *run) beforeStep(ctx context.Context) (err error) {
	if err := r.activateForStep(ctx); err != nil {
		return err
	}
	if err := r.loadAnswerType(); err != nil {
		return err
	}
	r.joinWaitingMessages(ctx)
	if r.step, err = r.prepareStep(ctx, r.speaker.agent, r.state.Steps+1); err != nil {
		return err
	}
	if r.step.Provider == nil {
		return errNoProvider
	}
	if r.isSession() {
		r.describeModel()
	}
	if r.referToOldResults(); r.isSession() {
		return r.consolidateIfTight(ctx)
	}
	return nil
}

// acceptReply records a reply, and returns an error if it ends the turn with less than an answer.
func (r *run) acceptReply(resp *Response, c *modelCall) error {
	m := keepToOffer(resp.Message, c.answered, r.step.Tools)
	switch resp.Finish {
	case FinishContentFilter:
		m.Parts = slices.DeleteFunc(slices.Clone(m.Parts), func(p Part) bool { return p.Kind == PartCall })
	case FinishLength:
		m = faultCutCalls(m)
	default:
	}
	m, hasContent := normalizeReply(m, &r.state.callIDs)
	resolveCatalogCalls(m, r.step.Tools)
	rec := Record{Messages: []Message{m}, Tokens: resp.Usage.tokens()}

	var err error
	switch {
	case slices.ContainsFunc(m.Parts, func(p Part) bool { return p.Kind == PartCall }):
	case resp.Finish == FinishContentFilter:
		err = fmt.Errorf("%w: %q", ErrRefused, text.Short(m.Text(), 300))
		rec.End = EndRefused
	case resp.Finish == FinishLength:
		err = fmt.Errorf("%w; raise Settings.MaxTokens, which reasoning counts against too", ErrTruncated)
		rec.End = EndTruncated
	case !hasContent:
		err = ErrEmptyReply
	case r.answer != nil && !c.blocked:
		var correction []Message
		if correction, err = r.answer.check(m.Text(), r.state.Corrections); correction == nil {
			rec.End = endReason(err)
		}
		rec.Messages = append(rec.Messages, correction...)
	default:
		rec.End = EndAnswer
	}
	if !hasContent {
		return err
	}
	if r.canPause() {
		rec.Prepared, rec.Retries, rec.Millis = r.callsPreparedTools(m), c.retries, time.Since(c.began).Milliseconds()
		r.noteSetup(&rec, c.answered.Tools)
	}
	r.record(rec)
	r.setReplyTools(r.step.Tools)
	return err
}

// overflowed reports whether err says that the prompt is too large: for the model's window,
// or for a gateway's limit on bytes where there is no file to leave out instead.
func (r *run) overflowed(err error) bool {
	e, ok := errors.AsType[*ProviderError](err)
	return errors.Is(err, ErrContextFull) || ok && e.Status == 413 &&
		!slices.ContainsFunc(r.state.Context, func(m Message) bool { return countFiles(m.Parts) > 0 })
}
