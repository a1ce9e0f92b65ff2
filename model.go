package nanoagent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"time"

	"github.com/nanoagent/nanoagent/internal/retry"
	"github.com/nanoagent/nanoagent/internal/spend"
)

const (
	maxBackoff    = 30 * time.Second
	maxRetryAfter = 2 * time.Minute
)

var errNoResponse = fmt.Errorf("%w: the provider returned neither a response nor an error", ErrBadReply)

// A modelCall gets one reply, through as many attempts as the limits allow.
type modelCall struct {
	run     *run
	display *display // nil if its deltas and retries are not events
	guards  guards   // none for a consolidation, whose notes are checked once they are read
	once    bool     // it is not retried

	began    time.Time
	retries  int
	answered *Request // what the provider was sent for the last reply
	blocked  bool     // a guard has put its own reply in place of that one
}

func (r *run) newModelCall(shown bool) *modelCall {
	c := &modelCall{run: r, guards: r.speaker.guards}
	if shown {
		c.display = &display{run: r}
	}
	return c
}

func (c *modelCall) send(ctx context.Context, req *Request) (*Response, error) {
	r := c.run
	for retries := 0; ; retries++ {
		if err := errors.Join(r.journal.save(ctx), ctx.Err()); err != nil {
			return nil, err
		}
		resp, err := c.attempt(ctx, req)
		if err == nil || ctx.Err() != nil || !Retryable(err) || errors.Is(err, errGuard) || c.once || r.limits.Retries < 0 {
			return resp, err
		}
		wait, ok := backoff(ctx, err, r.limits.RetryDelay, retries)
		if !ok || retries == r.limits.Retries {
			return nil, fmt.Errorf("giving up after attempt %d: %w", retries+1, err)
		}
		c.announceRetry(ctx, err, wait)
		if !retry.Sleep(ctx, wait) {
			return nil, err
		}
	}
}

// backoff returns how long to wait before a retry, or false if that is too long.
func backoff(ctx context.Context, err error, first time.Duration, retries int) (time.Duration, bool) {
	if errors.Is(err, ErrBadCall) { // the vendor is well; the model slipped
		return 0, true
	}
	wait := retry.Backoff(first, maxBackoff, retries)
	if e, ok := errors.AsType[*ProviderError](err); ok && e.RetryAfter > 0 {
		if e.RetryAfter > maxRetryAfter {
			return 0, false
		}
		wait = e.RetryAfter + rand.N(e.RetryAfter/10+1)
	}
	deadline, limited := ctx.Deadline()
	return wait, !limited || time.Until(deadline) > wait
}

// announceRetry takes back what the last attempt showed, and says that another follows.
func (c *modelCall) announceRetry(ctx context.Context, err error, wait time.Duration) {
	c.run.warn(ctx, "retrying model call", err)
	if c.retries++; c.display != nil {
		c.display.reset()
		c.run.emit(Event{Kind: EventRetry, Err: err, Wait: wait})
	}
}

func (c *modelCall) attempt(ctx context.Context, req *Request) (*Response, error) {
	r, log := c.run, c.run.agent.Logger
	req.Model = r.describeModel()
	ctx, pass, err := r.admit(ctx, req)
	defer pass.Leave(spend.Used{})
	if err != nil {
		return nil, err
	}
	var began time.Time
	if log != nil {
		began = time.Now()
		log.LogAttrs(ctx, slog.LevelInfo, "model request", slog.String("model", req.Model.Model), slog.String("base_url", req.Model.BaseURL),
			slog.Int("messages", len(req.Messages)), slog.Int("tools", len(req.Tools)))
	}
	if c.display != nil {
		req.OnDelta = func(d Delta) { pass.Yield(func() { c.display.delta(ctx, d) }) }
	}
	resp, answered, err := c.chat(ctx, req)
	if resp == nil {
		return nil, cmp.Or(err, errNoResponse)
	}
	used, noPrice := r.charge(req, resp, err != nil)
	pass.Leave(spend.Used{Model: resp.Message.Model, Input: used.InputTokens, Output: used.OutputTokens, Cost: used.Cost, Priced: used.UnpricedTokens == 0})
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
	if err := checkReply(resp, answered.Tools); err != nil {
		return nil, err
	}
	if resp, c.blocked, err = c.guards.checkReply(ctx, resp); err != nil {
		c.display.reset()
		return nil, err
	}
	c.answered = answered
	c.display.finish(&resp.Message)
	return resp, nil
}

// describeModel asks the provider about its model, and keeps the run inside the model's window.
func (r *run) describeModel() (info ModelInfo) {
	if d, ok := r.step.Provider.(interface{ Describe() ModelInfo }); ok {
		info = d.Describe()
	}
	if info.ContextTokens > 0 && info.ContextTokens < r.limits.ContextTokens {
		limits := r.agent.Limits
		limits.ContextTokens = info.ContextTokens
		r.limits = limits.withDefaults()
	}
	return info
}
