package nanoagent_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nanoagent/nanoagent"
	pt "github.com/nanoagent/nanoagent/providertest"
)

// deferring returns a tool that waits as w says, and notes each id that it hands out.
func deferring(name string, w nanoagent.Wait, ids *[]string) *nanoagent.FuncTool[none, string] {
	return does(name, func(ctx context.Context) (string, error) {
		*ids = append(*ids, nanoagent.PendingID(ctx))
		return "", nanoagent.Defer(w)
	})
}

func resultFor(id, text string) nanoagent.Decision {
	return nanoagent.Decision{ID: id, Result: &nanoagent.Output{Parts: []nanoagent.Part{nanoagent.Text(text)}}}
}

func approval(p nanoagent.Pending) nanoagent.Decision {
	return nanoagent.Decision{ID: p.ID, Approve: true}
}

func guarded(name string, ran *[]int) *nanoagent.FuncTool[number, string] {
	tool := recorder(name, ran)
	tool.NeedsApproval = func(number) bool { return true }
	return tool
}

func paused(t *testing.T) func(*nanoagent.Result, error) []nanoagent.Pending {
	return func(res *nanoagent.Result, err error) []nanoagent.Pending {
		t.Helper()
		is(t, err, nanoagent.ErrPaused)
		return res.Pending
	}
}

func lastPrompt(model *pt.Script) string {
	requests := model.Requests()
	return promptOf(requests[len(requests)-1])
}

func transcriptOf(t *testing.T, s *nanoagent.Session) string {
	return strings.Join(pt.Transcript(must(s.Messages(t.Context()))), "\n")
}

func withMeta(text, role string) []nanoagent.Message {
	m := nanoagent.User(text)
	m.Meta = map[string]string{"role": role}
	return []nanoagent.Message{m}
}

func TestResultsComeInAnyOrder(t *testing.T) {
	var ids []string
	var ran []int
	model := pt.New(t, pt.Together(pt.Call("browser", ``), pt.Call("hook", ``), pt.Call("write", number{1})), pt.Reply("ok"))
	s := newAgent(model, recorder("write", &ran), deferring("hook", nanoagent.Wait{}, &ids),
		deferring("browser", nanoagent.Wait{Client: true, Payload: []byte(`{"q": 1}`)}, &ids)).Session(key)
	p := paused(t)(s.Run(t.Context(), ask("go")))
	equal(t, []string{p[0].ID, p[1].ID}, ids)
	equal(t, fmt.Sprint(p[0].Kind, " ", p[1].Kind, " ", string(p[0].Payload), ran), `client host {"q":1}[1]`)
	equal(t, must(s.Status(t.Context())).Pending, p)

	for _, wrong := range []nanoagent.Decision{approval(p[0]), {ID: p[0].ID}, {ID: p[0].ID, Error: "x", Args: []byte("{}")}} {
		_, err := s.Resume(t.Context(), resultFor(ids[1], "lost"), wrong)
		is(t, err, nanoagent.ErrInvalidDecision)
	}
	equal(t, paused(t)(s.Resume(t.Context(), resultFor(ids[1], "paid"))), p[:1])
	must(s.Resume(t.Context(), nanoagent.Decision{ID: ids[0], Error: "denied"}))
	contains(t, lastPrompt(model), "tool: Error: denied\ntool: paid\ntool: done")
	contains(t, transcriptOf(t, s), "tool: Error: denied\ntool: paid\ntool: done")
	_, err := s.Resume(t.Context(), resultFor(ids[1], "twice"))
	is(t, err, nanoagent.ErrUnknownDecision)
	equal(t, len(ids), 2)
}

