package nanoagent_test

import (
	"context"
	"errors"
	"strings"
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

// writing is a model that reads 1,000 tokens and writes 100 a second, for $3 and $15 a million.
func writing(m nanoagent.Message, tokens int) (*nanoagent.Response, error) {
	time.Sleep(time.Duration(tokens) * 10 * time.Millisecond)
	return &nanoagent.Response{Message: m, Usage: nanoagent.Usage{InputTokens: 1000, OutputTokens: tokens, Cost: 0.003 + 15e-6*float64(tokens)}}, nil
}

// atOnce starts n runs together, and counts their answers.
func atOnce(t *testing.T, a *nanoagent.Agent, n int, more ...nanoagent.Part) int {
	msgs := ask("go")
	msgs[0].Parts = append(msgs[0].Parts, more...)
	var answered atomic.Int64
	var wg sync.WaitGroup
	for range n {
		wg.Go(func() {
			if _, err := a.Run(t.Context(), msgs); err == nil {
				answered.Add(1)
			} else if !errors.Is(err, nanoagent.ErrBudget) {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	return int(answered.Load())
}

func TestRunsAtOnceKeepToTheirBudget(t *testing.T) {
	for name, c := range map[string]struct {
		tokens    func(call int) int
		maxTokens int
	}{
		"alike":            {tokens: func(int) int { return 2000 }},
		"short ones first": {tokens: func(call int) int { return min(call%10, 1) * 2000 }},
		"spread":           {tokens: func(call int) int { return call * 7919 % 4000 }},
		"long and slow":    {tokens: func(call int) int { return min(call%10, 1) * 30_000 }, maxTokens: 30_000},
		"long, no limit":   {tokens: func(call int) int { return min(call%10, 1) * 30_000 }},
		"all very long":    {tokens: func(int) int { return 60_000 }},
		"a few very long":  {tokens: func(call int) int { return 200 + call%20/19*60_000 }},
	} {
		for _, budget := range []*nanoagent.Budget{{Cost: 5}, {Cost: 0.001}, {Tokens: 500_000}} {
			synctest.Test(t, func(t *testing.T) {
				var calls atomic.Int64
				a := newAgent(nanoagent.ChatFunc(func(context.Context, *nanoagent.Request) (*nanoagent.Response, error) {
					return writing(nanoagent.Assistant("ok"), c.tokens(int(calls.Add(1))-1))
				}))
				a.Budget, a.Settings.MaxTokens = budget, c.maxTokens
				atOnce(t, a, 1000)
				used, longest := budget.Used(), 0.0
				for call := range 1000 {
					longest = max(longest, float64(c.tokens(call)))
				}
				over, call := used.Cost-budget.Cost, 0.003+15e-6*longest
				if budget.Tokens > 0 {
					over, call = float64(used.InputTokens+used.OutputTokens-budget.Tokens), 1000+longest
				}
				if over < 0 || over > 1.5*call {
					t.Errorf("%s: %+v used of $%v or %d tokens", name, used, budget.Cost, budget.Tokens)
				}
			})
		}
	}
}

func TestCostlyInputKeepsToTheBudget(t *testing.T) {
	pdf := nanoagent.File([]byte("%PDF-1.4\n"))
	for name, c := range map[string]struct {
		part   nanoagent.Part
		tokens func(call int64) int
		price  float64 // of a million tokens
		stated bool    // in Prices, or else only in the replies
	}{
		"PDFs":                 {pdf, func(int64) int { return 20_000 }, 3, true},
		"one-page PDFs first":  {pdf, func(call int64) int { return 2000 + int(min(call/5, 1))*100_000 }, 3, true},
		"a token in each byte": {nanoagent.Text(strings.Repeat("7,", 4000)), func(int64) int { return 8000 }, 3, true},
		"a dear model":         {nanoagent.Text(strings.Repeat("word ", 1600)), func(int64) int { return 2000 }, 150, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			var calls atomic.Int64
			a := newAgent(nanoagent.ChatFunc(func(context.Context, *nanoagent.Request) (*nanoagent.Response, error) {
				tokens := c.tokens(calls.Add(1))
				time.Sleep(time.Duration(tokens) * time.Millisecond)
				return &nanoagent.Response{Message: nanoagent.Assistant("ok"), Usage: nanoagent.Usage{InputTokens: tokens, Cost: float64(tokens) * c.price / 1e6}}, nil
			}))
			a.Budget, a.Settings.MaxTokens = &nanoagent.Budget{Cost: 1}, 200
			if c.stated {
				a.Prices = map[string]nanoagent.Price{"": {Input: c.price}}
			}
			atOnce(t, a, 1000, c.part)
			if used, call := a.Budget.Used().Cost, float64(c.tokens(1000))*c.price/1e6; used < 1 || used > 1+1.5*call {
				t.Errorf("%s: $%.2f used of $1, at $%.2f a call", name, used, call)
			}
		})
	}
}

func TestCheapModelDoesNotVouchForADearOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cheap := newAgent(pt.New(t, pt.Respond(nanoagent.Response{Message: nanoagent.Assistant("free"), Priced: true})))
		dear := newAgent(nanoagent.ChatFunc(func(context.Context, *nanoagent.Request) (*nanoagent.Response, error) {
			return writing(nanoagent.Assistant("ok"), 2000)
		}))
		cheap.Budget = &nanoagent.Budget{Cost: 1}
		dear.Budget = cheap.Budget
		equal(t, atOnce(t, cheap, 1), 1)
		equal(t, atOnce(t, dear, 1000), 31) // at $0.033
	})
}

func TestUnknownPriceDoesNotQueueAnAmpleBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newAgent(nanoagent.ChatFunc(func(context.Context, *nanoagent.Request) (*nanoagent.Response, error) {
			return writing(nanoagent.Assistant("ok"), 100)
		}))
		a.Budget, a.Settings.MaxTokens = &nanoagent.Budget{Cost: 1000}, 200
		began := time.Now()
		equal(t, atOnce(t, a, 1000), 1000)
		equal(t, time.Since(began), time.Second)
	})
}

