package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/nanoagent/nanoagent"
)

func Example() {
	dir, err := os.MkdirTemp("", "approval")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	start := func(d nanoagent.Decision) *nanoagent.Result {
		res, err := run(context.Background(), script(d), dir, d)
		fmt.Printf("%q, waiting: %d, failed: %v\n", res.Text(), len(res.Pending), err != nil)
		return res
	}

	yes := nanoagent.Decision{ID: start(nanoagent.Decision{}).Pending[0].ID, Approve: true}
	start(yes)
	start(yes)
	// Output:
	// "", waiting: 1, failed: true
	// [tool] refunded 12000 cents on order "A-17"
	// "Your $120 is on its way.", waiting: 0, failed: false
	// "", waiting: 0, failed: true
}
