// The nanoagent client.
package main

import (
	"context"
	"strings"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/bench/workload"
	"github.com/nanoagent/nanoagent/provider"
)

func main() { workload.Main(build) }

func build(env *workload.Env) (workload.Run, error) {
	model, err := provider.New("custom/mock", provider.Options{BaseURL: env.BaseURL, APIKey: "test"})
	if env.InMemory {
		model = inMemory(env)
	}
	var tools []nanoagent.Tool
	for i := range env.Tools {
		tools = append(tools, nanoagent.NewTool(workload.ToolName(i), workload.Description,
			func(_ context.Context, q workload.Query) (string, error) { return env.Tool(q), nil }))
	}
	agent := &nanoagent.Agent{Provider: model, Instructions: workload.Instructions,
		Tools: nanoagent.NewRegistry(tools...), Limits: nanoagent.Limits{Iterations: env.Steps}}

	return func(ctx context.Context) (string, error) {
		msgs := []nanoagent.Message{nanoagent.User(workload.Prompt)}
		if env.Deltas == 0 {
			res, err := agent.Run(ctx, msgs)
			return res.Text(), err
		}
		var text strings.Builder
		for e, err := range agent.Stream(ctx, msgs) {
			if err != nil {
				return "", err
			}
			if e.Kind == nanoagent.EventText {
				text.WriteString(e.Text)
			}
		}
		return text.String(), nil
	}, err
}

func inMemory(env *workload.Env) nanoagent.ChatFunc {
	return func(_ context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
		step := len(req.Messages) / 2
		if step == env.Steps-1 {
			return &nanoagent.Response{Message: nanoagent.Assistant(env.Answer()), Finish: nanoagent.FinishStop}, nil
		}
		id, name, args := env.Call(step)
		call := nanoagent.ToolCall{ID: id, Name: name, Args: []byte(args)}
		return &nanoagent.Response{Message: nanoagent.Assistant("", call), Finish: nanoagent.FinishToolCalls}, nil
	}
}
