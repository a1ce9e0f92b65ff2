package provider_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/provider"
	"github.com/nanoagent/nanoagent/providertest"
)

// Each change here can also be undone, which makes old thinking valid again beside
// newer thinking that was made without it. The vendor refuses to take both.
func TestNoChangeOfPrefixGetsThinkingRejected(t *testing.T) {
	const steps = 25
	for seed := range uint64(40) {
		random := rand.New(rand.NewPCG(seed, 0))
		server := providertest.NewServerFunc(t, func(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
			n := len(req.Messages)
			thought := providertest.Think([]string{"", fmt.Sprint("Thought ", n), "Hm."}[n%3])
			return providertest.Together(thought, providertest.Reply("Well."), thought, providertest.Reply("Yes."))(ctx, req)
		})
		connect := func(model string) nanoagent.LLMProvider {
			return must(t, model, provider.Options{BaseURL: server.URL, APIKey: testKey})
		}
		models := []nanoagent.LLMProvider{connect("anthropic/claude-sonnet-5-5"), connect("anthropic/claude-opus-5-5")}

		var history []nanoagent.Message
		var edition, tool, model int
		for step := range steps {
			history = append(history, nanoagent.User(fmt.Sprint("Question ", step)))
			sent := slices.Clone(history)
			switch at := random.IntN(len(sent)); random.IntN(12) {
			case 0:
				edition = 1 - edition
			case 1:
				tool = 1 - tool
			case 2:
				model = 1 - model
			case 3: // a reminder, as middleware adds to one request
				sent[len(sent)-1] = nanoagent.User(fmt.Sprint("Question ", step, ". Be kind."))
			case 4:
				sent[at&^1] = nanoagent.User("[redacted]")
			case 5: // a window
				sent = sent[at&^1:]
			case 6:
				sent[at].Parts = slices.DeleteFunc(slices.Clone(sent[at].Parts), func(p nanoagent.Part) bool { return p.Kind == nanoagent.PartReasoning })
			}
			agent := &nanoagent.Agent{
				Provider: models[model], Instructions: fmt.Sprint("Edition ", edition),
				Tools: nanoagent.NewRegistry(nanoagent.NewTool(fmt.Sprint("tool_", tool), "", func(context.Context, struct{}) (string, error) { return "", nil })),
			}
			res, err := agent.Run(t.Context(), sent)
			if expectNoRejection(t, server, 0); err != nil || t.Failed() {
				t.Fatalf("seed %d, step %d: %v", seed, step, err)
			}
			history = append(history, throughJSON(t, res.Messages)...)
		}
		server.Close()
	}
}
