package nanoagent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/nanoagent/nanoagent/internal/spend"
)

// A Budget bounds what many runs may use together, such as a batch or a tenant's
// day: see [Agent.Budget]. A model call waits while those under way could use the
// rest, and runs that have begun go first. So however many run at once, usage may exceed
// it by about one call, if replies keep to [Settings.MaxTokens] or else to 65,536 tokens.
// A lower MaxTokens lets more run at once. A call with a PDF is taken to fill
// [Limits.ContextTokens]. It is safe for concurrent use, and counts only in this process.
type Budget struct {
	// For each, 0 means no limit, and a negative one is spent.
	Tokens int
	Cost   float64 // in US dollars

	gate spend.Gate
	mu   sync.Mutex
	used Usage

	priced      map[string]bool // for each model that has replied, whether any of its replies had a price
	unpricedRun int             // the latest replies in a row that had none
}

// Used returns what the runs have used so far.
func (b *Budget) Used() Usage {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.used
}

func (b *Budget) add(u Usage) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.used = b.used.Add(u)
}

func (b *Budget) notePrice(model string, priced bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.priced == nil {
		b.priced = map[string]bool{}
	}
	b.priced[model] = b.priced[model] || priced
	if b.unpricedRun++; priced {
		b.unpricedRun = 0
	}
}

// cannotPrice reports whether a call to model would most likely be paid for and not counted.
// A reply without a price fails only its own run, so a batch could otherwise pay without end.
func (b *Budget) cannotPrice(model string) bool {
	const maxUnpricedRun = 10 // for a provider that does not name its model beforehand
	b.mu.Lock()
	defer b.mu.Unlock()
	priced, replied := b.priced[model]
	return !priced && (replied || model == "" && b.unpricedRun >= maxUnpricedRun)
}

func (b *Budget) reset(used Usage) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.used = used
}

// take returns the usage and starts again from zero.
func (b *Budget) take() (u Usage) {
	b.mu.Lock()
	defer b.mu.Unlock()
	u, b.used = b.used, Usage{}
	return u
}

func (b *Budget) left() spend.Amount {
	used, left := b.Used(), spend.Amount{Tokens: math.Inf(1), Cost: math.Inf(1)}
	if b.Tokens != 0 {
		left.Tokens = float64(b.Tokens - used.tokens())
	}
	if b.Cost != 0 {
		left.Cost = b.Cost - used.Cost
	}
	return left
}

func (b *Budget) check() error {
	switch left := b.left(); {
	case left.Tokens <= 0:
		return fmt.Errorf("%w: %d tokens used of %d", ErrBudget, b.Used().tokens(), b.Tokens)
	case left.Cost <= 0:
		return fmt.Errorf("%w: $%.4g used of $%.4g", ErrBudget, b.Used().Cost, b.Cost)
	}
	return nil
}

// A meter counts a run's usage. Subagents add to it from their own goroutines.
type meter struct {
	turn       Budget // across restarts
	run        Budget
	unrecorded Budget    // what no record carries yet
	all        []*Budget // these three, the agent's, and those of the runs above
	limited    []*Budget // those of them that have a limit
}

func (m *meter) include(budgets ...*Budget) {
	for _, b := range budgets {
		if b == nil || slices.Contains(m.all, b) {
			continue
		}
		if m.all = append(m.all, b); b.Tokens != 0 || b.Cost != 0 {
			m.limited = append(m.limited, b)
		}
	}
}

func (m *meter) check() error {
	for _, b := range m.limited {
		if err := b.check(); err != nil {
			return err
		}
	}
	return nil
}

// admit waits until every budget has room for req.
func (r *run) admit(ctx context.Context, req *Request) (context.Context, *spend.Pass, error) {
	if len(r.meter.limited) == 0 {
		return ctx, nil, nil
	}
	price, priced := r.price(req.Model.name())
	call := spend.Call{Model: req.Model.name(), MaxInput: req.mostTokens(r.limits.ContextTokens), MaxOutput: max(req.Settings.MaxTokens, 0),
		Rate: max(price.Input, price.Output/spend.OutputWeight) / 1e6, Priced: priced, Continues: r.state.Steps > 0 || r.parent != nil}
	var limits []spend.Limit
	for _, b := range r.meter.limited {
		limits = append(limits, spend.Limit{Gate: &b.gate, Left: b.left})
	}
	ctx, pass, err := spend.Admit(ctx, call, limits)
	if err == nil && !priced && slices.ContainsFunc(r.meter.limited, func(b *Budget) bool { return b.cannotPrice(call.Model) }) {
		err = noPriceError(call.Model)
	}
	return ctx, pass, cmp.Or(err, r.meter.check())
}

// askProvider makes the call. Vendors bill a reply that broke off or was abandoned, but
// most report usage last, so under a limit it is estimated.
func (r *run) askProvider(ctx context.Context, req *Request) (*Response, error) {
	if len(r.meter.limited) == 0 {
		return r.step.Provider.Chat(ctx, req)
	}
	counted, streamed := *req, 0
	if req.OnDelta != nil {
		counted.OnDelta = func(d Delta) {
			streamed += len(d.Text) + len(d.Reasoning) + len(d.Args)
			req.OnDelta(d)
		}
	}
	resp, err := r.step.Provider.Chat(ctx, &counted)
	if begun := streamed > 0 || resp != nil && resp.Usage.OutputTokens > 0 || ctx.Err() != nil || errors.Is(err, ErrCutStream); err == nil || !begun {
		return resp, err
	}
	cut := *cmp.Or(resp, new(Response))
	cut.Message.Model = cmp.Or(cut.Message.Model, req.Model.name())
	cut.Usage.InputTokens = cmp.Or(cut.Usage.InputTokens, req.estimate())
	cut.Usage.OutputTokens = max(cut.Usage.OutputTokens, streamed/bytesPerToken, estimateTokens(cut.Message))
	return &cut, err
}

// charge prices one model call and counts it.
func (r *run) charge(req *Request, resp *Response, failed bool) (Usage, error) {
	u := resp.Usage
	if failed && u == (Usage{}) {
		return u, nil
	}
	if u.tokens() == 0 && len(r.meter.limited) > 0 { // or the limit would do nothing
		u.InputTokens, u.OutputTokens = req.estimate(), estimateTokens(resp.Message)
	}
	var err error
	if !resp.Priced && u.Cost == 0 {
		if price, ok := r.price(resp.Message.Model); ok {
			u.Cost = price.of(u)
		} else if u.UnpricedTokens = u.tokens(); !failed && slices.ContainsFunc(r.meter.limited, func(b *Budget) bool { return b.Cost > 0 }) {
			err = noPriceError(resp.Message.Model)
		}
	}
	for _, b := range r.meter.all {
		if b.add(u); b.Cost > 0 && !failed {
			b.notePrice(cmp.Or(resp.Message.Model, req.Model.name()), err == nil)
		}
	}
	return u, err
}

func noPriceError(model string) error {
	return fmt.Errorf("%w: there is a cost limit and the vendor reports no cost; set Agent.Prices[%q]", ErrNoPrice, model)
}

func (r *run) price(model string) (Price, bool) {
	var price Price
	ok := false
	for _, name := range []string{model, ""} {
		for _, agent := range []*Agent{r.speaker.agent, r.agent} {
			if !ok {
				price, ok = agent.Prices[name]
			}
		}
	}
	if !ok && r.parent != nil {
		return r.parent.run.price(model)
	}
	return price, ok
}
