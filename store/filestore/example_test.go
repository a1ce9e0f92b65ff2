package filestore_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/providertest"
	"github.com/nanoagent/nanoagent/store/filestore"
	"github.com/nanoagent/nanoagent/tools/recall"
)

func Example() {
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	model := providertest.New(nil, providertest.Call("remember", `{"fact":"Lives in Oslo"}`), providertest.Reply("Noted."))

	sessions, err := filestore.OpenSessions(filepath.Join(dir, "sessions"))
	if err != nil {
		log.Fatal(err)
	}
	memory, err := filestore.OpenMemory(filepath.Join(dir, "memory"))
	if err != nil {
		log.Fatal(err)
	}
	agent := &nanoagent.Agent{
		Provider: model,
		Store:    sessions,
		Memory:   memory,
		Tools:    nanoagent.NewRegistry(recall.Tools(memory)...),
	}

	session := agent.Session(nanoagent.Key{Owner: "ada", ID: "chat"})
	if _, err := session.Run(context.Background(), []nanoagent.Message{nanoagent.User("I live in Oslo.")}); err != nil {
		log.Fatal(err)
	}
	page, _ := os.ReadFile(filepath.Join(dir, "memory", "owners", "ada", "MEMORY.md"))
	fmt.Print(string(page))
	// Output: - Lives in Oslo
}
