package nanoagent

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nanoagent/nanoagent/internal/jsonx"
	"github.com/nanoagent/nanoagent/internal/text"
)

// An invocation is one tool call on its way from arguments to a result.
type invocation struct {
	call  ToolCall // with its final arguments
	entry *entry
	spec  ToolSpec
	origin

	// These are settled before it runs.
	needsApproval bool
	edited        bool      // an approver changed the arguments
	settled       *Decision // holds its result, which came from outside
	unavailable   error     // it must run as the log says, and this process cannot do that
	keepsRecords  bool      // it runs a subagent whose steps go in the log
	sub           *state    // of that subagent, once it has begun

	// These say what became of it.
	out         Output
	err         error       // set before invoke, it means that the call does not run
	abort       *abortError // in err
	deferred    *Wait       // in err
	halt        error       // its subagent paused, or found a tool unavailable, and can go on later
	handoff     *handoffTool
	interrupted bool        // by a cancel or a crash, so its outcome is unknown
	expects     atomic.Bool // it has handed out its PendingID
	stack       []byte
	earlier     *earlierMessages // for [ResultOf]
	took        time.Duration

	mu         sync.Mutex
	innerCalls map[string]int // how often each call was made from inside this one
}

// An origin is an invocation's place in a run. It is zero outside a loop.
type origin struct {
	run         *run
	speaker     *speaker
	nonce       string
	step, index int
	key         string      // the idempotency key, once it has been asked for
	outer       *invocation // that made this one, through a subagent or a registry
	fromTool    bool        // outer's tool made it through a registry, so it has no place in the log
	emit        func(Event) // from the tool's goroutine
}

// prepare finds the tool and validates the arguments.
func (r *Registry) prepare(call ToolCall) (inv *invocation) {
	inv = &invocation{call: call}
	defer inv.recover()
	if call.Fault != "" {
		inv.err = errors.New(call.Fault)
	} else if inv.entry = r.findCall(call); inv.entry == nil {
		// The registry may hold tools that the model is not to know of, so they are not listed.
		inv.err = fmt.Errorf("unknown tool %q: it is no longer available", call.Name)
	} else {
		var args json.RawMessage
		if args, inv.err = inv.validate(call.Args); inv.err == nil {
			inv.call.Args, inv.spec = args, inv.entry.tool.Spec()
			inv.needsApproval = inv.spec.NeedsApproval != nil && inv.spec.NeedsApproval(args)
		}
	}
	return inv
}

func (inv *invocation) validate(args json.RawMessage) (json.RawMessage, error) {
	args, err := inv.entry.schema.Check(args)
	if err != nil {
		return nil, &argumentError{inv.call.Name, err}
	}
	return args, nil
}

// rerunnable reports whether the call may run again when its outcome is unknown.
func (inv *invocation) rerunnable() bool {
	return inv.spec.ReadOnly || inv.spec.Idempotent || inv.keepsRecords || inv.settled != nil
}

// check asks the tool whether the call can work, and sets inv.err if it cannot.
func (inv *invocation) check(ctx context.Context) {
	if inv.err != nil || inv.spec.Check == nil {
		return
	}
	defer inv.recover()
	ctx, cancel := inv.context(ctx, defaultToolTimeout)
	defer cancel()
	if inv.err = inv.spec.Check(ctx, bytes.Clone(inv.call.Args)); inv.err != nil {
		inv.abort, _ = errors.AsType[*abortError](inv.err)
		inv.err = fmt.Errorf("not run: %w", inv.err)
	}
}

// describe asks the tool what the call will do. If it panics, the approver still has the arguments.
func (inv *invocation) describe(ctx context.Context) string {
	if inv.spec.Describe == nil {
		return ""
	}
	defer inv.recover()
	ctx, cancel := inv.context(ctx, defaultToolTimeout)
	defer cancel()
	return text.Valid(inv.spec.Describe(ctx, bytes.Clone(inv.call.Args)))
}

func (inv *invocation) recover() {
	if p := recover(); p != nil {
		// The value may be anything, a stack trace or a secret too, so only the log gets it.
		inv.stack = fmt.Appendf(nil, "%v\n%s", p, debug.Stack())
		inv.err = fmt.Errorf("%s failed with an internal error (panic), and may have done part of its work", inv.call.Name)
	}
}

// context returns the context for the tool's code, with the tool's own time-out or else the given one.
func (inv *invocation) context(parent context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	ctx := context.WithValue(parent, invocationKey{}, inv)
	if timeout = cmp.Or(inv.spec.Timeout, timeout); timeout > 0 {
		return context.WithTimeout(ctx, timeout)
	}
	return ctx, func() {}
}

