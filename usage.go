package nanoagent

import (
	"cmp"
	"slices"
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

func (u Usage) minus(v Usage) Usage {
	return u.Add(Usage{-v.InputTokens, -v.OutputTokens, -v.CachedTokens, -v.CacheWriteTokens, -v.ReasoningTokens, -v.Cost, -v.UnpricedTokens})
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

const (
	bytesPerToken = 3 // errs high for English and is about right for Chinese
	tokensPerFile = 1500
)

func (r *Request) estimate() int {
	size := len(r.Instructions)
	for _, t := range r.Tools {
		size += len(t.Name) + len(t.Description) + len(t.Schema)
	}
	return size/bytesPerToken + estimateTokens(r.Messages...)
}

// mostTokens bounds the input: a token holds a byte at least, and a PDF's size does not tell its pages.
func (r *Request) mostTokens(window int) int {
	most := r.estimate() * bytesPerToken
	for _, m := range r.Messages {
		if slices.ContainsFunc(m.Parts, func(p Part) bool { return p.MediaType == "application/pdf" }) {
			return max(most, window)
		}
	}
	return most
}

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
