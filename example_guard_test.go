package nanoagent_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"regexp"
	"strings"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/providertest"
	"github.com/nanoagent/nanoagent/store/memstore"
)

// A guard keeps card numbers out of the stream and the store, in both directions.
func ExampleGuard() {
	ctx := context.Background()
	model := providertest.New(nil, providertest.Stream("No, we have 5500 0000 ", "0000 0004 on file."))

	card := regexp.MustCompile(`\d{4}( ?\d{4}){3}`)
	agent := &nanoagent.Agent{Provider: model, Store: new(memstore.Sessions)}
	agent.Guards = []nanoagent.Guard{{
		Input: func(_ context.Context, m nanoagent.Message) (nanoagent.Message, error) {
			for i := range m.Parts {
				m.Parts[i].Text = card.ReplaceAllString(m.Parts[i].Text, "[card]")
			}
			return m, nil
		},
		Output: func(_ context.Context, _ nanoagent.PartKind, text string) (string, error) {
			return card.ReplaceAllString(text, "[card]"), nil
		},
		HoldBack: 19, // the longest match, in bytes
	}}

	session := agent.Session(nanoagent.Key{Owner: "user-42", ID: "chat-1"})
	for e, err := range session.Stream(ctx, []nanoagent.Message{nanoagent.User("Is my card 4111 1111 1111 1111?")}) {
		if err != nil {
			log.Fatal(err)
		}
		if e.Kind == nanoagent.EventText {
			fmt.Print(e.Text) // No, we have [card] on file.
		}
	}

	msgs, _ := session.Messages(ctx)
	fmt.Print("\n", strings.Join(providertest.Transcript(msgs), "\n"))
	// Output:
	// No, we have [card] on file.
	// user: Is my card [card]?
	// assistant: No, we have [card] on file.
}

func ExampleBlock() {
	ctx := context.Background()
	agent := &nanoagent.Agent{Provider: providertest.New(nil), Store: new(memstore.Sessions)}

	agent.Guards = []nanoagent.Guard{{
		Input: func(_ context.Context, m nanoagent.Message) (nanoagent.Message, error) {
			if strings.Contains(m.Text(), "password") {
				return m, nanoagent.Block("Please do not send passwords here.")
			}
			return m, nil
		},
	}}

	session := agent.Session(nanoagent.Key{Owner: "user-42", ID: "chat-1"})
	res, err := session.Run(ctx, []nanoagent.Message{nanoagent.User("My password is tulip.")})
	fmt.Println(res.Text(), err)

	msgs, _ := session.Messages(ctx)
	fmt.Println(msgs[0].Text())
	// Output:
	// Please do not send passwords here. <nil>
	// [This message was blocked.]
}

// Turn middleware refuses a suspended user, and reports how each run ended.
func ExampleMiddleware_turn() {
	agent := &nanoagent.Agent{Provider: providertest.New(nil, providertest.Reply("Hello.")), Store: new(memstore.Sessions)}
	suspended := map[string]bool{"user-13": true}

	agent.Middleware = []nanoagent.Middleware{{
		Turn: func(next nanoagent.TurnFunc) nanoagent.TurnFunc {
			return func(ctx context.Context, msgs []nanoagent.Message) (*nanoagent.Result, error) {
				key, _ := nanoagent.KeyFrom(ctx)
				if suspended[key.Owner] {
					return nil, errors.New("this account is suspended")
				}
				res, err := next(ctx, msgs)
				fmt.Println(key.Owner, "ended with:", res.End)
				return res, err
			}
		},
	}}

	for _, owner := range []string{"user-42", "user-13"} {
		session := agent.Session(nanoagent.Key{Owner: owner, ID: "chat-1"})
		if _, err := session.Run(context.Background(), []nanoagent.Message{nanoagent.User("Hi.")}); err != nil {
			fmt.Println(err)
		}
	}
	// Output:
	// user-42 ended with: answer
	// this account is suspended
}

// Model middleware changes each step's request, and leaves consolidations alone.
func ExampleMiddleware_model() {
	model := providertest.New(nil, providertest.Reply("Hello."))
	agent := &nanoagent.Agent{Provider: model}

	agent.Middleware = []nanoagent.Middleware{{
		Model: func(next nanoagent.ChatFunc) nanoagent.ChatFunc {
			return func(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
				if !req.Consolidation {
					req.Settings.MaxTokens = 500
				}
				return next(ctx, req)
			}
		},
	}}

	if _, err := agent.Run(context.Background(), []nanoagent.Message{nanoagent.User("Hi.")}); err != nil {
		log.Fatal(err)
	}
	fmt.Println(model.Requests()[0].Settings.MaxTokens)
	// Output: 500
}
