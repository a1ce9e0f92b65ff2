// Command mcp answers a question with the tools of the MCP servers in a JSON file.
//
//	go run ./examples/mcp mcp.json "What is in my notes folder?"
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"strings"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/provider"
	"github.com/nanoagent/nanoagent/tools/mcp"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: mcp CONFIG.json QUESTION")
	}
	if err := run(os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func run(path, question string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	model, err := provider.FromEnv()
	if err != nil {
		return err
	}
	config, err := mcp.LoadConfig(path)
	if err != nil {
		return err
	}
	client := mcp.Connect(ctx, config, mcp.Options{})
	defer client.Close()

	agent := &nanoagent.Agent{Provider: model, Tools: nanoagent.NewRegistry()}
	if err := errors.Join(client.Attach(agent.Tools), client.Err()); err != nil {
		log.Print(err) // the other tools still work
	}
	result, err := agent.Run(ctx, []nanoagent.Message{nanoagent.User(question)})
	fmt.Println(strings.ReplaceAll(result.Text(), "\x1b", "")) // no terminal codes
	return err
}
