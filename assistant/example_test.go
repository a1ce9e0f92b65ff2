package assistant_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/nanoagent/nanoagent/assistant"
	"github.com/nanoagent/nanoagent/assistant/config"
	"github.com/nanoagent/nanoagent/assistant/gateway"
	"github.com/nanoagent/nanoagent/providertest"
)

func Example() {
	ctx := context.Background()
	home, err := os.MkdirTemp("", "home")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(home)
	model := providertest.New(nil, providertest.Reply("Good morning."))

	cfg, err := config.Load(config.Options{Home: home})
	if err != nil {
		log.Fatal(err)
	}
	a, err := assistant.New(ctx, cfg, assistant.Options{Provider: model})
	if err != nil {
		log.Fatal(err)
	}
	defer a.Close()
	answer, err := a.Ask(ctx, "Hello", gateway.AskOptions{})
	fmt.Println(answer, err)
	// Output: Good morning. <nil>
}
