package service_test

import (
	"encoding/json"
	"fmt"
	"log"

	"github.com/nanoagent/nanoagent/service"
)

// A Go client decodes the data of each server-sent event into an Event.
func Example() {
	var draft string
	for _, data := range []string{
		`{"kind":"text","text":"It is "}`,
		`{"kind":"reset"}`,
		`{"kind":"text","text":"On its "}`,
		`{"kind":"message","cursor":"v1-2-1-1-9f3a","message":{"role":"assistant","text":"On its way."}}`,
	} {
		var e service.Event
		if err := json.Unmarshal([]byte(data), &e); err != nil {
			log.Fatal(err)
		}
		switch e.Kind {
		case service.EventText:
			draft += e.Text
			fmt.Printf("draft %q\n", draft)
		case service.EventReset:
			draft = ""
		case service.EventMessage:
			draft = ""
			fmt.Printf("%s %q\n", e.Message.Role, e.Message.Text)
		}
	}
	// Output:
	// draft "It is "
	// draft "On its "
	// assistant "On its way."
}
