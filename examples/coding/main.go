// Coding works on the current folder: coding "make the tests pass"
package main

import (
	"bufio"
	"context"
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/provider"
	"github.com/nanoagent/nanoagent/tools/files"
	"github.com/nanoagent/nanoagent/tools/shell"
)

func main() {
	if len(os.Args) < 2 {
		log.Fatal("usage: coding TASK")
	}
	tools := must(files.New(files.Options{Workspace: "."}))
	exec := must(shell.New(shell.Options{Workspace: "."}))
	agent := nanoagent.Agent{
		Provider:     must(provider.FromEnv()),
		Instructions: "You are a careful programmer. Read before you edit, and run the tests after.",
		Tools:        nanoagent.NewRegistry(append(tools, exec)...),
		Limits:       nanoagent.Limits{Iterations: 50},
		Approve:      ask, // used only where commands cannot be confined
	}
	task := nanoagent.User(strings.Join(os.Args[1:], " "))
	for event, err := range agent.Stream(context.Background(), []nanoagent.Message{task}) {
		switch {
		case err != nil:
			log.Fatal(err)
		case event.Kind == nanoagent.EventToolStart:
			log.Print(event.Text)
		case event.Kind == nanoagent.EventResult:
			fmt.Println(strings.ReplaceAll(event.Result.Text(), "\x1b", "")) // no terminal codes
		}
	}
}

var stdin = bufio.NewScanner(os.Stdin)

func ask(_ context.Context, call nanoagent.ToolCall) (nanoagent.Decision, error) {
	fmt.Printf("Run %q? [y/N] ", call.Args) // %q spells out what a terminal would hide
	return nanoagent.Decision{Approve: stdin.Scan() && stdin.Text() == "y"}, nil
}

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}
