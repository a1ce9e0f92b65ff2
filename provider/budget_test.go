package provider_test

import (
	"strings"
	"testing"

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
		for e := range a.Stream(t.Context(), hello()) {
			if e.Kind == nanoagent.EventText {
				break
			}
		}
		if used := a.Budget.Used(); used.Cost != 500 {
			t.Errorf("%s: got %+v, want a cost of 500", name, used)
		}
	}
}
