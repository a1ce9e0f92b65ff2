package nanoagent

import (
	"cmp"
	"context"
	"slices"
	"sync"
)

// Middleware wraps the work of a run as an http.Handler is wrapped, for
// audit, metrics and access rules. To keep text from being shown or stored, use a [Guard]. Any field may be nil. Each is called once per run.
type Middleware struct {
	// Turn wraps the whole run. It may change the input, which is nil on a resume.
	// What it changes in the result has already been streamed and stored.
	Turn func(next TurnFunc) TurnFunc

	// Model wraps each attempt at a model call. It gets its own copy of the
	// request, so edits reach the model and leave the history as it was.
	// A tool that it takes out of the request cannot be run by the reply.
	// [Request.Consolidation] tells a consolidation from a step.
	Model func(next ChatFunc) ChatFunc

	// Tool wraps each call that passed validation and approval, and those that a tool
	// makes through [Registry.Call]. An error goes to the model, unless it comes from [Abort].
	// Changed arguments are validated again, and do not run if they would need approval.
	Tool func(next CallFunc) CallFunc
}

// A TurnFunc runs a turn.
type TurnFunc func(ctx context.Context, msgs []Message) (*Result, error)

// A CallFunc runs a tool call.
type CallFunc func(ctx context.Context, call ToolCall) (Output, error)

// wrap puts one kind of middleware around inner, and reports whether there was any.
func wrap[F any](all []Middleware, pick func(Middleware) func(F) F, inner F) (_ F, wrapped bool) {
	for _, m := range slices.Backward(all) {
		if outer := pick(m); outer != nil {
			inner, wrapped = outer(inner), true
		}
	}
	return inner, wrapped
}

// A tap sees what the provider really did, beneath the host's middleware.
type tap struct {
	call    *modelCall
	mu      sync.Mutex
	replies []providerReply

	// passedOn is the request that went deepest. It is the one that was answered if a middleware answers by itself.
	passedOn *Request
}

// A providerReply is what one call to the provider returned.
type providerReply struct {
	Response
	request *Request
	failed  bool
}

// kept finds the reply that middleware passed on as resp, or returns -1. If its
// usage was edited it is taken for the last, but a whole reply is never a failed one.
func (t *tap) kept(resp *Response, failed bool) int {
	found := -1
	if resp == nil {
		return found
	}
	for i, p := range slices.Backward(t.replies) {
		if len(p.Message.Parts) > 0 && len(resp.Message.Parts) > 0 && &p.Message.Parts[0] == &resp.Message.Parts[0] {
			return i
		}
		if found < 0 && (failed || !p.failed) || p.Usage == resp.Usage && (found < 0 || t.replies[found].Usage != resp.Usage) {
			found = i
		}
	}
	return found
}

// chat runs the middleware, and counts the replies that it paid for and dropped.
// It also returns the request that the model answered.
func (c *modelCall) chat(ctx context.Context, req *Request) (_ *Response, answered *Request, _ error) {
	if !c.run.speaker.wrapsModel {
		resp, err := c.run.askProvider(ctx, req)
		return resp, req, err
	}
	t, answered := &tap{call: c}, req.Clone()
	resp, err := c.run.speaker.chat(context.WithValue(ctx, tapKey{}, t), answered)
	t.mu.Lock()
	defer t.mu.Unlock()
	kept, answered := t.kept(resp, err != nil), cmp.Or(t.passedOn, answered)
	for i := range t.replies {
		if i == kept {
			answered = t.replies[i].request
		} else {
			_, _ = c.run.charge(req, &t.replies[i].Response, true)
		}
	}
	return resp, answered, err
}

// modelMiddleware picks m's Model middleware, with a next that notes what it passes on.
func modelMiddleware(m Middleware) func(ChatFunc) ChatFunc {
	if m.Model == nil {
		return nil
	}
	return func(next ChatFunc) ChatFunc {
		return m.Model(func(ctx context.Context, req *Request) (*Response, error) {
			if t, ok := ctx.Value(tapKey{}).(*tap); ok {
				t.mu.Lock()
				t.passedOn = req
				t.mu.Unlock()
			}
			return next(ctx, req)
		})
	}
}

func toolMiddleware(m Middleware) func(CallFunc) CallFunc { return m.Tool }

// callModel is what the innermost middleware calls.
func (r *run) callModel(ctx context.Context, req *Request) (*Response, error) {
	t, ok := ctx.Value(tapKey{}).(*tap)
	if ok && req.OnDelta != nil {
		t.call.display.reset() // middleware may ask twice
	}
	resp, err := r.askProvider(ctx, req)
	if ok && resp != nil {
		req = &Request{Tools: slices.Clone(req.Tools), Settings: req.Settings} // middleware may edit its own for another call
		t.mu.Lock()
		defer t.mu.Unlock()
		t.replies = append(t.replies, providerReply{*resp, req, err != nil})
	}
	return resp, err
}
