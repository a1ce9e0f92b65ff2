package nanoagent

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
)

// Usage is what model calls consumed.
type Usage struct {
	InputTokens      int `json:"input_tokens,omitempty"`  // includes cache reads and writes
	OutputTokens     int `json:"output_tokens,omitempty"` // includes reasoning
	CachedTokens     int `json:"cached_tokens,omitempty"`
	CacheWriteTokens int `json:"cache_write_tokens,omitempty"`
	ReasoningTokens  int `json:"reasoning_tokens,omitempty"`

	// Cost is in US dollars, from the vendor's figure or else from [Agent.Prices].
	// It leaves out the UnpricedTokens, for which there was neither.
	Cost           float64 `json:"cost,omitempty"`
	UnpricedTokens int     `json:"unpriced_tokens,omitempty"`
}

// Add returns the sum of u and v.
func (u Usage) Add(v Usage) Usage {
	u.InputTokens += v.InputTokens
	u.OutputTokens += v.OutputTokens
	u.CachedTokens += v.CachedTokens
	u.CacheWriteTokens += v.CacheWriteTokens
	u.ReasoningTokens += v.ReasoningTokens
	u.Cost += v.Cost
	u.UnpricedTokens += v.UnpricedTokens
	return u
}

func (u Usage) tokens() int { return u.InputTokens + u.OutputTokens }

// A Price is in US dollars per million tokens.
type Price struct {
	Input, Output      float64
	Cached, CacheWrite float64 // 0 means the same as Input
}

func (p Price) of(u Usage) float64 {
	fresh := max(u.InputTokens-u.CachedTokens-u.CacheWriteTokens, 0)
	return (float64(fresh)*p.Input + float64(u.OutputTokens)*p.Output +
		float64(u.CachedTokens)*cmp.Or(p.Cached, p.Input) +
		float64(u.CacheWriteTokens)*cmp.Or(p.CacheWrite, p.Input)) / 1e6
}

// A Budget bounds what many runs may use together, such as a batch or a tenant's
// day: see [Agent.Budget]. It is checked before each model call, so it can be
// passed by the calls under way. It is safe for concurrent use, and is not stored.
type Budget struct {
	// For each, 0 means no limit, and a negative one is spent.
	Tokens int
	Cost   float64 // in US dollars

	mu    sync.Mutex
	used  Usage
	blind error // a call had no price, so Cost can no longer be kept
}

// Used returns what the runs have used so far.
func (b *Budget) Used() Usage {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.used
}

func (b *Budget) add(u Usage, noPrice error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.used = b.used.Add(u); b.Cost > 0 && noPrice != nil {
		b.blind = noPrice
	}
}

// take returns the usage and starts again from zero.
func (b *Budget) take() (u Usage) {
	b.mu.Lock()
	defer b.mu.Unlock()
	u, b.used = b.used, Usage{}
	return u
}

func (b *Budget) check() error {
	if b.Tokens == 0 && b.Cost == 0 {
		return nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	switch used := b.used; {
	case b.Tokens != 0 && used.tokens() >= b.Tokens:
		return fmt.Errorf("%w: %d tokens used of %d", ErrBudget, used.tokens(), b.Tokens)
	case b.Cost != 0 && used.Cost >= b.Cost:
		return fmt.Errorf("%w: $%.4g used of $%.4g", ErrBudget, used.Cost, b.Cost)
	}
	return b.blind
}

// A meter counts a run's usage. Subagents add to it from their own goroutines.
type meter struct {
	turn       Budget // across restarts
	run        Budget
	unrecorded Budget    // what no record carries yet
	all        []*Budget // these three, the agent's, and those of the runs above
}

func (m *meter) include(budgets ...*Budget) {
	for _, b := range budgets {
		if b != nil && !slices.Contains(m.all, b) {
			m.all = append(m.all, b)
		}
	}
}

func (m *meter) take() Usage { return m.unrecorded.take() }

func (m *meter) check() error {
	for _, b := range m.all {
		if err := b.check(); err != nil {
			return err
		}
	}
	return nil
}

// charge prices one model call and counts it.
func (r *run) charge(req *Request, resp *Response, failed bool) (Usage, error) {
	u := resp.Usage
	if failed && u == (Usage{}) {
		return u, nil
	}
	limitsTokens := slices.ContainsFunc(r.meter.all, func(b *Budget) bool { return b.Tokens > 0 })
	limitsCost := slices.ContainsFunc(r.meter.all, func(b *Budget) bool { return b.Cost > 0 })
	if u.tokens() == 0 && (limitsTokens || limitsCost) { // or the limit would do nothing
		u.InputTokens = len(req.Instructions)/bytesPerToken + estimateTokens(req.Messages...)
		u.OutputTokens = estimateTokens(resp.Message)
	}
	var err error
	if !resp.Priced && u.Cost == 0 {
		if price, ok := r.price(resp.Message.Model); ok {
			u.Cost = price.of(u)
		} else if u.UnpricedTokens = u.tokens(); limitsCost && !failed {
			err = fmt.Errorf("%w: there is a cost limit and the vendor reports no cost; set Agent.Prices[%q]", ErrNoPrice, resp.Message.Model)
		}
	}
	for _, b := range r.meter.all {
		b.add(u, err)
	}
	return u, err
}

func (r *run) price(model string) (Price, bool) {
	price, ok := r.agent.Prices[model]
	if !ok {
		price, ok = r.agent.Prices[""]
	}
	if !ok && r.parent != nil {
		return r.parent.run.price(model)
	}
	return price, ok
}

const (
	bytesPerToken = 3 // errs high for English and is about right for Chinese
	tokensPerFile = 1500
)

func estimateTokens(msgs ...Message) (n int) {
	for _, m := range msgs {
		for _, p := range m.Parts {
			n += 1 + len(p.Text)/bytesPerToken
			if p.Call != nil {
				n += len(p.Call.Args) / bytesPerToken
			}
			if p.Kind == PartFile {
				n += tokensPerFile
			}
		}
	}
	return n
}
