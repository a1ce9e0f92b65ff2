package nanoagent_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/providertest"
	"github.com/nanoagent/nanoagent/store/memstore"
)

// A tool starts a payment, and the payment service's webhook brings the result.
func ExampleDefer() {
	ctx := context.Background()
	model := providertest.New(nil, providertest.Call("charge", `{"cents":3450}`), providertest.Reply("Your payment went through."))
	var reference string
	startPayment := func(_ int, id string) error { reference = id; return nil }

	type Charge struct {
		Cents int `json:"cents"`
	}
	charge := nanoagent.NewTool("charge", "Charge the customer's card.", func(ctx context.Context, in Charge) (string, error) {
		// The payment service sends this id back in its webhook.
		if err := startPayment(in.Cents, nanoagent.PendingID(ctx)); err != nil {
			return "", err
		}
		return "", nanoagent.Defer(nanoagent.Wait{Timeout: time.Hour})
	})
	agent := &nanoagent.Agent{Provider: model, Tools: nanoagent.NewRegistry(charge), Store: new(memstore.Sessions)}
	key := nanoagent.Key{Owner: "user-42", ID: "order-7"}

	_, err := agent.Session(key).Run(ctx, []nanoagent.Message{nanoagent.User("Pay for my order.")})
	fmt.Println(errors.Is(err, nanoagent.ErrPaused)) // true

	// Later, in the webhook's handler, in any process:
	paid := &nanoagent.Output{Parts: []nanoagent.Part{nanoagent.Text("paid")}}
	res, err := agent.Session(key).Resume(ctx, nanoagent.Decision{ID: reference, Result: paid})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(res.Text()) // Your payment went through.

	_, err = agent.Session(key).Resume(ctx, nanoagent.Decision{ID: reference, Result: paid})
	fmt.Println("sent twice:", errors.Is(err, nanoagent.ErrUnknownDecision))
	// Output:
	// true
	// Your payment went through.
	// sent twice: true
}

// A tool runs in the user's browser, which reads the payload and sends the result.
func ExampleWait_client() {
	ctx := context.Background()
	locate := nanoagent.NewTool("locate", "Get the user's position.", func(context.Context, struct{}) (string, error) {
		return "", nanoagent.Defer(nanoagent.Wait{Client: true, Payload: json.RawMessage(`{"accuracy":"city"}`)})
	})
	session := (&nanoagent.Agent{
		Provider: providertest.New(nil, providertest.Call("locate", `{}`), providertest.Reply("Which city are you in?")),
		Tools:    nanoagent.NewRegistry(locate),
		Store:    new(memstore.Sessions),
	}).Session(nanoagent.Key{Owner: "user-42", ID: "chat-1"})

	res, err := session.Run(ctx, []nanoagent.Message{nanoagent.User("Find a shop near me.")})
	if !errors.Is(err, nanoagent.ErrPaused) {
		log.Fatal(err)
	}
	pending := res.Pending[0]
	fmt.Println(pending.Kind, string(pending.Payload))

	res, err = session.Resume(ctx, nanoagent.Decision{ID: pending.ID, Error: "the user did not allow it"})
	fmt.Println(res.Text(), err)
	// Output:
	// client {"accuracy":"city"}
	// Which city are you in? <nil>
}

func ExampleWait_timeout() {
	ctx := context.Background()
	call := nanoagent.NewTool("call_courier", "Ask the courier to call back.", func(context.Context, struct{}) (string, error) {
		return "", nanoagent.Defer(nanoagent.Wait{Timeout: 10 * time.Millisecond})
	})
	model := providertest.New(nil, providertest.Call("call_courier", `{}`), providertest.Reply("The courier did not answer."))
	agent := &nanoagent.Agent{Provider: model, Tools: nanoagent.NewRegistry(call), Store: new(memstore.Sessions)}
	session := agent.Session(nanoagent.Key{Owner: "user-42", ID: "order-7"})
	if _, err := session.Run(ctx, []nanoagent.Message{nanoagent.User("Where is my parcel?")}); err != nil && !errors.Is(err, nanoagent.ErrPaused) {
		log.Fatal(err)
	}

	status, err := session.Status(ctx)
	if err != nil {
		log.Fatal(err)
	}
	time.Sleep(time.Until(status.WakeAt)) // a service would schedule a job
	res, err := session.Resume(ctx)

	fmt.Println(res.Text(), err)
	sent := model.Requests()[1].Messages
	fmt.Println(sent[len(sent)-1].Text())
	// Output:
	// The courier did not answer. <nil>
	// Error: no result came in time. Whatever the call began may still be under way
}

func ExampleWait_background() {
	ctx := context.Background()
	model := providertest.New(nil, providertest.Call("export", `{}`), providertest.Reply("I have started the export."),
		providertest.Reply("We open at nine."), providertest.Reply("Your export is ready: orders.csv"))
	var jobID string

	export := nanoagent.NewTool("export", "Export all orders.", func(ctx context.Context, _ struct{}) (string, error) {
		jobID = nanoagent.PendingID(ctx)
		return "", nanoagent.Defer(nanoagent.Wait{Background: true})
	})
	agent := &nanoagent.Agent{Provider: model, Tools: nanoagent.NewRegistry(export), Store: new(memstore.Sessions)}
	session := agent.Session(nanoagent.Key{Owner: "user-42", ID: "chat-1"})

	for _, text := range []string{"Export my orders.", "When do you open?"} {
		res, err := session.Run(ctx, []nanoagent.Message{nanoagent.User(text)})
		fmt.Println(res.Text(), err) // neither turn pauses
	}

	file := &nanoagent.Output{Parts: []nanoagent.Part{nanoagent.Text("orders.csv")}}
	res, err := session.Resume(ctx, nanoagent.Decision{ID: jobID, Result: file})
	fmt.Println(res.Text(), err) // Your export is ready: orders.csv

	// Output:
	// I have started the export. <nil>
	// We open at nine. <nil>
	// Your export is ready: orders.csv <nil>
}

