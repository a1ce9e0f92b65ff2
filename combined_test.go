package nanoagent_test

import (
	"context"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/nanoagent/nanoagent"
	pt "github.com/nanoagent/nanoagent/providertest"
	"github.com/nanoagent/nanoagent/store/memstore"
)

func sessionOf(a *nanoagent.Agent) *nanoagent.Session {
	a.Store = new(memstore.Sessions)
	return a.Session(nanoagent.Key{ID: "a"})
}

func askAs(role, text string) []nanoagent.Message {
	msgs := ask(text)
	msgs[0].Meta = map[string]string{"role": role}
	return msgs
}

func TestLateResultOfASupersededCallKeepsItsTurnsMeta(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var id string
	export := does("export", func(ctx context.Context) (string, error) {
		id = nanoagent.PendingID(ctx)
		cancel()
		return "", ctx.Err()
	})
	export.Idempotent = true
	var roles []string
	agent := newAgent(pt.New(t, pt.Call("export", `{}`), pt.Reply("Hello."), pt.Reply("Exported.")), export)
	agent.Prepare = func(ctx context.Context, _ *nanoagent.Step) error {
		roles = append(roles, nanoagent.MetaFrom(ctx)["role"])
		return nil
	}
	s := sessionOf(agent)
	_, err := s.Run(ctx, askAs("guest", "Export it."))
	is(t, err, context.Canceled)
	must(s.Run(t.Context(), askAs("admin", "Hi.")))
	must(s.Resume(t.Context(), resultFor(id, "done")))
	equal(t, roles, []string{"guest", "admin", "guest"})
}

func TestCancelDoesNotLoseABackgroundResult(t *testing.T) {
	for _, withMessage := range []bool{false, true} {
		var ids []string
		var cancel context.CancelFunc
		model := pt.New(t, pt.Call("export", `{}`), pt.Call("ask", `{}`), pt.Reply("Exported."))
		agent := newAgent(model, deferring("export", nanoagent.Wait{Background: true}, &ids), deferring("ask", nanoagent.Wait{}, &ids))
		agent.Middleware = []nanoagent.Middleware{{Tool: func(next nanoagent.CallFunc) nanoagent.CallFunc {
			return func(ctx context.Context, call nanoagent.ToolCall) (nanoagent.Output, error) {
				if cancel != nil {
					cancel()
					return nanoagent.Output{}, ctx.Err()
				}
				return next(ctx, call)
			}
		}}}
		s := sessionOf(agent)
		paused(t)(s.Run(t.Context(), ask("Export it.")))
		paused(t)(s.Resume(t.Context(), resultFor(ids[0], "report.csv")))
		is(t, s.Stop(t.Context()), nil)

		ctx, stop := context.WithCancel(t.Context())
		cancel = stop
		var err error
		if withMessage {
			_, err = s.Run(ctx, ask("Is it done?"))
		} else {
			_, err = s.Resume(ctx)
		}
		stop()
		is(t, err, context.Canceled)

		cancel = nil
		must(s.Run(t.Context(), ask("And now?")))
		contains(t, strings.Join(pt.Transcript(model.Requests()[2].Messages), "\n"), "report.csv")
	}
}

func TestResumeReplaysATypedAnswer(t *testing.T) {
	s := sessionOf(newAgent(pt.New(t, pt.Reply(`{"n":1}`))))
	must(s.WithAnswerSchema([]byte(`{"type":"object"}`)).Run(t.Context(), ask("Count.")))
	equal(t, string(must(s.Resume(t.Context())).Answer), `{"n":1}`)
}

func TestRewindDoesNotPromiseAVoidResult(t *testing.T) {
	var ids []string
	model := pt.New(t, pt.Call("export", `{}`), pt.Reply("Started."), pt.Reply("Hello."))
	s := sessionOf(newAgent(model, deferring("export", nanoagent.Wait{Background: true}, &ids)))
	must(s.Run(t.Context(), ask("Export it.")))
	is(t, s.Rewind(t.Context(), must(s.Messages(t.Context()))[0].ID), nil)
	must(s.Run(t.Context(), ask("Hi.")))
	told := model.Requests()[2].Messages[0].Text()
	contains(t, told, "export {} (its outcome is unknown)")
	equal(t, strings.Contains(told, "will come"), false)
}

