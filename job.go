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
	"strconv"
	"sync"
	"time"

	"github.com/nanoagent/nanoagent/internal/jsonx"
)

// A job is one tool call on its way from arguments to a result.
type job struct {
	call          ToolCall // with its final arguments
	entry         *entry
	spec          ToolSpec
	needsApproval bool
	origin

	out   Output
	err   error       // set before invoke, it means that the call does not run
	abort *abortError // in err
	stack []byte
	took  time.Duration

	mu    sync.Mutex
	key   string
	inner map[string]int // how often each call was made from inside this one
}

// An origin is a job's place in a run. It is zero outside a loop.
type origin struct {
	run         *run
	nonce       string
	step, index int
	outer       *job        // that called this one, through a subagent or a registry
	emit        func(Event) // for a subagent's events
}

// prepare finds the tool and validates the arguments.
func (r *Registry) prepare(call ToolCall) (j *job) {
	j = &job{call: call}
	defer j.recover()
	if call.Fault != "" {
		j.err = errors.New(call.Fault)
	} else if j.entry = r.find(call.Name); j.entry == nil {
		// The registry may hold tools that the model is not to know of, so they are not listed.
		j.err = fmt.Errorf("unknown tool %q: it is no longer available", call.Name)
	} else {
		var args json.RawMessage
		if args, j.err = j.validate(call.Args); j.err == nil {
			j.call.Args, j.spec = args, j.entry.tool.Spec()
			j.needsApproval = j.spec.NeedsApproval != nil && j.spec.NeedsApproval(args)
		}
	}
	return j
}

func (j *job) validate(args json.RawMessage) (json.RawMessage, error) {
	args, err := j.entry.schema.Check(args)
	if err != nil {
		return nil, badArguments(j.call.Name, err)
	}
	return args, nil
}

func (j *job) recover() {
	if p := recover(); p != nil {
		// The value may be anything, a stack trace or a secret too, so only the log gets it.
		j.stack = fmt.Appendf(nil, "%v\n%s", p, debug.Stack())
		j.err = fmt.Errorf("%s failed with an internal error (panic), and may have done part of its work", j.call.Name)
	}
}

// invoke runs the tool and waits for it, even past its time-out: an abandoned
// goroutine could still act after the model was told that it had failed.
func (j *job) invoke(parent context.Context, call CallFunc, timeout time.Duration) {
	ctx := context.WithValue(parent, jobKey{}, j)
	if timeout = cmp.Or(j.spec.Timeout, timeout); timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	defer j.recover()
	began := time.Now()
	j.err = errGoexit
	own := j.call
	own.Args = bytes.Clone(own.Args) // the history holds the original
	j.out, j.err = call(ctx, own)
	j.took = time.Since(began)
	if j.err != nil { // a nil pointer inside an error panics here, where that is safe
		_, _ = j.err.Error(), errors.Is(j.err, errGoexit)
		j.abort, _ = errors.AsType[*abortError](j.err)
	}
	switch {
	case j.err == nil || ctx.Err() == nil:
	case parent.Err() != nil:
		j.err = fmt.Errorf("%s (%w)", outcomeUnknown, j.err)
	default:
		j.err = fmt.Errorf("%s timed out after %v, and may have done part of its work: %w", j.call.Name, timeout, j.err)
	}
}

var errGoexit = errors.New("the tool ended without a result")

// callTool is what the innermost middleware calls.
func callTool(ctx context.Context, call ToolCall) (Output, error) {
	j, ok := ctx.Value(jobKey{}).(*job)
	if !ok || call.Name != j.call.Name {
		return Output{}, errors.New("tool middleware must pass on its context and the tool's name")
	}
	if !bytes.Equal(call.Args, j.call.Args) {
		var err error
		if call.Args, err = j.validate(call.Args); err != nil {
			return Output{}, err
		}
		if needs := j.spec.NeedsApproval; needs != nil && needs(call.Args) && !jsonx.Equal(call.Args, j.call.Args) {
			return Output{}, fmt.Errorf("not run: the host changed the arguments to some that were not approved: %w", ErrNeedsApproval)
		}
	}
	if j.run != nil && j.run.wrapsTools {
		ctx = context.WithValue(ctx, insideToolKey{}, j)
		call.Args = bytes.Clone(call.Args) // middleware may use them again
	}
	return j.entry.tool.Call(ctx, call.Args)
}

// idempotencyKey names a model's call by its place in the log. A call made inside
// a tool has no such place, and may come in another order after a crash, so it is
// named by what it asks for.
func (j *job) idempotencyKey() string {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.key == "" && j.outer == nil {
		j.key = j.nonce + "-" + strconv.Itoa(j.step) + "-" + strconv.Itoa(j.index)
	} else if j.key == "" {
		what := j.outer.idempotencyKey() + j.call.Name + string(j.call.Args)
		sum := sha256.Sum256([]byte(what))
		j.key = fmt.Sprintf("%x-%d", sum[:16], j.outer.count(what))
	}
	return j.key
}

func (j *job) count(what string) int {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.inner == nil {
		j.inner = map[string]int{}
	}
	j.inner[what]++
	return j.inner[what]
}

// result returns the message for the model, with at most limit bytes of text.
func (j *job) result(limit int) Message {
	m := Message{Role: RoleTool, CallID: j.call.ID, ToolName: j.call.Name, Parts: j.out.Parts, Final: j.out.Final}
	if j.abort != nil {
		m = failure(j.call, "the tool ended the turn")
	} else if j.err != nil {
		m = failure(j.call, j.err.Error())
	}
	if m.Parts = resultContent(m.Parts); !m.Final {
		m.Parts = clipped(m.Parts, limit)
	}
	return m
}

// hint shows the call on one line, by its first string argument.
func (j *job) hint() string {
	if j.entry == nil {
		return j.call.Name + "()"
	}
	return j.call.Name + "(" + j.entry.schema.Hint(j.call.Args) + ")"
}
