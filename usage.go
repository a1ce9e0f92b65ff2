package nanoagent

import (
	"cmp"
	"fmt"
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

// A meter counts a turn's usage. Subagents add to it from their own goroutines.
type meter struct {
	parent    *meter
	maxTokens int
	maxCost   float64

	mu         sync.Mutex
	turn       Usage // across restarts
	run        Usage
	unrecorded Usage
}

func (m *meter) add(u Usage) {
	for ; m != nil; m = m.parent {
		m.mu.Lock()
		m.turn, m.run, m.unrecorded = m.turn.Add(u), m.run.Add(u), m.unrecorded.Add(u)
		m.mu.Unlock()
	}
}

// take returns the usage that no record carries yet.
func (m *meter) take() (u Usage) {
	m.mu.Lock()
	defer m.mu.Unlock()
	u, m.unrecorded = m.unrecorded, Usage{}
	return u
}

// check returns an error once this turn or one above it has spent its budget.
func (m *meter) check() error {
	for ; m != nil; m = m.parent {
		m.mu.Lock()
		used := m.turn
		m.mu.Unlock()
		if m.maxTokens > 0 && used.tokens() >= m.maxTokens {
			return fmt.Errorf("%w: %d tokens used, and Limits.Tokens is %d", ErrBudget, used.tokens(), m.maxTokens)
		}
		if m.maxCost > 0 && used.Cost >= m.maxCost {
			return fmt.Errorf("%w: $%.4g used, and Limits.Cost is $%.4g", ErrBudget, used.Cost, m.maxCost)
		}
	}
	return nil
}

func (m *meter) limited() (tokens, cost bool) {
	for ; m != nil; m = m.parent {
		tokens, cost = tokens || m.maxTokens > 0, cost || m.maxCost > 0
	}
	return tokens, cost
}

// charge prices one model call and counts it.
func (r *run) charge(req *Request, resp *Response) (Usage, error) {
	u := resp.Usage
	limitsTokens, limitsCost := r.meter.limited()
	if u.tokens() == 0 && (limitsTokens || limitsCost) { // or the limit would do nothing
		u.InputTokens = len(req.Instructions)/bytesPerToken + estimateTokens(req.Messages...)
		u.OutputTokens = estimateTokens(resp.Message)
	}
	var err error
	if !resp.Priced && u.Cost == 0 {
		if price, ok := r.price(resp.Message.Model); ok {
			u.Cost = price.of(u)
		} else if u.UnpricedTokens = u.tokens(); limitsCost {
			err = fmt.Errorf("%w: Limits.Cost is set and the vendor reports no cost; set Agent.Prices[%q]", ErrNoPrice, resp.Message.Model)
		}
	}
	r.meter.add(u)
	return u, err
}

func (r *run) price(model string) (Price, bool) {
	price, ok := r.agent.Prices[model]
	if !ok {
		price, ok = r.agent.Prices[""]
	}
	if !ok && r.parent != nil {
		return r.parent.price(model)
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
