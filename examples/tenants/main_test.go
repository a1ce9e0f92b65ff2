package main

import (
	"errors"
	"testing"

	"github.com/nanoagent/nanoagent"
)

func TestATenantNeverGetsTheHostsKey(t *testing.T) {
	t.Setenv("DEEPSEEK_API_KEY", "the-hosts-key")
	tenant := &Tenant{Name: "new", Model: "deepseek/deepseek-chat"}
	if _, err := tenant.agent(nanoagent.Agent{}); !errors.Is(err, nanoagent.ErrAuth) {
		t.Errorf("got %v, want ErrAuth", err)
	}
}

func Example() {
	main()
	// Output:
	// north: 12 boxes
	// south: 3 boxes
}
