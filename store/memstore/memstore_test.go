package memstore_test

import (
	"context"
	"fmt"
	"log"
	"testing"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/providertest"
	"github.com/nanoagent/nanoagent/store/memstore"
	"github.com/nanoagent/nanoagent/store/storetest"
)

func TestContracts(t *testing.T) {
	storetest.TestSessions(t, func(*testing.T) nanoagent.SessionStore { return &memstore.Sessions{} })
	storetest.TestMemory(t, func(*testing.T) nanoagent.Memory { return &memstore.Memory{} })
}

func Example() {
	agent := &nanoagent.Agent{
		Provider: providertest.New(nil, providertest.Reply("Hello!")),
		Store:    &memstore.Sessions{},
		Memory:   &memstore.Memory{},
	}
	ctx, session := context.Background(), agent.Session(nanoagent.Key{Owner: "user-1", ID: "chat"})
	if _, err := session.Run(ctx, []nanoagent.Message{nanoagent.User("Hi")}); err != nil {
		log.Fatal(err)
	}
	msgs, err := session.Messages(ctx)
	fmt.Println(providertest.Transcript(msgs), err)
	// Output: [user: Hi assistant: Hello!] <nil>
}
