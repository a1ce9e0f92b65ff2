package gateway_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/assistant/bus"
	"github.com/nanoagent/nanoagent/assistant/gateway"
	"github.com/nanoagent/nanoagent/providertest"
	"github.com/nanoagent/nanoagent/store/memstore"
)

// A pager is a whole channel, for a platform made of two Go channels.
type pager struct{ in, out chan string }

func (p pager) Info() bus.Info { return bus.Info{Name: "pager", MaxText: 160} }

func (p pager) Run(ctx context.Context, host bus.Host) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case text := <-p.in:
			msg := bus.Inbound{Chat: "42", Sender: bus.Sender{ID: "42"}, Text: text}
			if err := host.Receive(ctx, msg); err != nil {
				return err
			}
			// Only now may the platform be told that the message has arrived.
		}
	}
}

func (p pager) Send(ctx context.Context, msg bus.Outbound) (string, error) {
	select {
	case <-ctx.Done():
		return "", ctx.Err()
	case p.out <- msg.Text:
		return "", nil
	}
}

func Example() {
	dir, err := os.MkdirTemp("", "gateway")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	agent := &nanoagent.Agent{
		Provider: providertest.New(nil, providertest.Reply("Hello!")),
		Store:    &memstore.Sessions{},
	}
	channel := pager{make(chan string), make(chan string)}
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		channel.in <- "Hi"
		fmt.Println(<-channel.out)
		cancel()
	}()

	g, err := gateway.New(gateway.Options{
		Dir:    dir,
		Routes: []gateway.Route{{Channel: channel, AllowFrom: []string{"42"}}},
		Agent: func(context.Context, bus.Chat) (*nanoagent.Agent, string, error) {
			return agent, "", nil
		},
	})
	if err == nil {
		err = g.Run(ctx)
	}
	if err != nil {
		log.Print(err)
	}
	// Output: Hello!
}
