package nanoagent_test

import (
	"context"
	"fmt"
	"log"
	"strings"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/providertest"
	"github.com/nanoagent/nanoagent/store/memstore"
)

// Prepare offers each user the tools that their role allows.
func ExampleStep() {
	ctx := context.Background()
	model := providertest.New(nil, providertest.Reply("I cannot refund orders."))
	done := func(context.Context, struct{}) (string, error) { return "done", nil }
	lookup, refund := nanoagent.NewTool("lookup", "Find an order.", done), nanoagent.NewTool("refund", "Refund an order.", done)

	customerTools, staffTools := nanoagent.NewRegistry(lookup), nanoagent.NewRegistry(lookup, refund)
	agent := &nanoagent.Agent{Provider: model, Tools: customerTools, Store: new(memstore.Sessions)}
	agent.Prepare = func(ctx context.Context, step *nanoagent.Step) error {
		if nanoagent.MetaFrom(ctx)["role"] == "staff" {
			step.Tools = staffTools
		}
		return nil
	}

	msg := nanoagent.User("Refund order 7.")
	msg.Meta = map[string]string{"role": "customer"} // from your sign-in, never from the client
	res, err := agent.Session(nanoagent.Key{Owner: "user-42", ID: "chat-1"}).Run(ctx, []nanoagent.Message{msg})
	fmt.Println(res.Text(), err)

	for _, tool := range model.Requests()[0].Tools {
		fmt.Println("offered:", tool.Name)
	}
	// Output:
	// I cannot refund orders. <nil>
	// offered: lookup
}

func ExampleAgent_AsHandoff() {
	ctx := context.Background()
	model := providertest.New(nil, providertest.Call("to_billing", `{}`), providertest.Reply("Which invoice?"),
		providertest.Reply("Invoice 7 is paid."), providertest.Call("to_reception", `{}`), providertest.Reply("We open at nine."))

	reception := &nanoagent.Agent{Provider: model, Instructions: "Greet customers.", Store: new(memstore.Sessions)}
	billing := &nanoagent.Agent{Instructions: "Answer questions about invoices."}
	reception.Tools = nanoagent.NewRegistry(billing.AsHandoff("to_billing", "For questions about invoices."))
	billing.Tools = nanoagent.NewRegistry(reception.AsHandoff("to_reception", "For anything else."))

	session := reception.Session(nanoagent.Key{Owner: "user-42", ID: "chat-1"})

	for _, text := range []string{"Is my invoice paid?", "Number 7.", "When do you open?"} {
		res, err := session.Run(ctx, []nanoagent.Message{nanoagent.User(text)})
		if err != nil {
			log.Fatal(err)
		}
		status, _ := session.Status(ctx)
		fmt.Printf("%q: %s\n", status.Agent, res.Text())
	}
	// Output:
	// "to_billing": Which invoice?
	// "to_billing": Invoice 7 is paid.
	// "": We open at nine.
}

// A message that is sent while a tool runs joins the turn at its next step.
func ExampleSession_Steer() {
	ctx := context.Background()
	model := providertest.New(nil, providertest.Call("search", `{}`), providertest.Reply("The 9:40 is direct."))
	store := &contendedStore{SessionStore: new(memstore.Sessions), holds: make(chan struct{}, 2)}
	searching := make(chan struct{})
	search := nanoagent.NewTool("search", "Search for flights.", func(context.Context, struct{}) (string, error) {
		close(searching)
		<-store.holds
		<-store.holds // the search lasts until the second message waits for the session
		return "7:15 via Bergen, 9:40 direct", nil
	})
	agent := &nanoagent.Agent{Provider: model, Tools: nanoagent.NewRegistry(search), Store: store}

	session := agent.Session(nanoagent.Key{Owner: "user-42", ID: "chat-1"}) // both calls need this one value
	go func() {
		if _, err := session.Run(ctx, []nanoagent.Message{nanoagent.User("Find a flight to Oslo.")}); err != nil {
			log.Fatal(err)
		}
	}()

	<-searching // the user types again while a tool runs
	res, err := session.Steer(ctx, []nanoagent.Message{nanoagent.User("Direct flights only.")})
	fmt.Println(res.Text(), len(res.Joined), err) // one answer to both messages

	msgs, _ := session.Messages(ctx)
	fmt.Println(strings.Join(providertest.Transcript(msgs), "\n"))
	// Output:
	// The 9:40 is direct. 1 <nil>
	// user: Find a flight to Oslo.
	// assistant: search({})
	// tool: 7:15 via Bergen, 9:40 direct
	// user: Direct flights only.
	// assistant: The 9:40 is direct.
}

// A contendedStore reports each attempt to hold a session, so that an example needs no sleep.
type contendedStore struct {
	nanoagent.SessionStore
	holds chan struct{}
}

func (s *contendedStore) Hold(ctx context.Context, key nanoagent.Key) (nanoagent.Lease, error) {
	s.holds <- struct{}{}
	return s.SessionStore.Hold(ctx, key)
}

