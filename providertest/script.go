package providertest

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/google/go-cmp/cmp"

	"github.com/nanoagent/nanoagent"
)

// TB is the part of [testing.TB] that a Script needs. The package does not
// import testing for it, so that a program can use a Script too.
type TB interface {
	Helper()
	Errorf(format string, args ...any)
	Cleanup(func())
}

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
	var last []nanoagent.Message
	if reqs := s.Requests(); len(reqs) > 0 {
		last = reqs[len(reqs)-1].Messages
	}
	expect(s.t, last, want)
}

func expect(t TB, last []nanoagent.Message, want []string) {
	t.Helper()
	if diff := cmp.Diff(want, Transcript(last)); diff != "" {
		t.Errorf("providertest: the last request differs (-want +got):\n%s", diff)
	}
}
