package ask_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/providertest"
	"github.com/nanoagent/nanoagent/store/memstore"
	"github.com/nanoagent/nanoagent/tools/ask"
)

func Example() {
	ctx := context.Background()
	agent := &nanoagent.Agent{
		Provider: providertest.New(nil,
			providertest.Call("ask_user", `{"question": "Which seat?", "choices": ["Window", "Aisle"]}`),
			providertest.Reply("Seat 14A is yours.")),
		Tools: nanoagent.NewRegistry(ask.Tool(ask.Options{})),
		Store: new(memstore.Sessions),
	}
	session := agent.Session(nanoagent.Key{Owner: "ann", ID: "trip"})

	res, err := session.Run(ctx, []nanoagent.Message{nanoagent.User("Check me in.")})
	if errors.Is(err, nanoagent.ErrPaused) {
		if q, ok := ask.QuestionOf(res.Pending[0]); ok {
			fmt.Println(q.Text, q.Choices)
			// The answer may come days later, in another process.
			res, err = session.Resume(ctx, ask.Answer(res.Pending[0], "Window"))
		}
	}
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(res.Text())
	// Output:
	// Which seat? [Window Aisle]
	// Seat 14A is yours.
}