// An approver reads what a call will do, and changes its arguments.
func ExampleDecision_edit() {
	ctx := context.Background()
	model := providertest.New(nil, providertest.Call("refund", `{"item":"Trail kettle","cents":3450}`), providertest.Reply("I refunded $20."))
	prices := map[string]int{"Trail kettle": 3450}

	type Refund struct {
		Item  string `json:"item"`
		Cents int    `json:"cents" jsonschema:"minimum=1"`
	}
	refund := nanoagent.NewTool("refund", "Refund an item.", func(_ context.Context, in Refund) (string, error) {
		return fmt.Sprintf("sent %d cents", in.Cents), nil
	})
	refund.NeedsApproval = func(in Refund) bool { return in.Cents > 1000 }
	refund.Check = func(_ context.Context, in Refund) error {
		if in.Cents > prices[in.Item] {
			return errors.New("that is more than the customer paid")
		}
		return nil
	}
	refund.Describe = func(_ context.Context, in Refund) string {
		return fmt.Sprintf("Refund $%.2f for the %s", float64(in.Cents)/100, in.Item)
	}
	agent := &nanoagent.Agent{Provider: model, Tools: nanoagent.NewRegistry(refund), Store: new(memstore.Sessions)}
	session := agent.Session(nanoagent.Key{Owner: "user-42", ID: "ticket-7"})

	res, err := session.Run(ctx, []nanoagent.Message{nanoagent.User("My kettle leaks.")})
	if !errors.Is(err, nanoagent.ErrPaused) {
		log.Fatal(err)
	}
	pending := res.Pending[0]
	fmt.Println(pending.Summary) // Refund $34.50 for the Trail kettle

	less := json.RawMessage(`{"item":"Trail kettle","cents":2000}`)
	res, err = session.Resume(ctx, nanoagent.Decision{ID: pending.ID, Approve: true, Args: less})
	fmt.Println(res.Text(), err)

	msgs, _ := session.Messages(ctx)
	fmt.Println(string(msgs[1].ToolCalls()[0].Args))
	// Output:
	// Refund $34.50 for the Trail kettle
	// I refunded $20. <nil>
	// {"item":"Trail kettle","cents":2000}
}

// A subagent's approval pauses the session of the agent that called it.
func ExampleAgent_AsTool_pause() {
	ctx := context.Background()
	model := providertest.New(nil, providertest.Call("billing", `{"task":"Refund order 7"}`), providertest.Call("refund", `{}`),
		providertest.Reply("Refunded."), providertest.Reply("Your money is on its way."))
	refund := nanoagent.NewTool("refund", "Refund the order.", func(context.Context, struct{}) (string, error) { return "sent", nil })
	refund.NeedsApproval = func(struct{}) bool { return true }

	billing := &nanoagent.Agent{Provider: model, Tools: nanoagent.NewRegistry(refund)}
	lead := &nanoagent.Agent{
		Provider: model,
		Tools:    nanoagent.NewRegistry(billing.AsTool("billing", "Have a payment looked into.")),
		Store:    new(memstore.Sessions),
	}
	session := lead.Session(nanoagent.Key{Owner: "user-42", ID: "ticket-7"})

	res, err := session.Run(ctx, []nanoagent.Message{nanoagent.User("Refund order 7.")})
	if errors.Is(err, nanoagent.ErrPaused) {
		pending := res.Pending[0]
		fmt.Println(pending.Path, pending.Call.Name) // [billing] refund
		res, err = session.Resume(ctx, nanoagent.Decision{ID: pending.ID, Approve: true})
	}
	fmt.Println(res.Text(), err)
	// Output:
	// [billing] refund
	// Your money is on its way. <nil>
}

// Decide settles waits in Agent.Run, which cannot pause.
func ExampleAgent_decide() {
	remove := nanoagent.NewTool("delete_draft", "Delete the draft.", func(context.Context, struct{}) (string, error) { return "deleted", nil })
	remove.NeedsApproval = func(struct{}) bool { return true }
	agent := &nanoagent.Agent{
		Provider: providertest.New(nil, providertest.Call("delete_draft", `{}`), providertest.Reply("It is gone.")),
		Tools:    nanoagent.NewRegistry(remove),
	}

	agent.Decide = func(_ context.Context, p nanoagent.Pending) (nanoagent.Decision, error) {
		if p.Kind == nanoagent.PendingApproval {
			return nanoagent.Decision{Approve: p.Call.Name == "delete_draft"}, nil
		}
		return nanoagent.Decision{Error: "nobody is here to answer"}, nil
	}
	res, err := agent.Run(context.Background(), []nanoagent.Message{nanoagent.User("Delete my draft.")})

	fmt.Println(res.Messages[1].Text())
	fmt.Println(res.Text(), err)
	// Output:
	// deleted
	// It is gone. <nil>
}
