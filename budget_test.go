package nanoagent_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nanoagent/nanoagent"
	pt "github.com/nanoagent/nanoagent/providertest"
)

func TestBudgets(t *testing.T) {
	step := func(n int) pt.Step { return pt.Together(pt.Call("echo", number{n}), using(600_000, 100_000)) }
	run := func(l nanoagent.Limits, prices map[string]nanoagent.Price, steps ...pt.Step) (nanoagent.Usage, error) {
		a := newAgent(pt.New(t, steps...), echo[number]("echo"))
		a.Limits, a.Prices = l, prices
		res, err := a.Run(t.Context(), ask("go"))
		return res.Usage, err
	}
	u, err := run(nanoagent.Limits{Tokens: 1e6}, nil, step(1), step(2))
	is(t, err, nanoagent.ErrBudget)
	equal(t, u, nanoagent.Usage{InputTokens: 1.2e6, OutputTokens: 2e5, UnpricedTokens: 1.4e6})

	u, err = run(nanoagent.Limits{Cost: 5}, map[string]nanoagent.Price{"": {Input: 5, Output: 10}}, step(1), step(2))
	is(t, err, nanoagent.ErrBudget)
	equal(t, u.Cost, 8)

	_, err = run(nanoagent.Limits{Cost: -0.5}, nil)
	is(t, err, nanoagent.ErrBudget)
	_, err = run(nanoagent.Limits{Cost: 5}, nil, pt.Reply("ok"))
	is(t, err, nanoagent.ErrNoPrice)
	_, err = run(nanoagent.Limits{Cost: 5}, nil, pt.Respond(nanoagent.Response{Message: nanoagent.Assistant("free"), Priced: true}))
	is(t, err, nil)
	_, err = run(nanoagent.Limits{Tokens: 1}, nil, pt.Call("echo", number{})) // a vendor that reports no usage
	is(t, err, nanoagent.ErrBudget)

	u, _ = run(nanoagent.Limits{}, map[string]nanoagent.Price{"v/m": {Input: 10, Cached: 1}},
		pt.Respond(nanoagent.Response{Message: nanoagent.Message{Model: "v/m"}, Usage: nanoagent.Usage{InputTokens: 3e6, CachedTokens: 2e6}}))
	equal(t, u.Cost, 12)
}

func TestBudgetWithNoPriceStopsPaying(t *testing.T) {
	a := newAgent(pt.New(t, pt.Reply("ok")))
	a.Budget = &nanoagent.Budget{Cost: 1}
	for range 2 {
		_, err := a.Run(t.Context(), ask("go"))
		is(t, err, nanoagent.ErrNoPrice)
	}
}

// costing is a model whose calls take a second and cost a cent for 1,100 tokens.
func costing(peak *atomic.Int64) nanoagent.ChatFunc {
	var running atomic.Int64
	return func(context.Context, *nanoagent.Request) (*nanoagent.Response, error) {
		n := running.Add(1)
		defer running.Add(-1)
		for old := peak.Load(); n > old && !peak.CompareAndSwap(old, n); old = peak.Load() {
		}
		time.Sleep(time.Second)
		return &nanoagent.Response{Message: nanoagent.Assistant("ok"), Usage: nanoagent.Usage{InputTokens: 1000, OutputTokens: 100, Cost: 0.01}}, nil
	}
}

func TestRunsAtOnceKeepToTheirBudget(t *testing.T) {
	for _, c := range []struct {
		budget   *nanoagent.Budget
		answered int64
	}{
		{&nanoagent.Budget{Cost: 0.995}, 100},
		{&nanoagent.Budget{Tokens: 110_000}, 100},
		{&nanoagent.Budget{Cost: 0.001}, 1},
		{&nanoagent.Budget{Cost: 20}, 1000},
	} {
		synctest.Test(t, func(t *testing.T) {
			var peak, answered atomic.Int64
			a := newAgent(costing(&peak))
			a.Budget = c.budget
			var wg sync.WaitGroup
			began := time.Now()
			for range 1000 {
				wg.Go(func() {
					if _, err := a.Run(t.Context(), ask("go")); err == nil {
						answered.Add(1)
					} else if !errors.Is(err, nanoagent.ErrBudget) {
						t.Error(err)
					}
				})
			}
			wg.Wait()
			equal(t, answered.Load(), c.answered)
			if took := time.Since(began); took > 3*time.Second { // on the fake clock
				t.Errorf("the runs took %v, with at most %d at once", took, peak.Load())
			}
		})
	}
}

func TestWaitForABudgetEndsWithTheContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newAgent(costing(new(atomic.Int64)))
		a.Budget = &nanoagent.Budget{Cost: 0.1}
		var wg sync.WaitGroup
		defer wg.Wait()
		wg.Go(func() { must(a.Run(t.Context(), ask("first"))) })
		synctest.Wait()
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		res, err := a.Run(ctx, ask("second"))
		is(t, err, context.DeadlineExceeded)
		equal(t, res.Usage, nanoagent.Usage{})
	})
}

func TestRunInsideAModelCallSharesItsBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		guard := newAgent(pt.Together(pt.Reply("safe"), using(10, 1)))
		guard.Budget = &nanoagent.Budget{Tokens: 100}
		a := *guard
		a.Middleware = []nanoagent.Middleware{{Model: func(next nanoagent.ChatFunc) nanoagent.ChatFunc {
			return func(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
				must(guard.Run(ctx, ask("check")))
				return next(ctx, req)
			}
		}}}
		began := time.Now()
		must(a.Run(t.Context(), ask("go")))
		equal(t, time.Since(began), 0)

		guard.Budget = &nanoagent.Budget{Tokens: 100}
		for e, err := range guard.Stream(t.Context(), ask("go")) {
			if is(t, err, nil); e.Kind == nanoagent.EventText {
				must(guard.Run(t.Context(), ask("check")))
			}
		}
		equal(t, guard.Budget.Used().InputTokens, 20)
	})
}
