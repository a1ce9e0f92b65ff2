package nanoagent_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/providertest"
	"github.com/nanoagent/nanoagent/store/memstore"
	"github.com/nanoagent/nanoagent/tools/recall"
)

type Forecast struct {
	City string `json:"city" jsonschema:"Name of the city, in English"`
	Unit string `json:"unit" jsonschema:"enum=C,enum=F,default=C"`
	Days int    `json:"days,omitempty" jsonschema:"How far ahead,minimum=1,maximum=14"`
}

func forecast(_ context.Context, in Forecast) (string, error) {
	return "4°" + in.Unit + " in " + in.City, nil
}

func Example() {
	ctx := context.Background()
	model := providertest.New(nil, providertest.Call("weather", `{"city":"Oslo"}`), providertest.Reply("Take a coat."))

	weather := nanoagent.NewTool("weather", "Get a city's forecast.", forecast)
	weather.ReadOnly = true
	agent := &nanoagent.Agent{Provider: model, Tools: nanoagent.NewRegistry(weather)}

	history := []nanoagent.Message{nanoagent.User("What should I wear in Oslo?")}
	res, err := agent.Run(ctx, history)
	if err != nil {
		log.Fatal(err)
	}
	history = append(history, res.Messages...)
	fmt.Println(res.Text())

	fmt.Println(len(history), "messages")
	// Output:
	// Take a coat.
	// 4 messages
}

func ExampleAgent_Stream() {
	ctx := context.Background()
	agent := &nanoagent.Agent{
		Provider: providertest.New(nil, providertest.Call("weather", `{"city":"Oslo"}`), providertest.Reply("Take a coat.")),
		Tools:    nanoagent.NewRegistry(nanoagent.NewTool("weather", "Get a city's forecast.", forecast)),
	}
	for e, err := range agent.Stream(ctx, []nanoagent.Message{nanoagent.User("Cold in Oslo?")}) {
		switch {
		case err != nil:
			log.Fatal(err)
		case e.Kind == nanoagent.EventToolStart:
			fmt.Println(e.Text)
		case e.Kind == nanoagent.EventText:
			fmt.Print(e.Text)
		case e.Kind == nanoagent.EventReset:
			fmt.Println(" [starting over]")
		}
	}
	// Output:
	// weather("Oslo")
	// Take a coat.
}

func ExampleNewRawTool() {
	schema := []byte(`{"properties": {"n": {"type": "integer"}}, "required": ["n"]}`)
	double := nanoagent.NewRawTool("double", "Double a number.", schema,
		func(_ context.Context, in struct{ N int }) (int, error) { return 2 * in.N, nil })

	out, err := nanoagent.NewRegistry(double).Call(context.Background(), "double", []byte(`{'n': "21",}`))
	fmt.Println(out.Text(), err)
	// Output: 42 <nil>
}

func ExampleRunAs() {
	ctx := context.Background()
	agent := &nanoagent.Agent{Provider: providertest.New(nil, providertest.Reply(`{"payee":"ACME","cents":1250}`))}

	type Invoice struct {
		Payee string `json:"payee"`
		Cents int    `json:"cents" jsonschema:"minimum=0"`
	}
	invoice, _, err := nanoagent.RunAs[Invoice](ctx, agent, []nanoagent.Message{nanoagent.User("Pay ACME $12.50")})
	fmt.Println(invoice, err)
	// Output: {ACME 1250} <nil>
}

func ExampleMiddleware() {
	agent := &nanoagent.Agent{
		Provider: providertest.New(nil, providertest.Call("weather", `{"city":"Oslo"}`), providertest.Reply("Cold.")),
		Tools:    nanoagent.NewRegistry(nanoagent.NewTool("weather", "Get a city's forecast.", forecast)),
	}
	agent.Middleware = []nanoagent.Middleware{{
		Tool: func(next nanoagent.CallFunc) nanoagent.CallFunc {
			return func(ctx context.Context, call nanoagent.ToolCall) (nanoagent.Output, error) {
				fmt.Printf("audit: %s %s\n", call.Name, call.Args)
				return next(ctx, call)
			}
		},
	}}
	if _, err := agent.Run(context.Background(), []nanoagent.Message{nanoagent.User("Oslo?")}); err != nil {
		log.Fatal(err)
	}
	// Output: audit: weather {"city":"Oslo","unit":"C"}
}

func ExampleAgent_AsTool() {
	model := providertest.New(nil,
		providertest.Call("research", `{"task":"Find Norway's capital"}`), providertest.Reply("Oslo"), providertest.Reply("It is Oslo."))

	researcher := &nanoagent.Agent{Provider: model, Instructions: "Answer with facts only."}
	lead := &nanoagent.Agent{
		Provider: model,
		Tools:    nanoagent.NewRegistry(researcher.AsTool("research", "Have a question looked into.")),
	}
	res, err := lead.Run(context.Background(), []nanoagent.Message{nanoagent.User("Norway's capital?")})
	fmt.Println(res.Text(), err)
	// Output: It is Oslo. <nil>
}

func ExampleSession() {
	ctx := context.Background()
	model := providertest.New(nil, providertest.Call("remember", `{"fact":"Prefers tea"}`), providertest.Reply("Noted."))

	memory := new(memstore.Memory)
	agent := &nanoagent.Agent{
		Provider: model,
		Store:    new(memstore.Sessions),
		Memory:   memory,
		Tools:    nanoagent.NewRegistry(recall.Tools(memory)...),
	}
	session := agent.Session(nanoagent.Key{Owner: "user-42", ID: "chat-1"})
	res, err := session.Run(ctx, []nanoagent.Message{nanoagent.User("I prefer tea.")})
	fmt.Println(res.Text(), err)

	facts, _ := memory.Facts(ctx, "user-42")
	fmt.Print(facts)
	// Output:
	// Noted. <nil>
	// - Prefers tea
}

func ExampleSession_Resume() {
	ctx := context.Background()
	type Refund struct{ Cents int }
	refund := nanoagent.NewTool("refund", "Refund an order.", func(context.Context, Refund) (string, error) { return "sent", nil })
	session := (&nanoagent.Agent{
		Provider: providertest.New(nil, providertest.Call("refund", Refund{9900}), providertest.Reply("Refunded.")),
		Tools:    nanoagent.NewRegistry(refund),
		Store:    new(memstore.Sessions),
	}).Session(nanoagent.Key{Owner: "user-42", ID: "ticket-7"})

	refund.NeedsApproval = func(in Refund) bool { return in.Cents > 5000 }

	res, err := session.Run(ctx, []nanoagent.Message{nanoagent.User("I want my $99 back.")})
	if errors.Is(err, nanoagent.ErrPaused) {
		pending := res.Pending[0] // show pending.Call to a person; any process can go on, days later
		res, err = session.Resume(ctx, nanoagent.Decision{ID: pending.ID, Approve: true})
	}
	fmt.Println(res.Text(), err)
	// Output: Refunded. <nil>
}
