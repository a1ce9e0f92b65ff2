package provider_test

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/provider"
	pt "github.com/nanoagent/nanoagent/providertest"
)

func TestAbandonedReplyHasThePriceOfItsModel(t *testing.T) {
	for name, around := range map[string]func(nanoagent.LLMProvider) nanoagent.LLMProvider{
		"alone":                       func(p nanoagent.LLMProvider) nanoagent.LLMProvider { return p },
		"in a wrapper that is silent": func(p nanoagent.LLMProvider) nanoagent.LLMProvider { return nanoagent.ChatFunc(p.Chat) },
		"behind a free one that is down": func(p nanoagent.LLMProvider) nanoagent.LLMProvider {
			return &provider.Fallback{Providers: []nanoagent.LLMProvider{pt.New(t, pt.Fail(nanoagent.ErrUnavailable)), p}}
		},
	} {
		server := pt.NewServer(t, pt.Together(pt.Stream(strings.Repeat("abc", 500)), pt.Hang()))
		a := &nanoagent.Agent{Provider: around(must(t, "custom/dear", provider.Options{BaseURL: server.URL, APIKey: testKey})),
			Budget: &nanoagent.Budget{Cost: 1e9}, Prices: map[string]nanoagent.Price{"custom/dear": {Output: 1e6}, "providertest/script": {}}}
		for e, err := range a.Stream(t.Context(), hello()) {
			if err != nil || e.Kind == nanoagent.EventText {
				break
			}
		}
		if used := a.Budget.Used(); used.Cost != 500 {
			t.Errorf("%s: got %+v, want a cost of 500", name, used)
		}
	}
}

// billing answers after a second at its own price, unless it is down.
type billing struct {
	model string
	cost  float64
	down  atomic.Bool // for one call
}

func (b *billing) Describe() nanoagent.ModelInfo {
	return nanoagent.ModelInfo{Vendor: "v", Model: b.model}
}

func (b *billing) Chat(context.Context, *nanoagent.Request) (*nanoagent.Response, error) {
	time.Sleep(time.Second)
	if b.down.Swap(false) {
		return nil, nanoagent.ErrUnavailable
	}
	m := nanoagent.Assistant("ok")
	m.Model = "v/" + b.model
	return &nanoagent.Response{Message: m, Priced: true, Usage: nanoagent.Usage{OutputTokens: 2000, Cost: b.cost}}, nil
}

func TestFreeBackupDoesNotVouchForADearModel(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dear := &billing{model: "dear", cost: 0.03}
		dear.down.Store(true)
		a := &nanoagent.Agent{Provider: &provider.Fallback{Providers: []nanoagent.LLMProvider{dear, &billing{model: "free"}}}, Budget: &nanoagent.Budget{Cost: 1}}
		var wg sync.WaitGroup
		for range 1000 {
			wg.Go(func() { _, _ = a.Run(t.Context(), hello()) })
		}
		wg.Wait()
		if used := a.Budget.Used().Cost; used < 1 || used > 1.03 {
			t.Errorf("$%.2f used of $1", used)
		}
	})
}
