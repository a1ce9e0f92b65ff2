package nanoagent_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/nanoagent/nanoagent"
	pt "github.com/nanoagent/nanoagent/providertest"
)

// A storm is a model and tools that fail in every way they can.
type storm struct {
	t      *testing.T
	rand   *rand.Rand
	cancel context.CancelFunc

	merges           bool // the host keeps the history
	last             *nanoagent.Request
	answer           string // of the last reply, if that was a whole one
	serial, failures int

	mu       sync.Mutex
	runnable map[int]bool // calls that the model finished and that have not run
}

func (s *storm) Chat(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
	if err := pt.CheckHistory(req.Messages); err != nil {
		s.t.Errorf("promise 2: %v", err)
	}
	// After two failures in a row, a session tries whether some message is to blame.
	probing := func(req *nanoagent.Request) bool { return strings.Contains(promptOf(req), "left out here") }
	if s.last != nil && !extends(req.Messages, s.last.Messages, s.merges) && (s.failures < 2 || !probing(req)) && !probing(s.last) {
		s.t.Errorf("promise 5:\n%s", cmp.Diff(s.last.Messages, req.Messages))
	}
	s.last, s.answer = req.Clone(), ""
	faults := []pt.Step{
		pt.Fail(nanoagent.ErrRateLimit), pt.Fail(nanoagent.ErrAuth), pt.Reply(" "), pt.Reply("<tool_call>{}</tool_call>"),
		pt.Together(pt.Reply("half an"), pt.Fail(nanoagent.ErrCutStream)),
		pt.Together(pt.Reply("half an"), finish(nanoagent.FinishLength)),
		pt.Together(pt.Reply("No."), pt.Call("write", number{-1}), finish(nanoagent.FinishContentFilter)),
	}
	switch n := s.rand.IntN(20); {
	case n < len(faults):
		s.failures++
		return faults[n](ctx, req)
	case n == 7:
		s.cancel()
		return pt.Hang()(ctx, req)
	case n < 11:
		s.answer = fmt.Sprint("answer <", s.rand.Int(), ">")
		return pt.Reply("<think>hm</think>"+s.answer)(ctx, req)
	default:
		return s.calls(), nil
	}
}

func (s *storm) calls() *nanoagent.Response {
	pick := func(from ...string) string { return from[s.rand.IntN(len(from))] }
	resp := &nanoagent.Response{Finish: nanoagent.Finish(pick("tool_calls", "tool_calls", "stop", "length"))}
	calls := make([]nanoagent.ToolCall, 1+s.rand.IntN(4))
	for i := range calls {
		s.serial++
		form := pick(`{"n": %d}`, `{'n':"%d",}`, `{"n":%d}`, `{"n":%d`, `{"n":%d,"x":"<"}`, `[%d]`)
		calls[i] = nanoagent.ToolCall{ID: pick("", "same", "same_2", fmt.Sprint(s.serial)), Name: pick("read", "read", "write", "guarded", "no.such", ""), Args: fmt.Appendf(nil, form, s.serial)}
		cut := resp.Finish == nanoagent.FinishLength && i == len(calls)-1
		s.runnable[s.serial] = !cut && strings.HasSuffix(form, "}") && !strings.Contains(form, "x")
	}
	resp.Message = nanoagent.Assistant(pick("", " ", "Let me see."), calls...)
	return resp
}

func (s *storm) tool(ctx context.Context, in number) (string, error) {
	s.mu.Lock()
	if !s.runnable[in.N] {
		s.t.Errorf("promise 3 or 4: call %d ran", in.N)
	}
	s.runnable[in.N] = false
	s.mu.Unlock()
	switch in.N % 7 {
	case 0:
		panic("tool")
	case 1:
		s.cancel()
		return "", ctx.Err()
	case 2:
		return "", errors.New("")
	}
	return strings.Repeat("\xff<", in.N%7-3), nil
}

// extends may allow an unanswered user message to gain the next one's parts.
func extends(next, prev []nanoagent.Message, merges bool) bool {
	n := len(prev) - 1
	if len(next) <= n || !cmp.Equal(next[:n], prev[:n]) || len(next[n].Parts) < len(prev[n].Parts) {
		return false
	}
	return cmp.Equal(next[n], prev[n]) || merges && cmp.Equal(next[n].Parts[:len(prev[n].Parts)], prev[n].Parts)
}

func TestPromisesHoldInAStorm(t *testing.T) {
	for seed := range uint64(300) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			s := &storm{t: t, merges: seed%4 > 1, rand: rand.New(rand.NewPCG(seed, 1)), runnable: map[int]bool{}}
			read, guarded := nanoagent.NewTool("read", "", s.tool), nanoagent.NewTool("guarded", "", s.tool)
			read.ReadOnly, guarded.NeedsApproval = true, func(number) bool { return true }
			a := newAgent(s, read, guarded, nanoagent.NewTool("write", "", s.tool))
			a.Limits.Iterations, a.Limits.Retries, a.Limits.MemoryWindow = 4, 1, 1000

			var history []nanoagent.Message
			var pending []nanoagent.Pending
			for turn := range 6 {
				ctx, cancel := context.WithCancel(t.Context())
				s.cancel = cancel
				input := ask(fmt.Sprint("turn ", turn))
				var res *nanoagent.Result
				var err error
				switch {
				case pending != nil && s.rand.IntN(3) > 0:
					res, err = a.Session(key).Resume(ctx, nanoagent.Decision{ID: pending[0].ID, Approve: s.rand.IntN(2) == 0})
				case seed%4 == 0:
					res, err = a.Session(key).Run(ctx, input)
				case seed%4 == 1:
					res, err = s.watch(a.Session(key).Stream(ctx, input))
				case seed%4 == 2:
					res, err = a.Run(ctx, slices.Concat(history, input))
				default:
					res, err = s.watch(a.Stream(ctx, slices.Concat(history, input)))
				}
				cancel()
				if err == nil && (s.answer == "" || res.Text() != s.answer) {
					t.Errorf("promise 1: nil error beside %q", res.Text())
				}
				history, pending = slices.Concat(history, input, res.Messages), res.Pending
				if seed%4 > 1 {
					if err := pt.CheckHistory(append(input, res.Messages...)); err != nil {
						t.Errorf("promise 2: %v", err)
					}
				}
			}
		})
	}
}

// watch cancels at a random event, and checks that the text shown is the answer.
func (s *storm) watch(events func(func(nanoagent.Event, error) bool)) (res *nanoagent.Result, err error) {
	var shown string
	cancelAt := s.rand.IntN(40)
	for e, eventErr := range events {
		if cancelAt--; cancelAt == 0 {
			s.cancel()
		}
		switch e.Kind {
		case nanoagent.EventStep, nanoagent.EventReset:
			shown = ""
		case nanoagent.EventText:
			shown += e.Text
		}
		res, err = e.Result, eventErr
	}
	if err == nil && shown != res.Text() {
		s.t.Errorf("showed %q of %q", shown, res.Text())
	}
	return res, err
}
