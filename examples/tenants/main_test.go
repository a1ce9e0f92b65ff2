package main

import (
	"errors"
	"testing"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/provider"
	"github.com/nanoagent/nanoagent/providertest"
)

func TestATenantNeverGetsTheHostsKey(t *testing.T) {
	t.Setenv("DEEPSEEK_API_KEY", "the-hosts-key")
	tenant := &Tenant{Name: "new", Model: "deepseek/deepseek-chat"}
	if _, err := tenant.agent(nanoagent.Agent{}); !errors.Is(err, nanoagent.ErrAuth) {
		t.Errorf("got %v, want ErrAuth", err)
	}
}

func TestABudgetOutlivesARequest(t *testing.T) {
	vendor := providertest.NewServer(t, providertest.Reply("ok"))
	tenant := &Tenant{Model: "deepseek/deepseek-chat", Vendor: provider.Options{APIKey: "k", BaseURL: vendor.URL}}
	tenant.Budget.Tokens = 1
	for _, want := range []error{nil, nanoagent.ErrBudget} {
		agent, err := tenant.agent(nanoagent.Agent{})
		if err == nil {
			_, err = agent.Run(t.Context(), []nanoagent.Message{nanoagent.User("Hello")})
		}
		if !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
}

func Example() {
	main()
	// Output:
	// north: 12 boxes
	// south: 3 boxes
}
