package nanoagent_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/nanoagent/nanoagent"
	pt "github.com/nanoagent/nanoagent/providertest"
	"github.com/nanoagent/nanoagent/store/memstore"
)

var errCrash = errors.New("crash")

// A dyingStore keeps so many records more, and then none.
type dyingStore struct {
	nanoagent.SessionStore
	left int
}

type dyingLease struct {
	nanoagent.Lease
	store *dyingStore
}

func (s *dyingStore) Hold(ctx context.Context, key nanoagent.Key) (nanoagent.Lease, error) {
	lease, err := s.SessionStore.Hold(ctx, key)
	return dyingLease{lease, s}, err
}

func (l dyingLease) Append(ctx context.Context, records ...nanoagent.Record) error {
	n := min(len(records), l.store.left)
	l.store.left -= n
	if err := l.Lease.Append(ctx, records[:n]...); err != nil || n == len(records) {
		return err
	}
	return errCrash
}

func withID(id, text string) []nanoagent.Message {
	m := nanoagent.User(text)
	m.ID = id
	return []nanoagent.Message{m}
}

func TestSessionKeepsTheConversation(t *testing.T) {
	model := pt.New(t, pt.Reply("Hi"), pt.Reply("Ann"))
	a := newAgent(model)
	a.Briefing = nil
	must(a.Session(key).Run(t.Context(), ask("I am Ann")))
	must(a.Session(key).Run(t.Context(), ask("Who am I?")))
	equal(t, pt.Transcript(must(a.Session(key).Messages(t.Context()))), []string{"user: I am Ann", "assistant: Hi", "user: Who am I?", "assistant: Ann"})
	reqs := model.Requests()
	equal(t, reqs[1].Messages[0], reqs[0].Messages[0])
	contains(t, reqs[1].Messages[2].Text(), "Who am I?\n\n<context>\nTime: ")
}

func TestTurnsQueue(t *testing.T) {
	a := newAgent(nanoagent.ChatFunc(func(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
		return pt.Reply(req.Messages[len(req.Messages)-1].Text())(ctx, req)
	}))
	var wg sync.WaitGroup
	for i := range 20 {
		wg.Go(func() { must(a.Session(key).Run(t.Context(), ask(fmt.Sprint(i)))) })
	}
	wg.Wait()
	msgs := must(a.Session(key).Messages(t.Context()))
	equal(t, len(msgs), 40)
	for pair := range slices.Chunk(msgs, 2) {
		equal(t, pair[1].Text(), pair[0].Text())
	}
}

func TestRedeliveredTurnRunsOnce(t *testing.T) {
	s := newAgent(pt.New(t, pt.Fail(nanoagent.ErrAuth), pt.Reply("one"), pt.Together(pt.Reply("tw"), finish(nanoagent.FinishLength)))).Session(key)
	_, err := s.Resume(t.Context())
	is(t, err, nanoagent.ErrNoTurn)
	_, err = s.Run(t.Context(), withID("1", "a"))
	is(t, err, nanoagent.ErrAuth)
	equal(t, must(s.Status(t.Context())), nanoagent.Status{Open: true, TurnID: "1"})
	equal(t, must(s.Run(t.Context(), withID("1", "a"))).Replayed, false)
	for range 2 {
		res, err := s.Run(t.Context(), withID("2", "b"))
		is(t, err, nanoagent.ErrTruncated)
		equal(t, res.Text(), "tw")
	}
	is(t, s.Reset(t.Context()), nil)
	events, res, err := collect(s.Stream(t.Context(), withID("1", "a")))
	is(t, err, nil)
	equal(t, events, []string{"text one", "result"})
	equal(t, res.Replayed, true)
	equal(t, len(must(s.Messages(t.Context()))), 4)
}

