package providertest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/google/go-cmp/cmp"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/jsonx"
)

// TB is the part of [testing.TB] that a Script needs. The package does not
// import testing for it, so that a program can use a Script too.
type TB interface {
	Helper()
	Errorf(format string, args ...any)
	Cleanup(func())
}

// A Step is what the model does with one request. Write your own to answer
// from the request.
type Step = nanoagent.ChatFunc

// A Script is a provider that plays its steps in order, one per request.
// It is safe for concurrent use.
type Script struct {
	t TB

	mu       sync.Mutex
	steps    []Step
	requests []*nanoagent.Request
}

// New returns a provider that plays steps. It fails t on a request that a real
// vendor would reject, on one request too many, and on steps left unused.
// Outside a test t is nil, and the first two are only errors from Chat.
func New(t TB, steps ...Step) *Script {
	s := &Script{t: t, steps: steps}
	if t != nil {
		t.Helper()
		t.Cleanup(func() {
			t.Helper()
			if used := len(s.Requests()); used < len(steps) {
				t.Errorf("providertest: only %d of the script's %d steps were used", used, len(steps))
			}
		})
	}
	return s
}

// Describe names the script in logs.
func (s *Script) Describe() nanoagent.ModelInfo {
	return nanoagent.ModelInfo{Vendor: "providertest", Model: "script"}
}

// Chat implements [nanoagent.LLMProvider].
func (s *Script) Chat(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	seen := req.Clone()
	seen.OnDelta, seen.Cache = nil, nil
	s.mu.Lock()
	s.requests = append(s.requests, seen)
	n := len(s.requests)
	s.mu.Unlock()

	err := CheckHistory(req.Messages)
	if err == nil && n > len(s.steps) {
		err = fmt.Errorf("the script has only %d steps", len(s.steps))
	}
	if err != nil {
		err = fmt.Errorf("providertest: request %d: %w", n, err)
		if s.t != nil {
			s.t.Errorf("%v\n%s", err, strings.Join(Transcript(req.Messages), "\n"))
		}
		return nil, err
	}
	return s.steps[n-1](ctx, req)
}

// Requests returns the requests so far.
func (s *Script) Requests() []*nanoagent.Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

// Expect fails the test, with a diff, unless the last request's [Transcript] is want.
// It needs the TB given to [New].
func (s *Script) Expect(want ...string) {
	s.t.Helper()
	var got []string
	if reqs := s.Requests(); len(reqs) > 0 {
		got = Transcript(reqs[len(reqs)-1].Messages)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		s.t.Errorf("providertest: the last request differs (-want +got):\n%s", diff)
	}
}

// Reply answers with text, which it streams word by word.
func Reply(text string) Step { return Stream(strings.SplitAfter(text, " ")...) }

// Stream answers with exactly these deltas.
func Stream(deltas ...string) Step {
	return func(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
		for _, d := range deltas {
			if req.OnDelta != nil && d != "" {
				req.OnDelta(nanoagent.Delta{Text: d})
			}
			if err := ctx.Err(); err != nil {
				return nil, err
			}
		}
		return &nanoagent.Response{Message: nanoagent.Assistant(strings.Join(deltas, "")), Finish: nanoagent.FinishStop}, nil
	}
}

// Call asks for a tool. A string is the model's own text for the arguments,
// broken or not; any other value is encoded as JSON.
func Call[Args any](tool string, args Args) Step {
	return func(_ context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
		raw, err := jsonx.Marshal(args)
		if s, ok := any(args).(string); ok {
			raw = []byte(s)
		}
		call := nanoagent.NewToolCall(fmt.Sprint("call_", len(req.Messages)), tool, string(raw))
		return &nanoagent.Response{Message: nanoagent.Assistant("", call), Finish: nanoagent.FinishToolCalls}, err
	}
}

// Together makes one reply of several steps: text and a call, parallel calls,
// or deltas and then a failure.
func Together(steps ...Step) Step {
	return func(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
		all := &nanoagent.Response{Message: nanoagent.Assistant(""), Finish: nanoagent.FinishStop}
		for i, step := range steps {
			resp, err := step(ctx, req)
			if err != nil {
				return nil, err
			}
			for _, p := range resp.Message.Clone().Parts {
				if p.Call != nil {
					p.Call.ID += fmt.Sprint("_", i+1)
				}
				all.Message.Parts = append(all.Message.Parts, p)
			}
			if all.Usage = all.Usage.Add(resp.Usage); resp.Finish != nanoagent.FinishStop {
				all.Finish = resp.Finish
			}
		}
		return all, nil
	}
}

// Respond returns resp as it is. Inside [Together] it sets a reply's usage or finish.
func Respond(resp nanoagent.Response) Step {
	return func(context.Context, *nanoagent.Request) (*nanoagent.Response, error) {
		out := resp
		out.Message = resp.Message.Clone()
		if out.Finish == "" {
			out.Finish = nanoagent.FinishStop
		}
		return &out, nil
	}
}

// Fail returns err, such as [nanoagent.ErrRateLimit] or a [nanoagent.ProviderError].
func Fail(err error) Step {
	if err == nil {
		err = errors.New("providertest: scripted failure")
	}
	return func(context.Context, *nanoagent.Request) (*nanoagent.Response, error) { return nil, err }
}

// Hang waits until the request is cancelled.
func Hang() Step {
	return func(ctx context.Context, _ *nanoagent.Request) (*nanoagent.Response, error) {
		<-ctx.Done()
		return nil, ctx.Err()
	}
}
