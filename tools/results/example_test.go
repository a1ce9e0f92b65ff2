package results_test

import (
	"context"
	"fmt"
	"log"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/providertest"
	"github.com/nanoagent/nanoagent/tools/results"
)

func Example() {
	type order struct {
		ID    int `json:"id"`
		Cents int `json:"cents"`
	}
	listOrders := nanoagent.NewTool("list_orders", "List all orders.", func(context.Context, struct{}) ([]order, error) {
		orders := make([]order, 50_000)
		for i := range orders {
			orders[i] = order{ID: i + 1, Cents: 250}
		}
		return orders, nil
	})
	ctx := context.Background()
	model := providertest.New(nil,
		providertest.Call("list_orders", `{}`),
		providertest.Call("read_result", `{"id": "call_1", "jq": "map(.cents) | add"}`),
		providertest.Reply("They come to $125,000."))

	agent := &nanoagent.Agent{
		Provider: model,
		Tools:    nanoagent.NewRegistry(listOrders, results.Tool()),
	}
	res, err := agent.Run(ctx, []nanoagent.Message{nanoagent.User("What do the orders come to?")})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(res.Text())
	fmt.Println(res.Messages[1].Preview)
	fmt.Println(res.Messages[3].Text())
	// Output:
	// They come to $125,000.
	// [Result not shown in full: 1238895 bytes, a JSON array of 50000 items. Use read_result with id "call_1" and jq, search or offset.]
	// Paths, with the first value of each:
	// .[]: object of 2 keys
	// .[].id: number 1
	// .[].cents: number 250
	// 12500000
}
