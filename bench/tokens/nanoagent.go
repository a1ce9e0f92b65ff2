package main

import (
	"context"
	"encoding/json"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/provider"
	"github.com/nanoagent/nanoagent/tools/results"
	"github.com/nanoagent/nanoagent/tools/toolsearch"
)

func runNanoagent(ctx context.Context, t *task, baseURL string) (string, error) {
	return runNanoagentOn(ctx, nanoagentTools(t), baseURL)
}

func runNanoagentWithSearch(ctx context.Context, t *task, baseURL string) (string, error) {
	tools := nanoagent.NewRegistry(append(toolsearch.Tools(nanoagentTools(t)), results.Tool())...)
	return runNanoagentOn(ctx, tools, baseURL)
}

func runNanoagentOn(ctx context.Context, tools *nanoagent.Registry, baseURL string) (string, error) {
	chat, err := provider.New("custom/mock", provider.Options{BaseURL: baseURL, APIKey: "test"})
	if err != nil {
		return "", err
	}
	agent := &nanoagent.Agent{Provider: chat, Instructions: instructions, Tools: tools, Limits: nanoagent.Limits{Iterations: maxSteps}}
	res, err := agent.Run(ctx, []nanoagent.Message{nanoagent.User(userPrompt)})
	return res.Text(), err
}

func nanoagentTools(t *task) *nanoagent.Registry {
	var tools []nanoagent.Tool
	for _, spec := range t.tools {
		tools = append(tools, nanoagent.NewRawTool(spec.name, spec.description, toJSON(spec.schema),
			func(_ context.Context, args json.RawMessage) (string, error) { return t.call(spec.name, string(args)) }))
	}
	return nanoagent.NewRegistry(tools...)
}
