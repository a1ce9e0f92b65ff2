package gateway_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/assistant/bus"
	"github.com/nanoagent/nanoagent/assistant/gateway"
	"github.com/nanoagent/nanoagent/providertest"
	"github.com/nanoagent/nanoagent/store/memstore"
	"github.com/nanoagent/nanoagent/tools/ask"
)

// servePager runs a gateway for one pager until stop is called.
func servePager(opts gateway.Options) (g *gateway.Gateway, channel pager, stop func()) {
	dir, err := os.MkdirTemp("", "gateway")
	if err != nil {
		log.Fatal(err)
	}
	channel = pager{make(chan string), make(chan string)}
	opts.Dir, opts.Routes = dir, []gateway.Route{{Channel: channel, AllowFrom: []string{"42"}}}
	if g, err = gateway.New(opts); err != nil {
		log.Fatal(err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- g.Run(ctx) }()
	return g, channel, func() {
		cancel()
		if err := <-done; err != nil {
			log.Print(err)
		}
		_ = os.RemoveAll(dir)
	}
}

func always(agent *nanoagent.Agent) gateway.Options {
	return gateway.Options{Agent: func(context.Context, bus.Chat) (*nanoagent.Agent, string, error) { return agent, "", nil }}
}

func ExampleAttended() {
	shared := nanoagent.Agent{
		Provider: providertest.New(nil, providertest.Call("ask_user", `{"question": "Which seat?"}`), providertest.Reply("Seat 14A is yours.")),
		Store:    new(memstore.Sessions),
		Tools:    nanoagent.NewRegistry(),
	}
	var opts gateway.Options
	opts.Agent = func(ctx context.Context, _ bus.Chat) (*nanoagent.Agent, string, error) {
		if !gateway.Attended(ctx) {
			return &shared, "", nil
		}
		agent := shared
		agent.Tools = shared.Tools.Clone()
		return &agent, "", agent.Tools.Register(ask.Tool(ask.Options{Timeout: time.Hour}))
	}
	_, channel, stop := servePager(opts)
	defer stop()

	channel.in <- "Check me in."
	fmt.Println(<-channel.out)
	channel.in <- "By the window"
	fmt.Println(<-channel.out)
	// Output:
	// Which seat?
	// Seat 14A is yours.
}

func ExampleGateway_Deliver() {
	ctx := context.Background()
	type job struct {
		chat bus.Chat
		id   string
	}
	jobs := make(chan job, 1)
	export := nanoagent.NewTool("export", "Export the user's data.", func(ctx context.Context, _ struct{}) (string, error) {
		chat, _ := bus.ChatFrom(ctx)
		jobs <- job{chat, nanoagent.PendingID(ctx)}
		return "", nanoagent.Defer(nanoagent.Wait{Background: true, Timeout: time.Hour})
	})
	g, channel, stop := servePager(always(&nanoagent.Agent{
		Provider: providertest.New(nil, providertest.Call("export", "{}"), providertest.Reply("I have started it."), providertest.Reply("Your export is ready.")),
		Store:    new(memstore.Sessions),
		Tools:    nanoagent.NewRegistry(export),
	}))
	defer stop()
	channel.in <- "Export my data."
	fmt.Println(<-channel.out)

	done := <-jobs
	result := &nanoagent.Output{Parts: []nanoagent.Part{nanoagent.Text("The export is ready.")}}
	err := g.Deliver(ctx, done.chat, nanoagent.Decision{ID: done.id, Result: result})
	if err != nil {
		log.Print(err)
		return
	}
	fmt.Println(<-channel.out)
	// Output:
	// I have started it.
	// Your export is ready.
}

func ExampleOptions_meta() {
	roles := map[string]string{"pager:42": "admin"}
	opts := always(&nanoagent.Agent{
		Provider: providertest.New(nil, providertest.Reply("Hello!")),
		Store:    new(memstore.Sessions),
		Prepare: func(ctx context.Context, _ *nanoagent.Step) error {
			meta := nanoagent.MetaFrom(ctx)
			fmt.Println(meta[gateway.MetaSender], meta["role"])
			return nil
		},
	})
	opts.Meta = func(_ context.Context, chat bus.Chat, sender bus.Sender) (map[string]string, error) {
		return map[string]string{"role": roles[chat.Channel+":"+sender.ID]}, nil
	}
	_, channel, stop := servePager(opts)
	defer stop()

	channel.in <- "Hi"
	fmt.Println(<-channel.out)
	// Output:
	// 42 admin
	// Hello!
}
