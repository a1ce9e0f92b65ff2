package shell_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/providertest"
	"github.com/nanoagent/nanoagent/tools/shell"
)

func Example() {
	dir, _ := os.MkdirTemp("", "workspace")
	defer os.RemoveAll(dir)

	exec, err := shell.New(shell.Options{Workspace: dir, Home: dir})
	if err != nil {
		log.Fatal(err)
	}
	agent := nanoagent.Agent{
		Provider: providertest.New(nil, providertest.Call("exec", `{"command": "echo hello"}`), providertest.Reply("Done.")),
		Tools:    nanoagent.NewRegistry(exec),
		// Asked only where commands cannot be confined. A real host asks a person.
		Approve: func(context.Context, nanoagent.ToolCall) (nanoagent.Decision, error) {
			return nanoagent.Decision{Approve: true}, nil
		},
	}
	result, err := agent.Run(context.Background(), []nanoagent.Message{nanoagent.User("Say hello.")})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(strings.ReplaceAll(result.Messages[1].Text(), "\r", ""))
	// Output:
	// hello
	// Exit code: 0
}
