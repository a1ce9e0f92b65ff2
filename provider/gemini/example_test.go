package gemini_test

import (
	"context"
	"fmt"
	"log"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/provider/gemini"
	"github.com/nanoagent/nanoagent/providertest"
)

func ExampleNew() {
	server := providertest.NewServer(nil, providertest.Reply("Hello."))
	defer server.Close()

	model, err := gemini.New("gemini-3.8-flash", gemini.Options{BaseURL: server.URL, APIKey: "key"})
	if err != nil {
		log.Fatal(err)
	}
	res, err := (&nanoagent.Agent{Provider: model}).Run(context.Background(), []nanoagent.Message{nanoagent.User("Hi")})
	fmt.Println(res.Text(), res.Messages[0].Model, server.Requests()[0].Protocol, err)
	// Output: Hello. gemini/gemini-3.8-flash gemini <nil>
}