func TestBatchWithNoPricePaysLittle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var calls atomic.Int64
		a := newAgent(nanoagent.ChatFunc(func(context.Context, *nanoagent.Request) (*nanoagent.Response, error) {
			time.Sleep(time.Second)
			if calls.Add(1) == 1 { // which tells nothing of the price
				return nil, nanoagent.ErrCutStream
			}
			return &nanoagent.Response{Message: nanoagent.Assistant("ok")}, nil
		}))
		a.Budget = &nanoagent.Budget{Cost: 1}
		var wg sync.WaitGroup
		for range 100 {
			wg.Go(func() {
				_, err := a.Run(t.Context(), ask("go"))
				is(t, err, nanoagent.ErrNoPrice)
			})
		}
		wg.Wait()
		equal(t, calls.Load(), 2)
	})
}

// Most vendors report usage last, so a client that hung up just before would pay nothing.
func TestReplyThatBrokeOffIsCounted(t *testing.T) {
	words := pt.Stream(strings.Repeat("abc", 500))
	early := func(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
		_, _ = words(ctx, req)
		return &nanoagent.Response{Usage: nanoagent.Usage{InputTokens: 700, OutputTokens: 1}}, nanoagent.ErrCutStream
	}
	pass := nanoagent.Middleware{Model: func(next nanoagent.ChatFunc) nanoagent.ChatFunc { return next }}
	for name, c := range map[string]struct {
		step          pt.Step
		hangUp        bool
		input, output int
	}{
		"cut":               {step: pt.Fail(nanoagent.ErrCutStream), input: 1001},
		"failed on its way": {step: pt.Together(words, pt.Fail(nanoagent.ErrUnavailable)), input: 1001, output: 500},
		"abandoned":         {step: pt.Together(words, pt.Hang()), hangUp: true, input: 1001, output: 500},
		"with early usage":  {step: early, input: 700, output: 500},
		"never begun":       {step: pt.Fail(nanoagent.ErrRateLimit)},
	} {
		for _, middleware := range [][]nanoagent.Middleware{nil, {pass}} {
			a := &nanoagent.Agent{Provider: pt.New(t, c.step), Middleware: middleware, Limits: nanoagent.Limits{Retries: -1},
				Budget: &nanoagent.Budget{Cost: 1e9}, Prices: map[string]nanoagent.Price{"providertest/script": {Input: 1e6, Output: 2e6}}}
			for e, err := range a.Stream(t.Context(), ask(strings.Repeat("abc", 1000))) {
				if err != nil || c.hangUp && e.Kind == nanoagent.EventText {
					break
				}
			}
			if got, want := a.Budget.Used(), (nanoagent.Usage{InputTokens: c.input, OutputTokens: c.output, Cost: float64(c.input + 2*c.output)}); got != want {
				t.Errorf("%s, through %d middleware: got %+v, want %+v", name, len(middleware), got, want)
			}
		}
	}
}

func TestRunsThatHaveBegunGoFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newAgent(nanoagent.ChatFunc(func(_ context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
			if len(req.Messages) == 1 {
				return writing(nanoagent.Assistant("", nanoagent.NewToolCall("c", "look", "")), 200)
			}
			return writing(nanoagent.Assistant("ok"), 200)
		}), echo[none]("look"))
		a.Budget = &nanoagent.Budget{Cost: 5}
		if n := atOnce(t, a, 1000); n < 400 { // it pays for 416
			t.Errorf("only %d runs were finished", n)
		}
	})
}

func TestCheapCallsDoNotWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newAgent(nanoagent.ChatFunc(func(context.Context, *nanoagent.Request) (*nanoagent.Response, error) {
			time.Sleep(time.Second)
			return &nanoagent.Response{Message: nanoagent.Assistant("ok")}, nil
		}))
		a.Budget, a.Prices = &nanoagent.Budget{Cost: 5}, map[string]nanoagent.Price{"": {Input: 0.27, Output: 1.1}}
		began := time.Now()
		equal(t, atOnce(t, a, 40), 40)
		equal(t, time.Since(began), time.Second)
	})
}

func TestMaxTokensLetsMoreRunAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newAgent(nanoagent.ChatFunc(func(context.Context, *nanoagent.Request) (*nanoagent.Response, error) {
			return writing(nanoagent.Assistant("ok"), 100)
		}))
		a.Budget, a.Settings.MaxTokens = &nanoagent.Budget{Cost: 10}, 200
		a.Prices = map[string]nanoagent.Price{"": {Input: 3, Output: 15}}
		began := time.Now()
		equal(t, atOnce(t, a, 1000), 1000)
		equal(t, time.Since(began), time.Second)
	})
}

func TestWaitForABudgetEndsWithTheContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newAgent(nanoagent.ChatFunc(func(context.Context, *nanoagent.Request) (*nanoagent.Response, error) {
			return writing(nanoagent.Assistant("ok"), 100)
		}))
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
		equal(t, time.Since(began), time.Second)
	})
}

func TestMiddlewareThatOutlivesACutPaysForEachCallOnce(t *testing.T) {
	type response = *nanoagent.Response
	whole := pt.Respond(nanoagent.Response{Message: nanoagent.Assistant("ok"), Usage: nanoagent.Usage{InputTokens: 1000, OutputTokens: 5000}})
	cut := pt.Fail(nanoagent.ErrCutStream) // estimated at 1,001 tokens of input
	for name, c := range map[string]struct {
		steps []pt.Step
		pick  func(ask, backup func() (response, error)) (response, error)
	}{
		"it keeps the first of two": {[]pt.Step{whole, cut}, func(ask, _ func() (response, error)) (response, error) {
			defer func() { _, _ = ask() }()
			return ask()
		}},
		"it asks again": {[]pt.Step{cut, whole}, func(ask, _ func() (response, error)) (response, error) {
			_, _ = ask()
			return ask()
		}},
		"it asks another vendor": {[]pt.Step{cut}, func(ask, backup func() (response, error)) (response, error) {
			_, _ = ask()
			return backup()
		}},
	} {
		a := &nanoagent.Agent{Provider: pt.New(t, c.steps...), Budget: &nanoagent.Budget{Tokens: 1e6}, Prices: map[string]nanoagent.Price{"": {}}}
		a.Middleware = []nanoagent.Middleware{{Model: func(next nanoagent.ChatFunc) nanoagent.ChatFunc {
			return func(ctx context.Context, req *nanoagent.Request) (response, error) {
				return c.pick(func() (response, error) { return next(ctx, req) }, func() (response, error) { return whole(ctx, req) })
			}
		}}}
		res, err := a.Run(t.Context(), ask(strings.Repeat("abc", 1000)))
		if want := (nanoagent.Usage{InputTokens: 2001, OutputTokens: 5000}); err != nil || res.Usage != want {
			t.Errorf("%s: got %+v, %v; want %+v", name, res.Usage, err, want)
		}
	}
}

func TestUnpricedBackupFailsOnlyItsRun(t *testing.T) {
	from := func(model string) pt.Step {
		m := nanoagent.Assistant("ok")
		m.Model = model
		return pt.Respond(nanoagent.Response{Message: m, Usage: nanoagent.Usage{InputTokens: 50_000}})
	}
	a := newAgent(pt.New(t, from("v/backup"), from("v/main")))
	a.Budget, a.Prices = &nanoagent.Budget{Cost: 1}, map[string]nanoagent.Price{"v/main": {Input: 1}}
	_, err := a.Run(t.Context(), ask("go"))
	is(t, err, nanoagent.ErrNoPrice)
	must(a.Run(t.Context(), ask("go")))
}
