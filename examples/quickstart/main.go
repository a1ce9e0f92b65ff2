// Quickstart runs an agent with one tool.
//
// It uses the model that the environment names: a vendor's key, or a local server
// such as PROVIDER=ollama MODEL=qwen3. With neither it uses a scripted model.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/provider"
	"github.com/nanoagent/nanoagent/providertest"
)

type Place struct {
	City string `json:"city" jsonschema:"Name of the city"`
}

func weather(_ context.Context, in Place) (string, error) {
	fmt.Printf("[tool] weather(%q)\n", in.City)
	return "4°C and raining in " + in.City, nil
}

func main() {
	stream := flag.Bool("stream", false, "print the answer as it arrives")
	flag.Parse()
	log.SetFlags(0)

	model, err := provider.FromEnv()
	if errors.Is(err, provider.ErrNoProvider) {
		fmt.Println("No API key is set, so the model is scripted. The loop and the tool are real.")
		model = providertest.New(nil,
			providertest.Call("weather", Place{City: "Oslo"}),
			providertest.Reply("Yes: it is 4°C and raining in Oslo."))
	} else if err != nil {
		log.Fatal(err)
	}

	agent := &nanoagent.Agent{
		Provider: model,
		Tools:    nanoagent.NewRegistry(nanoagent.NewTool("weather", "Get the weather in a city.", weather)),
	}
	ctx, msgs := context.Background(), []nanoagent.Message{nanoagent.User("Do I need a coat in Oslo?")}

	if !*stream {
		res, err := agent.Run(ctx, msgs)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(res.Text())
		return
	}
	for e, err := range agent.Stream(ctx, msgs) {
		switch {
		case err != nil:
			log.Fatal(err)
		case e.Kind == nanoagent.EventText:
			fmt.Print(e.Text)
		case e.Kind == nanoagent.EventReset:
			fmt.Println(" [starting over]")
		}
	}
	fmt.Println()
}
