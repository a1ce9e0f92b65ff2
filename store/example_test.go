package store_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/providertest"
	"github.com/nanoagent/nanoagent/store"
	"github.com/nanoagent/nanoagent/store/memstore"
)

func ExampleEncode() {
	records := []nanoagent.Record{{V: 1, Seq: 8, End: "answer"}}
	lines, err := store.Encode(7, records)
	fmt.Println(string(lines[0]), err)

	_, err = store.Encode(9, records) // the log has moved on
	fmt.Println(errors.Is(err, nanoagent.ErrConflict))
	// Output:
	// {"v":1,"seq":8,"end":"answer"} <nil>
	// true
}

func ExampleWithoutFiles() {
	ctx, key, sessions := context.Background(), nanoagent.Key{ID: "chat"}, new(memstore.Sessions)
	agent := &nanoagent.Agent{Provider: providertest.Reply("Hello."), Store: sessions}
	if _, err := agent.Session(key).Run(ctx, []nanoagent.Message{nanoagent.User("Hi")}); err != nil {
		log.Fatal(err)
	}
	for rec, err := range store.WithoutFiles(sessions).Records(ctx, key, 0) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(rec.Seq, rec.End) // a large file's part has a Blob and no Data
	}
}
