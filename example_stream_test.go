package nanoagent_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/providertest"
	"github.com/nanoagent/nanoagent/store/memstore"
)

func ExampleStreamAs() {
	ctx := context.Background()
	model := providertest.New(nil, providertest.Stream(`{"city":"Os`, `lo","sights":["Opera"`, `,"Fram"]}`))
	session := (&nanoagent.Agent{Provider: model, Store: new(memstore.Sessions)}).Session(nanoagent.Key{Owner: "user-42", ID: "chat-1"})

	type Trip struct {
		City   string   `json:"city"`
		Sights []string `json:"sights"`
	}
	for e, err := range nanoagent.StreamAs[Trip](ctx, session, []nanoagent.Message{nanoagent.User("Plan a day out.")}) {
		switch {
		case err != nil:
			log.Fatal(err)
		case e.Kind == nanoagent.EventPartial:
			fmt.Println("so far:", e.Answer) // not checked yet
		case e.Kind == nanoagent.EventResult:
			fmt.Println("whole:", e.Answer)
		}
	}
	// Output:
	// so far: {Os []}
	// so far: {Oslo [Opera]}
	// so far: {Oslo [Opera Fram]}
	// whole: {Oslo [Opera Fram]}
}

// A typed answer outlasts a pause.
func ExampleResumeAs() {
	ctx := context.Background()
	book := nanoagent.NewTool("book", "Book the room.", func(context.Context, struct{}) (string, error) { return "room 12", nil })
	book.NeedsApproval = func(struct{}) bool { return true }
	session := (&nanoagent.Agent{
		Provider: providertest.New(nil, providertest.Call("book", `{}`), providertest.Reply(`{"room":12}`)),
		Tools:    nanoagent.NewRegistry(book),
		Store:    new(memstore.Sessions),
	}).Session(nanoagent.Key{Owner: "user-42", ID: "chat-1"})

	type Booking struct {
		Room int `json:"room"`
	}
	booking, res, err := nanoagent.RunAs[Booking](ctx, session, []nanoagent.Message{nanoagent.User("Book a room.")})
	if errors.Is(err, nanoagent.ErrPaused) {
		booking, _, err = nanoagent.ResumeAs[Booking](ctx, session, nanoagent.Decision{ID: res.Pending[0].ID, Approve: true})
	}
	fmt.Println(booking.Room, err)
	// Output: 12 <nil>
}

func ExampleProgress() {
	index := nanoagent.NewTool("index", "Index the files.", func(ctx context.Context, _ struct{}) (string, error) {
		for i := range 2 {
			nanoagent.Progress(ctx, fmt.Sprintf("file %d of 2", i+1))
		}
		return "indexed", nil
	})
	agent := &nanoagent.Agent{
		Provider: providertest.New(nil, providertest.Call("index", `{}`), providertest.Reply("Done.")),
		Tools:    nanoagent.NewRegistry(index),
	}
	for e, err := range agent.Stream(context.Background(), []nanoagent.Message{nanoagent.User("Index my files.")}) {
		if err != nil {
			log.Fatal(err)
		}
		if e.Kind == nanoagent.EventToolProgress {
			fmt.Println(e.Call.Name+":", e.Text)
		}
	}
	// Output:
	// index: file 1 of 2
	// index: file 2 of 2
}
