package terminal_test

import (
	"context"
	"log"
	"os"
	"strings"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/assistant/bus"
	"github.com/nanoagent/nanoagent/assistant/channel/terminal"
	"github.com/nanoagent/nanoagent/assistant/gateway"
	"github.com/nanoagent/nanoagent/providertest"
	"github.com/nanoagent/nanoagent/store/memstore"
)

func Example() {
	dir, err := os.MkdirTemp("", "chat")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	agent := &nanoagent.Agent{Provider: providertest.New(nil, providertest.Reply("Hello!")), Store: &memstore.Sessions{}}

	// Leave In out to read the keyboard.
	chat := terminal.New(terminal.Options{In: strings.NewReader("Hi\n"), Progress: true, ToolHints: true})
	g, err := gateway.New(gateway.Options{
		Dir:    dir,
		Routes: []gateway.Route{{Channel: chat}},
		Agent:  func(context.Context, bus.Chat) (*nanoagent.Agent, string, error) { return agent, "", nil },
	})
	if err == nil {
		err = g.Run(context.Background())
	}
	if err != nil {
		log.Print(err)
	}
	// Output: Hello!
}