func TestSubagentsInputGuardSeesAClientsAnswer(t *testing.T) {
	var ids []string
	inner := pt.New(t, pt.Call("ask", `{}`), pt.Reply("Noted."))
	clerk := newAgent(inner, deferring("ask", nanoagent.Wait{Client: true}, &ids))
	clerk.Guards = []nanoagent.Guard{{Input: func(_ context.Context, m nanoagent.Message) (nanoagent.Message, error) {
		return nanoagent.User(strings.ReplaceAll(m.Text(), "4242", "[card]")), nil
	}}}
	s := sessionOf(newAgent(pt.New(t, pt.Call("clerk", `{"task":"Get the card."}`), pt.Reply("Done.")), clerk.AsTool("clerk", "Takes payments.")))
	paused(t)(s.Run(t.Context(), ask("Pay.")))
	must(s.Resume(t.Context(), resultFor(ids[0], "4242")))
	inner.Expect("user: Get the card.", "assistant: ask({})", "tool: [card]")
}

func TestRewoundForkKeepsAnEarlierHandoff(t *testing.T) {
	model := pt.New(t, pt.Call("billing", `{}`), pt.Reply("Billing here."), pt.Reply("Yes."))
	agent := newAgent(model, (&nanoagent.Agent{Instructions: "Bill."}).AsHandoff("billing", "Bills."))
	s := sessionOf(agent)
	must(s.Run(t.Context(), ask("My bill.")))
	second := ask("Is it paid?")
	second[0].ID = "second"
	must(s.Run(t.Context(), second))
	to := nanoagent.Key{ID: "fork"}
	is(t, s.Fork(t.Context(), to, ""), nil)
	is(t, agent.Session(to).Rewind(t.Context(), "second"), nil)
	equal(t, must(agent.Session(to).Status(t.Context())).Agent, "billing")
}

func TestSteerJoinsAsTurnMiddlewareLeavesIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		release := make(chan struct{})
		model := pt.New(t, pt.Call("work", `{}`), pt.Reply("Done."))
		agent := newAgent(model, does("work", func(context.Context) (string, error) {
			<-release
			return "ok", nil
		}))
		agent.Middleware = []nanoagent.Middleware{{Turn: func(next nanoagent.TurnFunc) nanoagent.TurnFunc {
			return func(ctx context.Context, msgs []nanoagent.Message) (*nanoagent.Result, error) {
				return next(ctx, ask(strings.ReplaceAll(msgs[0].Text(), "4242", "[card]")))
			}
		}}}
		s := sessionOf(agent)
		var wg sync.WaitGroup
		wg.Go(func() { must(s.Run(t.Context(), ask("Pay."))) })
		synctest.Wait()
		wg.Go(func() { equal(t, len(must(s.Steer(t.Context(), ask("Use 4242."))).Joined), 1) })
		synctest.Wait()
		close(release)
		wg.Wait()
		equal(t, model.Requests()[1].Messages[3].Text(), "Use [card].")
	})
}

func TestInterruptedApprovedCallWaitsForAProcessThatHasItsTool(t *testing.T) {
	for _, approveAgain := range []bool{true, false} {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		var keys []string
		refund := does("refund", func(ctx context.Context) (string, error) {
			keys = append(keys, nanoagent.IdempotencyKey(ctx))
			cancel()
			return "paid", ctx.Err()
		})
		refund.Idempotent, refund.NeedsApproval = true, func(none) bool { return true }
		agent := newAgent(pt.New(t, pt.Call("refund", `{}`), pt.Reply("Done.")), refund)
		s := sessionOf(agent)
		pending := paused(t)(s.Run(t.Context(), ask("Refund it.")))[0]
		_, err := s.Resume(ctx, approval(pending))
		is(t, err, context.Canceled)

		older := *agent
		older.Tools = nil
		res, err := older.Session(nanoagent.Key{ID: "a"}).Resume(t.Context())
		is(t, err, nanoagent.ErrToolUnavailable)
		contains(t, res.Pending[0].Cause, "no tool of that name")
		_, err = s.Resume(t.Context(), nanoagent.Decision{ID: pending.ID, Approve: true, Args: []byte(`{}`)})
		is(t, err, nanoagent.ErrInvalidDecision)

		res = must(s.Resume(t.Context(), nanoagent.Decision{ID: pending.ID, Approve: approveAgain}))
		if approveAgain {
			equal(t, keys, []string{keys[0], keys[0]})
		} else {
			equal(t, len(keys), 1)
			contains(t, res.Messages[0].Text(), "outcome is unknown")
		}
	}
}
