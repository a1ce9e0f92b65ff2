// The fantasy client.
package main

import (
	"context"
	"strings"

	"charm.land/fantasy"
	"charm.land/fantasy/providers/openaicompat"

	"github.com/nanoagent/nanoagent/bench/workload"
)

func main() { workload.Main(build) }

func build(env *workload.Env) (workload.Run, error) {
	provider, err := openaicompat.New(openaicompat.WithBaseURL(env.BaseURL), openaicompat.WithAPIKey("test"))
	if err != nil {
		return nil, err
	}
	model, err := provider.LanguageModel(context.Background(), "mock")
	if env.InMemory {
		model = inMemory{model, env}
	}
	var tools []fantasy.AgentTool
	for i := range env.Tools {
		tools = append(tools, fantasy.NewAgentTool(workload.ToolName(i), workload.Description,
			func(_ context.Context, q workload.Query, _ fantasy.ToolCall) (fantasy.ToolResponse, error) {
				return fantasy.NewTextResponse(env.Tool(q)), nil
			}))
	}
	agent := fantasy.NewAgent(model, fantasy.WithSystemPrompt(workload.Instructions), fantasy.WithTools(tools...))

	return func(ctx context.Context) (string, error) {
		if env.Deltas == 0 {
			res, err := agent.Generate(ctx, fantasy.AgentCall{Prompt: workload.Prompt})
			if err != nil {
				return "", err
			}
			return res.Response.Content.Text(), nil
		}
		var text strings.Builder
		_, err := agent.Stream(ctx, fantasy.AgentStreamCall{Prompt: workload.Prompt, OnTextDelta: func(_, delta string) error {
			text.WriteString(delta)
			return nil
		}})
		return text.String(), err
	}, err
}

type inMemory struct {
	fantasy.LanguageModel
	env *workload.Env
}

func (m inMemory) Generate(_ context.Context, call fantasy.Call) (*fantasy.Response, error) {
	step := len(call.Prompt)/2 - 1
	if step == m.env.Steps-1 {
		return &fantasy.Response{Content: fantasy.ResponseContent{fantasy.TextContent{Text: m.env.Answer()}}, FinishReason: fantasy.FinishReasonStop}, nil
	}
	id, name, args := m.env.Call(step)
	content := fantasy.ToolCallContent{ToolCallID: id, ToolName: name, Input: args}
	return &fantasy.Response{Content: fantasy.ResponseContent{content}, FinishReason: fantasy.FinishReasonToolCalls}, nil
}