// The user stops an answer, and then asks for the rest.
func ExampleSession_Stop() {
	ctx := context.Background()
	model := providertest.New(nil, providertest.Together(providertest.Stream("First, boil water. "), providertest.Hang()), providertest.Reply("Then add the tea."))
	session := (&nanoagent.Agent{Provider: model, Store: new(memstore.Sessions)}).Session(nanoagent.Key{Owner: "user-42", ID: "chat-1"})

	for e, err := range session.Stream(ctx, []nanoagent.Message{nanoagent.User("How do I make tea?")}) {
		if err != nil {
			log.Fatal(err)
		}
		if e.Kind == nanoagent.EventText {
			break // the user pressed "stop"
		}
	}
	if err := session.Stop(ctx); err != nil {
		log.Fatal(err)
	}
	res, err := session.Run(ctx, []nanoagent.Message{nanoagent.User("Go on.")})

	msgs, _ := session.Messages(ctx)
	fmt.Printf("%q stopped=%v\n", msgs[1].Text(), msgs[1].Stopped)
	fmt.Println(res.Text(), err)
	// Output:
	// "First, boil water. " stopped=true
	// Then add the tea. <nil>
}

// The user edits a message, and the answer is made again.
func ExampleSession_Rewind() {
	ctx := context.Background()
	model := providertest.New(nil, providertest.Reply("Vienna."), providertest.Reply("Canberra."))
	session := (&nanoagent.Agent{Provider: model, Store: new(memstore.Sessions)}).Session(nanoagent.Key{Owner: "user-42", ID: "chat-1"})
	if _, err := session.Run(ctx, []nanoagent.Message{nanoagent.User("The capital of Austria?")}); err != nil {
		log.Fatal(err)
	}

	msgs, err := session.Messages(ctx)
	if err != nil {
		log.Fatal(err)
	}
	if err := session.Rewind(ctx, msgs[0].ID); err != nil { // the message that the user edits
		log.Fatal(err)
	}
	res, err := session.Run(ctx, []nanoagent.Message{nanoagent.User("The capital of Australia?")})

	fmt.Println(res.Text(), err)
	msgs, _ = session.Messages(ctx)
	fmt.Println(strings.Join(providertest.Transcript(msgs), "\n"))
	// Output:
	// Canberra. <nil>
	// user: The capital of Australia?
	// assistant: Canberra.
}

// A fork tries another question, and leaves the first session as it was.
func ExampleSession_Fork() {
	ctx := context.Background()
	model := providertest.New(nil, providertest.Reply("Oslo it is."), providertest.Reply("Take the train."), providertest.Reply("Take the ferry."))
	agent := &nanoagent.Agent{Provider: model, Store: new(memstore.Sessions)}
	session := agent.Session(nanoagent.Key{Owner: "user-42", ID: "chat-1"})
	for i, text := range []string{"I am going to Oslo.", "By land?"} {
		msg := nanoagent.User(text)
		msg.ID = fmt.Sprint("turn-", i+1)
		if _, err := session.Run(ctx, []nanoagent.Message{msg}); err != nil {
			log.Fatal(err)
		}
	}

	branch := nanoagent.Key{Owner: "user-42", ID: "chat-2"}
	if err := session.Fork(ctx, branch, "turn-2"); err != nil { // copies what came before turn-2
		log.Fatal(err)
	}
	res, err := agent.Session(branch).Run(ctx, []nanoagent.Message{nanoagent.User("By sea?")})

	fmt.Println(res.Text(), err)
	for _, s := range []*nanoagent.Session{session, agent.Session(branch)} {
		msgs, _ := s.Messages(ctx)
		fmt.Println(strings.Join(providertest.Transcript(msgs), " | "))
	}
	// Output:
	// Take the ferry. <nil>
	// user: I am going to Oslo. | assistant: Oslo it is. | user: By land? | assistant: Take the train.
	// user: I am going to Oslo. | assistant: Oslo it is. | user: By sea? | assistant: Take the ferry.
}

// A tool reads the host's data, which the model never sees.
func ExampleMetaFrom() {
	ctx := context.Background()
	price := nanoagent.NewTool("price", "Get the price.", func(ctx context.Context, _ struct{}) (string, error) {
		return "40 " + nanoagent.MetaFrom(ctx)["currency"], nil
	})
	session := (&nanoagent.Agent{
		Provider: providertest.New(nil, providertest.Call("price", `{}`), providertest.Reply("It costs 40 kroner.")),
		Tools:    nanoagent.NewRegistry(price),
		Store:    new(memstore.Sessions),
	}).Session(nanoagent.Key{Owner: "user-42", ID: "chat-1"})

	msg := nanoagent.User("How much is it?")
	msg.Meta = map[string]string{"currency": "NOK"}
	res, err := session.Run(ctx, []nanoagent.Message{msg})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(res.Messages[1].Text())
	// Output: 40 NOK
}

func ExampleSession_SetMeta() {
	ctx := context.Background()
	agent := &nanoagent.Agent{Store: new(memstore.Sessions)}
	session := agent.Session(nanoagent.Key{Owner: "user-42", ID: "chat-1"})

	if err := session.SetMeta(ctx, map[string]string{"title": "Trip to Oslo"}); err != nil {
		log.Fatal(err)
	}
	list, err := agent.Sessions(ctx, "user-42")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(list[0].Key.ID, list[0].Meta["title"]) // chat-1 Trip to Oslo

	// Output: chat-1 Trip to Oslo
}
