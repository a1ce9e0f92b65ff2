package providertest

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/nanoagent/nanoagent"
)

// patience is how long "promptly" may take on a loaded machine.
const patience = 15 * time.Second

// A Runner is a [TB] with subtests, as *[testing.T] is.
type Runner[T any] interface {
	TB
	Run(name string, f func(T)) bool
}

// Conformance checks a provider against the contract of [nanoagent.LLMProvider],
// in subtests, with and without deltas.
//
// connect returns a new provider whose vendor is played by the given step. For one
// of the four usual protocols, point the provider at [NewServerFunc](t, vendor).
// For any other, write a fake that decodes a request, calls vendor, and encodes
// its deltas and its response or error.
//
// skip names the subtests of what the protocol lacks, such as "files" or "live_deltas".
func Conformance[T Runner[T]](t T, connect func(t T, vendor Step) nanoagent.LLMProvider, skip ...string) {
	t.Helper()
	cases := conformanceCases()
	for _, name := range skip {
		if !slices.ContainsFunc(cases, func(c conformanceCase) bool { return c.name == name }) {
			t.Errorf("providertest: there is no subtest %q to skip", name)
		}
	}
	for _, c := range cases {
		if slices.Contains(skip, c.name) {
			continue
		}
		t.Run(c.name, func(t T) {
			for _, mode := range []string{"whole", "stream"} {
				if mode == "whole" && c.streamOnly {
					continue
				}
				t.Run(mode, func(t T) {
					tr := &trial{TB: t, stream: mode == "stream", over: make(chan struct{})}
					defer close(tr.over)
					tr.provider = connect(t, tr.vendor)
					c.run(tr)
				})
			}
		})
	}
}

type conformanceCase struct {
	name       string
	run        func(*trial)
	streamOnly bool
}

// A trial is one subtest's provider, and the vendor behind it.
type trial struct {
	TB
	provider nanoagent.LLMProvider
	stream   bool
	over     chan struct{} // frees the steps that a broken provider left waiting

	mu   sync.Mutex
	step Step
	seen []*nanoagent.Request // since the step was set
}

func (t *trial) vendor(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
	t.mu.Lock()
	t.seen = append(t.seen, req.Clone())
	step := t.step
	t.mu.Unlock()
	return step(ctx, req)
}

func (t *trial) play(steps ...Step) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.step, t.seen = steps[0], nil; len(steps) > 1 {
		t.step = Together(steps...)
	}
}

// received returns the request that reached the vendor, which must be the only one.
func (t *trial) received() *nanoagent.Request {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.seen) != 1 {
		t.Errorf("Chat must make one attempt, and the vendor got %d requests", len(t.seen))
		return &nanoagent.Request{}
	}
	return t.seen[0]
}

// await is a step that says nothing until ready is closed.
func (t *trial) await(ready <-chan struct{}) Step {
	return func(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
		select {
		case <-ready:
		case <-t.over:
		case <-ctx.Done():
		}
		return Stream("")(ctx, req)
	}
}

// An outcome is what one call of Chat did.
type outcome struct {
	resp            *nanoagent.Response
	err             error
	text, reasoning string               // of the deltas
	arguments       map[callLabel]string // likewise
}

type callLabel struct{ id, name string }

func (o *outcome) add(d nanoagent.Delta) {
	o.text, o.reasoning = o.text+d.Text, o.reasoning+d.Reasoning
	if d.Call != nil {
		o.arguments[callLabel{d.Call.ID, d.Call.Name}] += d.Args
	} else if d.Args != "" {
		o.arguments[callLabel{}] += d.Args
	}
}

// chat calls the provider, and checks what must hold of every call.
func (t *trial) chat(ctx context.Context, req *nanoagent.Request) outcome {
	before := req.Clone()
	done := make(chan outcome, 1)
	var strayed atomic.Bool
	go func() { done <- t.watch(ctx, req, &strayed) }()
	var out outcome
	select {
	case out = <-done:
	case <-time.After(patience):
		t.Errorf("Chat did not return within %v", patience)
		return outcome{err: context.DeadlineExceeded}
	}
	if strayed.Load() {
		t.Errorf("OnDelta must be called from Chat's own goroutine")
	}
	after := *req
	before.OnDelta, before.Cache, after.OnDelta, after.Cache = nil, nil, nil, nil
	if diff := cmp.Diff(*before, after); diff != "" {
		t.Errorf("Chat changed the request (-before +after):\n%s", diff)
	}
	if out.err != nil {
		return out
	}
	if out.resp == nil {
		t.Errorf("Chat returned neither a response nor an error")
		out.resp = &nanoagent.Response{}
	}
	if out.text+out.reasoning != "" { // a provider may be unable to stream
		t.equal("the deltas' text", out.resp.Message.Text(), out.text)
		t.equal("the deltas' reasoning", out.resp.Message.Reasoning(), out.reasoning)
	}
	if out.resp.Finish != nanoagent.FinishLength { // the response may leave out a call that was cut
		t.checkStreamedArguments(out)
	}
	return out
}

// checkStreamedArguments compares the arguments that came as deltas, if any did, with the reply's.
func (t *trial) checkStreamedArguments(out outcome) {
	calls := out.resp.Message.ToolCalls()
	for label, args := range out.arguments {
		i := slices.IndexFunc(calls, func(c nanoagent.ToolCall) bool { return c.ID == label.id && c.Name == label.name })
		if i < 0 {
			t.Errorf("deltas came for the call %q to %q, which the reply does not have", label.id, label.name)
			continue
		}
		want := calls[i].RawArgs
		if want == "" {
			want = string(calls[i].Args)
		}
		// NewToolCall evens out spaces and escapes.
		t.equal("the deltas' arguments", nanoagent.NewToolCall(label.id, label.name, want), nanoagent.NewToolCall(label.id, label.name, args))
	}
}

func (t *trial) watch(ctx context.Context, req *nanoagent.Request, strayed *atomic.Bool) (out outcome) {
	defer func() {
		if p := recover(); p != nil {
			t.Errorf("Chat panicked: %v", p)
			out.err = fmt.Errorf("panic: %v", p)
		}
	}()
	out.arguments = map[callLabel]string{}
	if own, next := goroutine(), req.OnDelta; t.stream {
		req.OnDelta = func(d nanoagent.Delta) {
			if goroutine() != own {
				strayed.Store(true)
			} else {
				out.add(d)
			}
			if next != nil {
				next(d)
			}
		}
	}
	out.resp, out.err = t.provider.Chat(ctx, req)
	return out
}

// goroutine returns the first words of a stack trace, such as "goroutine 7".
func goroutine() string {
	var buf [40]byte
	name, _, _ := strings.Cut(string(buf[:runtime.Stack(buf[:], false)]), " [")
	return name
}

// reply plays steps as one reply to req, which must succeed.
func (t *trial) reply(req *nanoagent.Request, steps ...Step) *nanoagent.Response {
	t.play(steps...)
	out := t.chat(context.Background(), req)
	if out.err != nil {
		t.Errorf("Chat failed: %v", out.err)
		return &nanoagent.Response{}
	}
	return out.resp
}

// failure plays steps as one reply, and returns Chat's error.
func (t *trial) failure(steps ...Step) error {
	t.play(steps...)
	err := t.chat(context.Background(), question("Hello.")).err
	t.received()
	return err
}

func (t *trial) equal(what string, want, got any) {
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}