func TestApproval(t *testing.T) {
	var ran []int
	pay := recorder("pay", &ran)
	pay.NeedsApproval = func(in number) bool { return in.N > 1 }
	model := pt.New(t, pt.Together(pt.Call("pay", number{1}), pt.Call("pay", `{"n":"2"}`), pt.Call("pay", number{3}), pt.Call("pay", number{4})),
		pt.Call("pay", number{2}), pt.Reply("ok"))
	s := newAgent(model, pay).Session(key)

	res, err := s.Run(t.Context(), ask("go"))
	is(t, err, nanoagent.ErrPaused)
	p := res.Pending
	equal(t, string(p[0].Call.Args), `{"n":2}`)
	equal(t, must(s.Status(t.Context())).Pending, p)
	equal(t, ran, []int{1})

	yes := func(p nanoagent.Pending) nanoagent.Decision { return nanoagent.Decision{ID: p.ID, Approve: true} }
	for _, other := range []nanoagent.Decision{{ID: "nope"}, {}, {ID: p[0].ID}} {
		_, err = s.Resume(t.Context(), yes(p[0]), other)
		is(t, err, nanoagent.ErrUnknownDecision)
	}
	res, err = s.Resume(t.Context(), yes(p[2]), yes(p[0]))
	is(t, err, nanoagent.ErrPaused)
	equal(t, res.Pending, p[1:2])
	equal(t, ran, []int{1, 2})

	res, err = s.Resume(t.Context(), nanoagent.Decision{ID: p[1].ID, Note: "too much"})
	is(t, err, nanoagent.ErrPaused) // the same call again needs its own approval
	contains(t, res.Messages[0].Text(), "declined", "too much")
	_, err = s.Resume(t.Context(), yes(p[0]))
	is(t, err, nanoagent.ErrUnknownDecision)

	equal(t, len(must(s.Run(t.Context(), ask("never mind"))).Messages), 1)
	_, err = s.Resume(t.Context(), yes(res.Pending[0]))
	is(t, err, nanoagent.ErrUnknownDecision)
	equal(t, ran, []int{1, 2, 4})
}

// The log is cut after each of its records in turn.
func TestRecovery(t *testing.T) {
	for left := 1; ; left++ {
		var plain []int
		var keys []string
		safe := does("safe", func(ctx context.Context) (string, error) {
			owner, _ := nanoagent.KeyFrom(ctx)
			keys = append(keys, owner.Owner+nanoagent.IdempotencyKey(ctx))
			return "done", nil
		})
		safe.Idempotent = true
		a := newAgent(nanoagent.ChatFunc(func(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
			if is(t, pt.CheckHistory(req.Messages), nil); len(req.Messages) > 1 {
				return pt.Reply("ok")(ctx, req)
			}
			return pt.Together(pt.Call("plain", number{1}), pt.Call("safe", ``), pt.Call("plain", number{2}))(ctx, req)
		}), recorder("plain", &plain), safe)
		dying := *a
		dying.Store = &dyingStore{a.Store, left}
		res, crash := dying.Session(key).Run(t.Context(), ask("go"))
		is(t, pt.CheckHistory(append(ask("go"), res.Messages...)), nil)

		equal(t, must(a.Session(key).Resume(t.Context())).Text(), "ok")
		equal(t, plain, []int{1, 2})
		if len(slices.Compact(slices.Clone(keys))) != 1 || len(keys) > 2 || !strings.HasPrefix(keys[0], "ann") {
			t.Errorf("cut at %d: keys %q", left, keys)
		}
		all := strings.Join(pt.Transcript(must(a.Session(key).Messages(t.Context()))), "\n")
		equal(t, strings.Contains(all, "outcome is unknown"), left == 3 || left == 7)
		if crash == nil {
			equal(t, left, 9)
			return
		}
		is(t, crash, errCrash)
	}
}

func TestBudgetSurvivesARestart(t *testing.T) {
	pay := echo[none]("pay")
	pay.NeedsApproval = func(none) bool { return true }
	a := newAgent(pt.New(t, pt.Together(pt.Call("pay", ``), using(100, 0)), pt.Reply("fresh")), pay)
	a.Limits.Tokens = 100
	res, _ := a.Session(key).Run(t.Context(), ask("go"))
	_, err := a.Session(key).Resume(t.Context(), nanoagent.Decision{ID: res.Pending[0].ID, Approve: true})
	is(t, err, nanoagent.ErrBudget)
	equal(t, must(a.Session(key).Run(t.Context(), ask("again"))).Text(), "fresh")
}