func TestMiddlewareSeesADeferredResult(t *testing.T) {
	for _, background := range []bool{false, true} {
		var ids []string
		model := pt.New(nil, pt.Call("hook", ``), pt.Reply("ok"), pt.Reply("ok"))
		a := newAgent(model, deferring("hook", nanoagent.Wait{Background: background}, &ids))
		a.Middleware = []nanoagent.Middleware{{Tool: func(next nanoagent.CallFunc) nanoagent.CallFunc {
			return func(ctx context.Context, call nanoagent.ToolCall) (nanoagent.Output, error) {
				out, err := next(ctx, call)
				equal(t, errors.Is(err, nanoagent.ErrDeferred), err != nil)
				return nanoagent.Output{Parts: []nanoagent.Part{nanoagent.Text(strings.ToUpper(out.Text()))}}, err
			}
		}}}
		_, _ = a.Session(key).Run(t.Context(), ask("go"))
		must(a.Session(key).Resume(t.Context(), resultFor(ids[0], "paid")))
		contains(t, lastPrompt(model), "PAID")
	}
}

func TestWaitsTimeOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var ids []string
		model := pt.New(t, pt.Together(pt.Call("hook", ``), pt.Call("job", ``)), pt.Reply("late"), pt.Reply("gave up"))
		s := newAgent(model, deferring("hook", nanoagent.Wait{Timeout: time.Minute}, &ids),
			deferring("job", nanoagent.Wait{Timeout: time.Hour, Background: true}, &ids)).Session(key)
		paused(t)(s.Run(t.Context(), ask("go")))
		for _, want := range []string{"late", "gave up"} {
			status := must(s.Status(t.Context()))
			equal(t, status.Ready, false)
			time.Sleep(time.Until(status.WakeAt))
			status = must(s.Status(t.Context()))
			equal(t, status.Ready && status.Pending == nil, true)
			_, err := s.Resume(t.Context(), resultFor(ids[0], "too late"))
			is(t, err, nanoagent.ErrUnknownDecision)
			equal(t, must(s.Resume(t.Context())).Text(), want)
		}
		equal(t, strings.Count(lastPrompt(model), "no result came in time"), 2)
		equal(t, must(s.Status(t.Context())).WakeAt, time.Time{})
	})
}

// The process dies after the tool has handed out its id, and before its wait is stored.
func TestResultSurvivesACrashBeforeItsWait(t *testing.T) {
	for _, resumedFirst := range []bool{false, true} {
		var ids []string
		model := pt.New(nil, pt.Call("hook", ``), pt.Reply("one"), pt.Reply("two"))
		a := newAgent(model, deferring("hook", nanoagent.Wait{}, &ids))
		dying := *a
		dying.Store = &dyingStore{a.Store, 4}
		_, err := dying.Session(key).Run(t.Context(), ask("go"))
		is(t, err, errCrash)
		if resumedFirst {
			must(a.Session(key).Resume(t.Context()))
			contains(t, lastPrompt(model), "outcome is unknown")
		}
		equal(t, must(a.Session(key).Status(t.Context())).Expected, ids)
		must(a.Session(key).Resume(t.Context(), resultFor(ids[0], "paid")))
		contains(t, lastPrompt(model), "paid")
		equal(t, len(ids), 1)
		equal(t, must(a.Session(key).Status(t.Context())).Expected, nil)
	}
}

func TestBackgroundResultWaitsBehindAnOpenTurn(t *testing.T) {
	var ids, roles []string
	var ran []int
	model := pt.New(t, pt.Call("job", ``), pt.Reply("started"), pt.Call("pay", number{1}), pt.Reply("paid"), pt.Reply("it is done"))
	a := newAgent(model, guarded("pay", &ran), deferring("job", nanoagent.Wait{Background: true}, &ids))
	a.Prepare = func(ctx context.Context, _ *nanoagent.Step) error {
		roles = append(roles, nanoagent.MetaFrom(ctx)["role"])
		return nil
	}
	s := a.Session(key)
	equal(t, must(s.Run(t.Context(), withMeta("export", "admin"))).Text(), "started")
	is(t, s.Append(t.Context(), ask("a note")), nil)
	is(t, s.Reset(t.Context()), nil)
	equal(t, must(s.Status(t.Context())).Background[0].ID, ids[0])

	p := paused(t)(s.Run(t.Context(), withMeta("pay", "guest")))
	equal(t, paused(t)(s.Resume(t.Context(), resultFor(ids[0], "report.csv"))), p)
	res := must(s.Resume(t.Context(), approval(p[0])))
	equal(t, fmt.Sprint(res.Text(), res.More, ran), "paidtrue [1]")
	equal(t, must(s.Resume(t.Context())).Text(), "it is done")
	contains(t, lastPrompt(model), "report.csv")
	equal(t, roles, []string{"admin", "admin", "guest", "guest", "admin"})
	equal(t, must(s.Resume(t.Context())).Replayed, true)
}

