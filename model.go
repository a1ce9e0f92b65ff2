package nanoagent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/nanoagent/nanoagent/internal/text"
)

const (
	maxBackoff    = 30 * time.Second
	maxRetryAfter = 2 * time.Minute
)

var errNoResponse = fmt.Errorf("%w: the provider returned neither a response nor an error", ErrBadReply)

// A modelCall gets one reply, through as many attempts as the limits allow.
type modelCall struct {
	run  *run
	live bool // its deltas and retries are events
	once bool // it is not retried

	think                     text.ThinkSplitter
	shownText, shownReasoning bool
}

func (c *modelCall) send(ctx context.Context, req *Request) (*Response, error) {
	r := c.run
	if c.live {
		req.OnDelta = c.delta
	}
	for retries := 0; ; retries++ {
		if err := errors.Join(r.save(ctx), ctx.Err(), r.meter.check()); err != nil {
			return nil, err
		}
		resp, err := c.attempt(ctx, req)
		if err == nil || ctx.Err() != nil || !Retryable(err) || c.once || r.limits.Retries < 0 {
			return resp, err
		}
		wait, ok := backoff(ctx, err, r.limits.RetryDelay, retries)
		if !ok || retries == r.limits.Retries {
			return nil, fmt.Errorf("giving up after attempt %d: %w", retries+1, err)
		}
		c.again(ctx, err, wait)
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return nil, err
		}
	}
}

// backoff returns how long to wait before a retry, or false if that is too long.
func backoff(ctx context.Context, err error, first time.Duration, retries int) (time.Duration, bool) {
	if errors.Is(err, ErrBadCall) { // the vendor is well; the model slipped
		return 0, true
	}
	wait := min(min(first, maxBackoff)<<min(retries, 20), maxBackoff)
	wait = wait/2 + rand.N(wait)
	if e, ok := errors.AsType[*ProviderError](err); ok && e.RetryAfter > 0 {
		if e.RetryAfter > maxRetryAfter {
			return 0, false
		}
		wait = e.RetryAfter + rand.N(e.RetryAfter/10+1)
	}
	deadline, limited := ctx.Deadline()
	return wait, !limited || time.Until(deadline) > wait
}

// again announces another attempt.
func (c *modelCall) again(ctx context.Context, err error, wait time.Duration) {
	c.run.warn(ctx, "retrying model call", err)
	c.reset()
	if c.live {
		c.run.emit(Event{Kind: EventRetry, Err: err, Wait: wait})
	}
}

func (c *modelCall) reset() {
	if c.shownText || c.shownReasoning {
		c.run.emit(Event{Kind: EventReset})
	}
	*c = modelCall{run: c.run, live: c.live, once: c.once}
}

func (c *modelCall) attempt(ctx context.Context, req *Request) (*Response, error) {
	r, log := c.run, c.run.agent.Logger
	if d, ok := r.agent.Provider.(interface{ Describe() ModelInfo }); ok {
		req.Model = d.Describe()
	}
	var began time.Time
	if log != nil {
		began = time.Now()
		log.LogAttrs(ctx, slog.LevelInfo, "model request", slog.String("model", req.Model.Model), slog.String("base_url", req.Model.BaseURL),
			slog.Int("messages", len(req.Messages)), slog.Int("tools", len(req.Tools)))
	}
	resp, err := c.chat(ctx, req)
	if resp == nil {
		return nil, cmp.Or(err, errNoResponse)
	}
	used, noPrice := r.charge(req, resp, err != nil)
	err = cmp.Or(err, noPrice)
	if log != nil {
		log.LogAttrs(ctx, slog.LevelInfo, "model reply", slog.String("model", resp.Message.Model), slog.String("finish", string(resp.Finish)),
			slog.Int("input_tokens", used.InputTokens), slog.Int("cached_tokens", used.CachedTokens),
			slog.Int("output_tokens", used.OutputTokens), slog.Float64("cost", used.Cost), slog.Duration("took", time.Since(began)))
	}
	if err != nil {
		return nil, err
	}
	resp = withoutThinkTags(resp)
	if err := checkReply(resp); err != nil {
		return nil, err
	}
	if c.live {
		c.show(c.think.Flush())
		// Some providers cannot stream.
		if !c.shownReasoning && !c.shownText {
			c.show("", resp.Message.Reasoning())
		}
		if !c.shownText {
			c.show(resp.Message.Text(), "")
		}
	}
	return resp, nil
}

func (c *modelCall) delta(d Delta) {
	c.show("", d.Reasoning)
	if d.Text != "" {
		c.show(c.think.Write(d.Text))
	}
}

func (c *modelCall) show(answer, reasoning string) {
	if reasoning != "" {
		c.shownReasoning = true
		c.run.emit(Event{Kind: EventReasoning, Text: reasoning})
	}
	if answer != "" {
		c.shownText = true
		c.run.emit(Event{Kind: EventText, Text: answer})
	}
}

// withoutThinkTags turns a leading <think> block into reasoning.
func withoutThinkTags(resp *Response) *Response {
	whole := join(resp.Message.Parts, PartText, "")
	answer, reasoning := text.SplitThink(whole)
	if len(answer) == len(whole) && resp.Message.Role == RoleAssistant {
		return resp
	}
	out := *resp // the provider may keep its own
	if out.Message.Role = RoleAssistant; len(answer) == len(whole) {
		return &out
	}
	isText := func(p Part) bool { return p.Kind == PartText }
	at := slices.IndexFunc(out.Message.Parts, isText)
	others := slices.DeleteFunc(slices.Clone(out.Message.Parts), isText)
	out.Message.Parts = slices.Insert(others, at, Part{Kind: PartReasoning, Text: reasoning}, Text(answer))
	return &out
}

// checkReply refuses replies that look like an answer and are not.
func checkReply(resp *Response) error {
	switch resp.Finish {
	case FinishContentFilter:
		if text.Blank(resp.Message.Text()) {
			return fmt.Errorf("%w: a content filter stopped the reply", ErrRefused)
		}
		return nil
	case FinishLength:
		return nil
	case "", FinishStop, FinishToolCalls:
	default:
		return fmt.Errorf("%w: it ended for the unknown reason %q", ErrBadReply, resp.Finish)
	}
	if slices.ContainsFunc(resp.Message.Parts, func(p Part) bool { return p.Call != nil }) {
		return nil
	}
	if resp.Finish == FinishToolCalls {
		return fmt.Errorf("%w: the reply announced tool calls and held none", ErrBadCall)
	}
	if text.OnlyToolCalls(resp.Message.Text()) {
		return fmt.Errorf("%w: it came as <tool_call> text; check that the server parses this model's tool calls", ErrBadCall)
	}
	return nil
}