// invoke runs the tool and waits for it, even past its time-out: an abandoned
// goroutine could still act after the model was told that it had failed.
func (inv *invocation) invoke(parent context.Context, call CallFunc, timeout time.Duration) {
	ctx, cancel := inv.context(parent, timeout)
	defer cancel()
	defer inv.recover()
	began := time.Now()
	inv.err = errGoexit
	own := inv.call
	own.Args = bytes.Clone(own.Args) // the history holds the original
	inv.out, inv.err = call(ctx, own)
	if inv.took = time.Since(began); inv.err == nil {
		return
	}
	_, _ = inv.err.Error(), errors.Is(inv.err, errGoexit) // a nil pointer inside an error panics here, where that is safe
	inv.abort, _ = errors.AsType[*abortError](inv.err)
	d, deferred := errors.AsType[*deferral](inv.err)
	switch {
	case deferred && inv.abort == nil && inv.settled == nil:
		inv.noteDeferral(d.Wait)
	case ctx.Err() == nil:
	case parent.Err() != nil:
		inv.err, inv.interrupted = fmt.Errorf("%s (%w)", outcomeUnknown, inv.err), true
	default:
		inv.err = fmt.Errorf("%s timed out after %v, and may have done part of its work: %w", inv.call.Name, cmp.Or(inv.spec.Timeout, timeout), inv.err)
	}
}

func (inv *invocation) noteDeferral(w Wait) {
	if len(w.Payload) > 0 {
		var err error
		if w.Payload, err = jsonx.Marshal(w.Payload); err != nil {
			inv.err = fmt.Errorf("%s failed with an internal error: the payload of its wait is not JSON", inv.call.Name)
			return
		}
	}
	inv.deferred = &w
}

var errGoexit = errors.New("the tool ended without a result")

// callTool is what the innermost middleware calls.
func callTool(ctx context.Context, call ToolCall) (Output, error) {
	inv, ok := ctx.Value(invocationKey{}).(*invocation)
	if !ok || call.Name != inv.call.Name {
		return Output{}, errors.New("tool middleware must pass on its context and the tool's name")
	}
	if d := inv.settled; d != nil && d.Result != nil {
		return Output{Parts: content(d.Result.Parts), Final: d.Result.Final}, nil
	} else if d != nil {
		return Output{}, errors.New(d.Error)
	}
	if !bytes.Equal(call.Args, inv.call.Args) {
		var err error
		if call.Args, err = inv.checkChanged(ctx, call.Args); err != nil {
			return Output{}, err
		}
	}
	if inv.speaker != nil && inv.speaker.wrapsTools {
		ctx = context.WithValue(ctx, insideToolKey{}, inv)
		call.Args = bytes.Clone(call.Args) // middleware may use them again
	}
	return inv.entry.tool.Call(ctx, call.Args)
}

// checkChanged checks arguments that middleware has changed, as the model's own were checked.
func (inv *invocation) checkChanged(ctx context.Context, changed json.RawMessage) (json.RawMessage, error) {
	if jsonx.Equal(changed, inv.call.Args) {
		return bytes.Clone(inv.call.Args), nil
	}
	args, err := inv.validate(changed)
	switch {
	case err != nil:
	case inv.spec.NeedsApproval != nil && inv.spec.NeedsApproval(args) && !jsonx.Equal(args, inv.call.Args):
		err = fmt.Errorf("not run: the host changed the arguments to some that were not approved: %w", ErrNeedsApproval)
	case inv.spec.Check != nil:
		err = inv.spec.Check(ctx, args)
	}
	return args, err
}

// idempotencyKey names a call in the log by its place there. Any other call may come
// in another order after a crash, so it is named by what it asks for.
func (inv *invocation) idempotencyKey() string {
	inv.mu.Lock()
	defer inv.mu.Unlock()
	switch {
	case inv.key != "":
	case inv.outer == nil || !inv.fromTool && inv.run.canPause():
		inv.key = callKey(inv.nonce, inv.step, inv.index)
	default:
		what := inv.outer.idempotencyKey() + inv.call.Name + string(inv.call.Args)
		sum := sha256.Sum256([]byte(what))
		inv.key = fmt.Sprintf("%x-%d", sum[:16], inv.outer.count(what))
	}
	return inv.key
}

func (inv *invocation) waitID() string { return waitIDOf(callKey(inv.nonce, inv.step, inv.index)) }

func (inv *invocation) count(what string) int {
	inv.mu.Lock()
	defer inv.mu.Unlock()
	if inv.innerCalls == nil {
		inv.innerCalls = map[string]int{}
	}
	inv.innerCalls[what]++
	return inv.innerCalls[what]
}

// result returns the message that answers the call, however long it is.
func (inv *invocation) result() Message {
	m := Message{Role: RoleTool, CallID: inv.call.ID, ToolName: inv.call.Name, Parts: inv.out.Parts, Final: inv.out.Final}
	if inv.abort != nil {
		m = failure(inv.call, "the tool ended the turn")
	} else if inv.err != nil {
		m = failure(inv.call, inv.err.Error())
	}
	m.Parts = resultContent(m.Parts)
	return m
}

// hint shows the call on one line, by its first string argument.
func (inv *invocation) hint() string {
	if inv.entry == nil {
		return inv.call.Name + "()"
	}
	return inv.call.Name + "(" + inv.entry.schema.Hint(inv.call.Args) + ")"
}

func (inv *invocation) shortArgs() string { return text.Short(string(inv.call.Args), 300) }