func TestApproverEditsTheArguments(t *testing.T) {
	var ran []int
	pay := guarded("pay", &ran)
	pay.Describe = func(_ context.Context, in number) string { return fmt.Sprint("Pay $", in.N) }
	pay.Check = func(ctx context.Context, in number) error {
		if _, ok := nanoagent.KeyFrom(ctx); !ok || in.N > 100 {
			return errors.New("more than the order")
		}
		return nil
	}
	for _, inSubagent := range []bool{false, true} {
		ran = nil
		model := pt.New(t, pt.Call("pay", number{500}), pt.Call("pay", number{90}), pt.Reply("ok"))
		a := newAgent(model, pay)
		if inSubagent {
			a = newAgent(pt.New(t, delegate, pt.Reply("ok")), a.AsTool("sub", ""))
		}
		s := a.Session(key)
		p := paused(t)(s.Run(t.Context(), ask("go")))[0]
		equal(t, p.Summary, "Pay $90")
		for _, bad := range []string{`{"n":"x"}`, `{"n":101}`, `[1]`, `{"n":`} {
			_, err := s.Resume(t.Context(), nanoagent.Decision{ID: p.ID, Approve: true, Args: []byte(bad)})
			is(t, err, nanoagent.ErrInvalidDecision)
		}
		_, err := s.Resume(t.Context(), resultFor(p.ID, "forged"))
		is(t, err, nanoagent.ErrInvalidDecision)
		must(s.Resume(t.Context(), nanoagent.Decision{ID: p.ID, Approve: true, Args: []byte(`{"n": "40"}`)}))
		equal(t, ran, []int{40})
		contains(t, lastPrompt(model), "not run: more than the order", `{"n":40}`)
		if strings.Contains(lastPrompt(model)+transcriptOf(t, s), `{"n":90}`) {
			t.Errorf("the old arguments remain:\n%s", transcriptOf(t, s))
		}
	}
}

func TestDecideSettlesEveryKindOfWait(t *testing.T) {
	for _, stored := range []bool{false, true} {
		var ids, asked []string
		var ran []int
		child := newAgent(pt.New(t, pt.Call("pay", number{1}), pt.Call("hook", ``), pt.Reply("found")), guarded("pay", &ran), deferring("hook", nanoagent.Wait{}, &ids))
		a := newAgent(pt.New(t, pt.Together(pt.Call("pay", number{2}), delegate), pt.Reply("ok")), guarded("pay", &ran), child.AsTool("sub", ""))
		a.Decide = func(_ context.Context, p nanoagent.Pending) (nanoagent.Decision, error) {
			if asked = append(asked, fmt.Sprint(p.Kind, p.Path)); p.Kind == nanoagent.PendingApproval {
				return nanoagent.Decision{Approve: true, Args: []byte(`{"n":7}`)}, nil
			}
			equal(t, p.ID, ids[0])
			return resultFor("", "paid"), nil
		}
		run := a.Run
		if stored {
			run = a.Session(key).Run
		}
		res := must(run(t.Context(), ask("go")))
		equal(t, asked, []string{"approval[]", "approval[sub]", "host[sub]"})
		equal(t, ran, []int{7, 7})
		equal(t, string(res.Messages[0].ToolCalls()[0].Args), `{"n":7}`)
	}

	res, err := newAgent(pt.New(t, pt.Call("hook", ``)), deferring("hook", nanoagent.Wait{Background: true}, new([]string))).Run(t.Context(), ask("go"))
	contains(t, fmt.Sprint(err), "Agent.Decide")
	is(t, pt.CheckHistory(append(ask("go"), res.Messages...)), nil)
}

