// Approval asks for a refund, which waits until a later process decides it.
//
//	go run ./examples/approval
//	go run ./examples/approval -approve ID
//
// It uses the model that the environment names, or else a scripted one.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/provider"
	"github.com/nanoagent/nanoagent/providertest"
	"github.com/nanoagent/nanoagent/store/filestore"
)

type Refund struct {
	Order string `json:"order"`
	Cents int    `json:"cents" jsonschema:"The amount in cents,minimum=1"`
}

func pay(_ context.Context, in Refund) (string, error) {
	fmt.Printf("[tool] refunded %d cents on order %q\n", in.Cents, in.Order)
	return "The refund is on its way.", nil
}

func main() {
	dir := flag.String("dir", "approval-data", "the folder that keeps the conversation")
	approve := flag.String("approve", "", "the `id` of a call to approve")
	decline := flag.String("decline", "", "the `id` of a call to decline")
	flag.Parse()
	log.SetFlags(0)
	if *approve != "" && *decline != "" {
		log.Fatal("give -approve or -decline, not both")
	}
	decision := nanoagent.Decision{ID: cmp.Or(*approve, *decline), Approve: *approve != ""}

	model, err := provider.FromEnv()
	if errors.Is(err, provider.ErrNoProvider) {
		fmt.Println("No API key is set, so the model is scripted. The pause and its files are real.")
		model = script(decision)
	} else if err != nil {
		log.Fatal(err)
	}

	res, err := run(context.Background(), model, *dir, decision)
	switch {
	case errors.Is(err, nanoagent.ErrPaused):
		for _, p := range res.Pending {
			fmt.Printf("%s(%q) is waiting. Run this again with -approve %s or -decline %[3]s\n", p.Call.Name, p.Call.Args, p.ID)
		}
	case err != nil:
		log.Fatal(err)
	default:
		fmt.Printf("assistant: %q\n", res.Text())
	}
}

// run sends the customer's request, or else the decision on it.
func run(ctx context.Context, model nanoagent.LLMProvider, dir string, decision nanoagent.Decision) (*nanoagent.Result, error) {
	sessions, err := filestore.OpenSessions(dir)
	if err != nil {
		return nil, err
	}
	refund := nanoagent.NewTool("refund", "Refund an order.", pay)
	refund.NeedsApproval = func(in Refund) bool { return in.Cents > 50_00 }
	agent := &nanoagent.Agent{
		Provider:     model,
		Instructions: "You work in a shop's support. Refund what customers ask for.",
		Tools:        nanoagent.NewRegistry(refund),
		Store:        sessions,
	}

	session := agent.Session(nanoagent.Key{Owner: "customer-1", ID: "support"})
	if decision.ID != "" {
		return session.Resume(ctx, decision)
	}
	return session.Run(ctx, []nanoagent.Message{nanoagent.User("Order A-17 arrived broken. Please refund the $120.")})
}

func script(decision nanoagent.Decision) *providertest.Script {
	switch {
	case decision.ID == "":
		return providertest.New(nil, providertest.Call("refund", Refund{Order: "A-17", Cents: 120_00}))
	case decision.Approve:
		return providertest.New(nil, providertest.Reply("Your $120 is on its way."))
	default:
		return providertest.New(nil, providertest.Reply("I am sorry: the refund was declined."))
	}
}