func TestRejectedMessageDoesNotStick(t *testing.T) {
	for _, reject := range []pt.Step{pt.Fail(nanoagent.ErrRefused), pt.Fail(nanoagent.ErrBadRequest), finish(nanoagent.FinishContentFilter)} {
		for _, first := range []string{"poison", "fetch"} {
			s := newAgent(nanoagent.ChatFunc(func(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
				switch all := strings.Join(pt.Transcript(req.Messages), "|"); {
				case strings.Contains(all, "poison"):
					return reject(ctx, req)
				case all == "user: fetch":
					return pt.Call("page", ``)(ctx, req)
				default:
					return pt.Reply(all)(ctx, req)
				}
			}), does("page", func(context.Context) (string, error) { return "poison", nil })).Session(key)
			if _, err := s.Run(t.Context(), ask(first)); err == nil {
				t.Fatal("no error")
			}
			contains(t, must(s.Run(t.Context(), ask("hello"))).Text(), "left out", "hello")
			must(s.Run(t.Context(), ask("again")))
		}
	}
}

func TestAbortSurvivesACrash(t *testing.T) {
	for left := 4; left < 7; left++ {
		var ran []int
		a := newAgent(pt.New(t, pt.Together(pt.Call("check", ``), pt.Call("wire", number{1}))), recorder("wire", &ran),
			does("check", func(context.Context) (string, error) { return "", nanoagent.Abort(errors.New("fraud")) }))
		dying := *a
		dying.Store = &dyingStore{a.Store, left}
		_, _ = dying.Session(key).Run(t.Context(), ask("go"))
		_, err := a.Session(key).Resume(t.Context())
		is(t, err, nanoagent.ErrStopped)
		equal(t, ran, nil)
	}
}

func TestInnerCallsHaveStableKeysOfTheirOwn(t *testing.T) {
	var keys []string
	pay := nanoagent.NewTool("pay", "", func(ctx context.Context, _ number) (string, error) {
		keys = append(keys, nanoagent.IdempotencyKey(ctx))
		return nanoagent.IdempotencyKey(ctx), nil
	})
	one, two := pt.Call("pay", number{1}), pt.Call("pay", number{2})
	agent := newAgent(pt.New(t, one, two, one, pt.Reply("ok"), two, one, one, pt.Reply("ok")), pay).AsTool("sub", "")
	sub := nanoagent.NewTool("sub", "", func(ctx context.Context, in nanoagent.Task) (nanoagent.Output, error) {
		return agent.Call(ctx, []byte(`{"task":"dig"}`)) // inside another tool, it keeps no records
	})
	sub.Idempotent = true
	a := newAgent(pt.New(t, delegate, pt.Reply("ok")), sub)
	dying := *a
	dying.Store = &dyingStore{a.Store, 3}
	_, _ = dying.Session(key).Run(t.Context(), ask("go"))
	must(a.Session(key).Resume(t.Context()))
	equal(t, keys[3:], []string{keys[1], keys[0], keys[2]})

	inner := nanoagent.NewRegistry(pay)
	batch := does("batch", func(ctx context.Context) (nanoagent.Output, error) {
		must(inner.Call(ctx, "pay", []byte(`{"n":1}`)))
		return inner.Call(ctx, "pay", []byte(`{"n":1}`))
	})
	must(newAgent(pt.New(t, pt.Call("batch", ``), pt.Reply("ok")), batch).Run(t.Context(), ask("go")))
	slices.Sort(keys)
	equal(t, len(slices.Compact(keys)), 5)
}

