package openai

import (
	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/codec"
)

const ticksPerDollar = 1e10

// usage is the usage object of either protocol, with what vendors add to it.
type usage struct {
	nanoagent.Usage
	total    int
	priced   bool
	ownKey   bool    // the gateway used the customer's key at the vendor behind it,
	upstream float64 // who bills this much besides
}

// readUsage replaces the reply's usage: a stream's figures are totals so far.
func readUsage(s *codec.Scanner, r *codec.Reply) {
	if !s.Is('{') {
		return
	}
	var u usage
	u.read(s)
	if missing := u.total - u.InputTokens - u.OutputTokens; missing > 0 && u.InputTokens > 0 {
		if u.ReasoningTokens == 0 {
			u.ReasoningTokens = missing
		}
		u.OutputTokens += min(missing, u.ReasoningTokens)
	}
	if u.ownKey {
		u.Cost += u.upstream
	}
	if u.Usage != (nanoagent.Usage{}) {
		r.Usage, r.Priced = u.Usage, u.priced
	}
}

func (u *usage) read(s *codec.Scanner) {
	for name := range s.Object {
		switch string(name) {
		case "prompt_tokens", "input_tokens":
			u.InputTokens = max(u.InputTokens, s.Raw().Int())
		case "completion_tokens", "output_tokens":
			u.OutputTokens = max(u.OutputTokens, s.Raw().Int())
		case "total_tokens":
			u.total = s.Raw().Int()
		case "cached_tokens", "prompt_cache_hit_tokens":
			u.CachedTokens = max(u.CachedTokens, s.Raw().Int())
		case "cache_write_tokens", "cache_creation_input_tokens":
			u.CacheWriteTokens = max(u.CacheWriteTokens, s.Raw().Int())
		case "reasoning_tokens":
			u.ReasoningTokens = max(u.ReasoningTokens, s.Raw().Int())
		case "prompt_tokens_details", "completion_tokens_details", "input_tokens_details", "output_tokens_details", "cost_details":
			u.read(s)
		case "cost":
			if s.Is('{') {
				u.setCost(s.Member("total_cost"), 1)
			} else {
				u.setCost(s.Raw(), 1)
			}
		case "cost_in_usd_ticks":
			u.setCost(s.Raw(), ticksPerDollar)
		case "is_byok":
			u.ownKey = s.Is('t')
		case "upstream_inference_cost":
			u.upstream, _ = s.Raw().Float()
		}
	}
}

func (u *usage) setCost(v codec.Value, perDollar float64) {
	if cost, ok := v.Float(); ok {
		u.Cost, u.priced = cost/perDollar, true
	}
}
