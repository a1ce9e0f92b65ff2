package nanoagent

import (
	"context"
	"slices"
	"sync"
)

// Middleware wraps the work of a run as an http.Handler is wrapped, for
// guardrails, audit and metrics. Any field may be nil. Each is called once per run.
type Middleware struct {
	// Turn wraps the whole run. It may change the input, which is nil on a resume.
	Turn func(next TurnFunc) TurnFunc

	// Model wraps each attempt at a model call. It gets its own copy of the
	// request, so edits reach the model and leave the history as it was.
	// A tool that it takes out of the request cannot be run by the reply.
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
	replies []paid
}

// A paid is what one call to the provider returned.
type paid struct {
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
	if !c.run.wrapped {
		resp, err := c.run.askProvider(ctx, req)
		return resp, req, err
	}
	t, answered := &tap{call: c}, req.Clone()
	resp, err := c.run.chat(context.WithValue(ctx, tapKey{}, t), answered)
	t.mu.Lock()
	defer t.mu.Unlock()
	kept := t.kept(resp, err != nil)
	for i := range t.replies {
		if i == kept {
			answered = t.replies[i].request
		} else {
			_, _ = c.run.charge(req, &t.replies[i].Response, true)
		}
	}
	return resp, answered, err
}

// callModel is what the innermost middleware calls.
func (r *run) callModel(ctx context.Context, req *Request) (*Response, error) {
	t, ok := ctx.Value(tapKey{}).(*tap)
	if ok && req.OnDelta != nil {
		t.call.reset() // middleware may ask twice
	}
	resp, err := r.askProvider(ctx, req)
	if ok && resp != nil {
		req = &Request{Tools: slices.Clone(req.Tools), Settings: req.Settings} // middleware may edit its own for another call
		t.mu.Lock()
		defer t.mu.Unlock()
		t.replies = append(t.replies, paid{*resp, req, err != nil})
	}
	return resp, err
}

type (
	tapKey     struct{}
	sessionKey struct{}
	jobKey     struct{}

	// insideToolKey holds the job whose tool, rather than its middleware, has the context.
	insideToolKey struct{}
)

// KeyFrom returns the key of the session that ctx belongs to. Tools and
// middleware should take the user's identity from here, never from arguments.
func KeyFrom(ctx context.Context) (Key, bool) {
	key, ok := ctx.Value(sessionKey{}).(Key)
	return key, ok
}

// IdempotencyKey returns a string that is unique to the running tool call and
// the same when that call runs again after a crash. Outside a run it is empty.
func IdempotencyKey(ctx context.Context) string {
	if j, ok := ctx.Value(jobKey{}).(*job); ok && j.run != nil {
		return j.idempotencyKey()
	}
	return ""
}
