package openai_test

import (
	"context"
	"fmt"
	"log"

	goopenai "github.com/sashabaranov/go-openai"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/provider/openai"
	"github.com/nanoagent/nanoagent/providertest"
)

func ExampleFromConfig() {
	server := providertest.NewServer(nil, providertest.Reply("Hello."))
	defer server.Close()
	history := []goopenai.ChatCompletionMessage{{Role: "system", Content: "Be brief."}, {Role: "user", Content: "Hi"}}

	model, err := openai.FromConfig(goopenai.DefaultAzureConfig("key", server.URL), "my-deployment")
	if err != nil {
		log.Fatal(err)
	}
	instructions, msgs, err := openai.FromMessages(history)
	if err != nil {
		log.Fatal(err)
	}
	agent := &nanoagent.Agent{Provider: model, Instructions: instructions}
	res, err := agent.Run(context.Background(), msgs)
	fmt.Println(res.Text(), server.Requests()[0].Path, err)
	// Output: Hello. /openai/deployments/my-deployment/chat/completions?api-version=2023-05-15 <nil>
}