func TestSubagentPausesTheSession(t *testing.T) {
	var ran []int
	var ids []string
	inner := newAgent(pt.New(t, pt.Call("write", number{1}), pt.Call("pay", number{2}), pt.Call("hook", ``), pt.Reply("deep")),
		recorder("write", &ran), guarded("pay", &ran), deferring("hook", nanoagent.Wait{Client: true}, &ids))
	middle := newAgent(pt.New(t, pt.Call("inner", nanoagent.Task{Task: "x"}), pt.Together(pt.Reply("found"), using(7, 0))), inner.AsTool("inner", ""))
	s := newAgent(pt.New(t, delegate, pt.Reply("ok")), middle.AsTool("sub", "")).Session(key)

	p := paused(t)(s.Run(t.Context(), ask("go")))
	equal(t, p[0].Path, []string{"sub", "inner"})
	equal(t, paused(t)(s.Resume(t.Context())), p)
	p = paused(t)(s.Resume(t.Context(), approval(p[0])))
	equal(t, must(s.Resume(t.Context(), resultFor(p[0].ID, "yes"))).Usage.InputTokens, 7)
	equal(t, ran, []int{1, 2})
	equal(t, len(must(s.Messages(t.Context()))), 4)
}

func TestCancelIsNoWorseThanACrash(t *testing.T) {
	for _, idempotent := range []bool{true, false} {
		ctx, cancel := context.WithCancel(t.Context())
		var keys []string
		var ran []int
		pay := does("pay", func(ctx context.Context) (string, error) {
			keys = append(keys, nanoagent.IdempotencyKey(ctx))
			cancel()
			return "paid", ctx.Err()
		})
		pay.Idempotent = idempotent
		s := newAgent(pt.New(t, pt.Together(pt.Call("pay", ``), pt.Call("write", number{1})), pt.Reply("ok")), pay, recorder("write", &ran)).Session(key)
		res, err := s.Run(ctx, ask("go"))
		is(t, err, context.Canceled)
		is(t, pt.CheckHistory(append(ask("go"), res.Messages...)), nil)

		must(s.Resume(t.Context()))
		equal(t, ran, []int{1})
		equal(t, len(keys) == 2 && keys[0] == keys[1], idempotent)
		equal(t, strings.Contains(transcriptOf(t, s), "unknown"), !idempotent)
	}
}

func TestApprovedCallRunsAsApprovedOrStaysPending(t *testing.T) {
	type notifying struct {
		N      int  `json:"n"`
		Notify bool `json:"notify" jsonschema:"default=true"`
	}
	type stricter struct {
		N int `json:"n" jsonschema:"maximum=1"`
	}
	var got []notifying
	newer := nanoagent.NewTool("pay", "", func(_ context.Context, in notifying) (string, error) { got = append(got, in); return "", nil })
	a := newAgent(pt.New(t, pt.Call("pay", number{5}), pt.Reply("ok")), guarded("pay", new([]int)))
	replica := func(tools ...nanoagent.Tool) *nanoagent.Session {
		b := *a
		b.Tools = nanoagent.NewRegistry(tools...)
		return b.Session(key)
	}
	p := paused(t)(a.Session(key).Run(t.Context(), ask("go")))[0]
	for cause, s := range map[string]*nanoagent.Session{"no tool": replica(), "does not take": replica(echo[stricter]("pay"))} {
		res, err := s.Resume(t.Context(), approval(p))
		is(t, err, nanoagent.ErrToolUnavailable)
		contains(t, res.Pending[0].Cause, cause)
		equal(t, must(s.Status(t.Context())).Pending, res.Pending)
	}
	must(replica(newer).Resume(t.Context()))
	equal(t, got, []notifying{{N: 5}})
}

func TestAbandonedCallDoesNotRunAgain(t *testing.T) {
	runs := 0
	pay := does("pay", func(context.Context) (string, error) { runs++; return "", nil })
	pay.Idempotent = true
	model := pt.New(t, pt.Call("pay", ``), pt.Reply("ok"))
	a := newAgent(model, pay)
	dying := *a
	dying.Store = &dyingStore{a.Store, 3}
	_, _ = dying.Session(key).Run(t.Context(), ask("go"))
	is(t, a.Session(key).Abandon(t.Context()), nil)
	must(a.Session(key).Resume(t.Context()))
	equal(t, runs, 1)
	contains(t, lastPrompt(model), "outcome is unknown")
}
