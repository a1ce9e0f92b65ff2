package provider_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/provider"
	"github.com/nanoagent/nanoagent/provider/catalog"
	"github.com/nanoagent/nanoagent/providertest"
)

func ExampleNew() {
	server := providertest.NewServer(nil, providertest.Reply("Hello."))
	defer server.Close()

	model, err := provider.New("custom/my-model", provider.Options{BaseURL: server.URL, APIKey: "key"})
	if err != nil {
		log.Fatal(err)
	}
	agent := &nanoagent.Agent{Provider: model}
	res, err := agent.Run(context.Background(), []nanoagent.Message{nanoagent.User("Hi")})
	fmt.Println(res.Text(), err)
	// Output: Hello. <nil>
}

func ExampleFromEnv() {
	model, err := provider.FromEnv()
	if errors.Is(err, provider.ErrNoProvider) {
		model = providertest.New(nil, providertest.Reply("Set a key to talk to a real model."))
	} else if err != nil {
		log.Fatal(err)
	}
	_ = &nanoagent.Agent{Provider: model}
}

func ExampleSpec() {
	acme := &provider.Spec{
		Name:    "acme",
		BaseURL: "https://llm.example.com/v1",
		KeyVars: []string{"ACME_API_KEY"},
		Quirks:  catalog.MaxCompletionTokens | catalog.NoReasoningHistory,
	}
	endpoint, err := provider.Resolve("acme/large", provider.Options{Spec: acme})
	fmt.Println(endpoint.Model, endpoint.BaseURL, endpoint.Protocol, err)
	// Output: large https://llm.example.com/v1 chat <nil>
}

func ExampleFallback() {
	primary, spare := providertest.Fail(nanoagent.ErrUnavailable), providertest.Reply("The spare answers.")

	agent := &nanoagent.Agent{Provider: &provider.Fallback{Providers: []nanoagent.LLMProvider{primary, spare}}}
	res, err := agent.Run(context.Background(), []nanoagent.Message{nanoagent.User("Hi")})
	fmt.Println(res.Text(), err)
	// Output: The spare answers. <nil>
}
