// Tenants serves many customers from one Agent, each with its own key, tools and budget.
//
// The two tenants here talk to a fake vendor on loopback, so it needs no key.
package main

import (
	"context"
	"fmt"
	"log"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/provider"
	"github.com/nanoagent/nanoagent/providertest"
	"github.com/nanoagent/nanoagent/store/memstore"
	"github.com/nanoagent/nanoagent/tools/recall"
)

type Tenant struct {
	Name   string
	Model  string
	Vendor provider.Options
	Stock  map[string]int
	Budget nanoagent.Budget // here, since it must outlive each agent
}

type Item struct {
	SKU string `json:"sku"`
}

// stock is a method, so the tool can reach one tenant's data only.
func (t *Tenant) stock(_ context.Context, in Item) (int, error) {
	n, ok := t.Stock[in.SKU]
	if !ok {
		return 0, fmt.Errorf("there is no item %q", in.SKU)
	}
	return n, nil
}

// agent copies base. Providers share one pool of connections, so one per tenant is cheap.
func (t *Tenant) agent(base nanoagent.Agent) (_ *nanoagent.Agent, err error) {
	options := t.Vendor
	options.Getenv = func(string) string { return "" } // or a tenant with no key would get the host's own
	if base.Provider, err = provider.New(t.Model, options); err != nil {
		return nil, err
	}
	base.Budget = &t.Budget
	base.Tools = base.Tools.Clone()
	return &base, base.Tools.Register(nanoagent.NewTool("stock", "Count an item in stock.", t.stock))
}

func main() {
	memory := new(memstore.Memory)
	base := nanoagent.Agent{
		Instructions: "You answer questions about the shop's stock.",
		Tools:        nanoagent.NewRegistry(recall.Tools(memory)...),
		Store:        new(memstore.Sessions),
		Memory:       memory,
	}
	vendor := providertest.NewServerFunc(nil, fakeModel)
	defer vendor.Close()

	for _, t := range []*Tenant{
		{Name: "north", Model: "deepseek/deepseek-chat", Vendor: provider.Options{APIKey: "north-key", BaseURL: vendor.URL}, Stock: map[string]int{"tea": 12}},
		{Name: "south", Model: "anthropic/claude-sonnet-4-5", Vendor: provider.Options{APIKey: "south-key", BaseURL: vendor.URL}, Stock: map[string]int{"tea": 3}},
	} {
		t.Budget.Tokens = 1_000_000
		agent, err := t.agent(base)
		if err != nil {
			log.Fatal(err)
		}
		session := agent.Session(nanoagent.Key{Owner: t.Name, ID: "main"})
		res, err := session.Run(context.Background(), []nanoagent.Message{nanoagent.User("How much tea is left?")})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%s: %s\n", t.Name, res.Text())
	}
}

// fakeModel asks for the stock, then repeats what it was told.
func fakeModel(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
	if last := req.Messages[len(req.Messages)-1]; last.Role == nanoagent.RoleTool {
		return providertest.Reply(last.Text()+" boxes")(ctx, req)
	}
	return providertest.Call("stock", Item{SKU: "tea"})(ctx, req)
}
