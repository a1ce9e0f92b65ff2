package main

import (
	"context"
	"encoding/json"

	"charm.land/fantasy"
	"charm.land/fantasy/providers/openaicompat"
)

func runFantasy(ctx context.Context, t *task, baseURL string) (string, error) {
	provider, err := openaicompat.New(openaicompat.WithBaseURL(baseURL), openaicompat.WithAPIKey("test"))
	if err != nil {
		return "", err
	}
	chat, err := provider.LanguageModel(ctx, "mock")
	if err != nil {
		return "", err
	}
	var tools []fantasy.AgentTool
	for _, spec := range t.tools {
		info := fantasy.ToolInfo{Name: spec.name, Description: spec.description, Required: spec.schema.Required}
		if err := json.Unmarshal(toJSON(spec.schema.Properties), &info.Parameters); err != nil {
			return "", err
		}
		tools = append(tools, &fantasyTool{task: t, info: info})
	}
	agent := fantasy.NewAgent(chat, fantasy.WithSystemPrompt(instructions), fantasy.WithTools(tools...))
	res, err := agent.Generate(ctx, fantasy.AgentCall{Prompt: userPrompt})
	if err != nil {
		return "", err
	}
	return res.Response.Content.Text(), nil
}

type fantasyTool struct {
	task    *task
	info    fantasy.ToolInfo
	options fantasy.ProviderOptions
}

func (t *fantasyTool) Info() fantasy.ToolInfo                       { return t.info }
func (t *fantasyTool) ProviderOptions() fantasy.ProviderOptions     { return t.options }
func (t *fantasyTool) SetProviderOptions(o fantasy.ProviderOptions) { t.options = o }

func (t *fantasyTool) Run(_ context.Context, call fantasy.ToolCall) (fantasy.ToolResponse, error) {
	result, err := t.task.call(t.info.Name, call.Input)
	return fantasy.NewTextResponse(result), err
}