func TestApprovalsOutliveACancel(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var ran []int
	pay := nanoagent.NewTool("pay", "", func(_ context.Context, in number) (int, error) {
		cancel()
		ran = append(ran, in.N)
		return 0, nil
	})
	pay.NeedsApproval = func(in number) bool { return in.N != 2 }
	s := newAgent(pt.New(t, pt.Together(pt.Call("pay", number{1}), pt.Call("pay", number{2}), pt.Call("pay", number{3})), pt.Reply("ok")), pay).Session(key)
	res, _ := s.Run(ctx, ask("go"))
	_, err := s.Resume(ctx, nanoagent.Decision{ID: res.Pending[0].ID, Approve: true}, nanoagent.Decision{ID: res.Pending[1].ID, Approve: true})
	is(t, err, context.Canceled)
	must(s.Resume(t.Context()))
	equal(t, ran, []int{1, 2, 3})
}

func TestStopAppendDelete(t *testing.T) {
	model := pt.New(t, pt.Fail(nanoagent.ErrAuth), pt.Reply("ok"))
	a := newAgent(model)
	s, note := a.Session(key), []nanoagent.Message{nanoagent.Assistant("Reminder")}
	_, _ = s.Run(t.Context(), ask("a"))
	contains(t, fmt.Sprint(s.Append(t.Context(), note)), "open turn")
	is(t, s.Stop(t.Context()), nil)
	_, err := s.Resume(t.Context())
	is(t, err, nanoagent.ErrStopped)
	is(t, s.Append(t.Context(), note), nil)
	must(s.Run(t.Context(), ask("b")))
	model.Expect("user: a", "assistant: (I was stopped here, and will not go on with this unless asked.)",
		"user: (No reply.)", "assistant: Reminder", "user: b")

	is(t, a.Session(nanoagent.Key{Owner: "bob"}).Append(t.Context(), note), nil)
	a.Memory = new(memstore.Memory)
	for _, owner := range []string{"ann", "bob"} {
		is(t, a.Memory.EditFacts(t.Context(), owner, func(string) string { return "fact" }), nil)
	}
	is(t, a.Erase(t.Context(), "ann"), nil)
	equal(t, must(a.Store.Owners(t.Context())), []string{"bob"})
	equal(t, must(a.Memory.Facts(t.Context(), "ann"))+","+must(a.Memory.Facts(t.Context(), "bob")), ",fact")
}

func TestTurnThatMiddlewareRunsFirstIsNotTakenForTheUsers(t *testing.T) {
	a := newAgent(pt.New(t, pt.Reply("ready"), pt.Reply("answer")))
	a.Middleware = []nanoagent.Middleware{{Turn: func(next nanoagent.TurnFunc) nanoagent.TurnFunc {
		return func(ctx context.Context, msgs []nanoagent.Message) (*nanoagent.Result, error) {
			must(next(ctx, ask("prepare")))
			return next(ctx, msgs)
		}
	}}}
	msgs := ask("question")
	msgs[0].ID = "a"
	equal(t, must(a.Session(key).Run(t.Context(), msgs)).Text(), "answer")
}

func TestIfTurn(t *testing.T) {
	s := newAgent(pt.New(t, pt.Fail(nanoagent.ErrAuth), pt.Fail(nanoagent.ErrAuth), pt.Reply("ok"))).Session(key)
	is(t, s.IfTurn("").Stop(t.Context()), nanoagent.ErrNoTurn)
	for _, id := range []string{"a", "b"} {
		msgs := ask(id)
		msgs[0].ID = id
		_, err := s.Run(t.Context(), msgs)
		is(t, err, nanoagent.ErrAuth)
	}
	is(t, s.IfTurn("a").Stop(t.Context()), nanoagent.ErrNoTurn)
	_, err := s.IfTurn("a").Resume(t.Context())
	is(t, err, nanoagent.ErrNoTurn)
	equal(t, must(s.IfTurn("b").Resume(t.Context())).Text(), "ok")
}

func TestNewerRecordIsRefused(t *testing.T) {
	a := &nanoagent.Agent{Provider: pt.New(t), Store: new(memstore.Sessions)}
	lease := must(a.Store.Hold(t.Context(), key))
	is(t, errors.Join(lease.Append(t.Context(), nanoagent.Record{V: 3, Seq: 1}), lease.Release()), nil)
	_, err := a.Session(key).Run(t.Context(), ask("go"))
	contains(t, fmt.Sprint(err), "version 3")
}
