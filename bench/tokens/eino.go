package main

import (
	"context"
	"encoding/json"

	"github.com/cloudwego/eino-ext/components/model/openai"
	"github.com/cloudwego/eino/adk"
	"github.com/cloudwego/eino/adk/filesystem"
	"github.com/cloudwego/eino/adk/middlewares/dynamictool/toolsearch"
	filetools "github.com/cloudwego/eino/adk/middlewares/filesystem"
	"github.com/cloudwego/eino/adk/middlewares/reduction"
	"github.com/cloudwego/eino/components/tool"
	"github.com/cloudwego/eino/schema"
	"github.com/eino-contrib/jsonschema"
)

func runEino(ctx context.Context, t *task, baseURL string) (string, error) {
	var config adk.ChatModelAgentConfig
	config.ToolsConfig.Tools = einoTools(t)
	return runEinoAgent(ctx, &config, baseURL)
}

func runEinoWithMiddleware(ctx context.Context, t *task, baseURL string) (string, error) {
	return runEinoWithReduction(ctx, t, baseURL, reduction.Config{})
}

// runEinoWithShortPreviews shows how much of the difference comes from one default: it makes eino's previews as short as ours.
func runEinoWithShortPreviews(ctx context.Context, t *task, baseURL string) (string, error) {
	return runEinoWithReduction(ctx, t, baseURL, reduction.Config{MaxLengthForTrunc: 2000})
}

func runEinoWithReduction(ctx context.Context, t *task, baseURL string, config reduction.Config) (string, error) {
	search, err := toolsearch.New(ctx, &toolsearch.Config{DynamicTools: einoTools(t)})
	if err != nil {
		return "", err
	}
	backend := filesystem.NewInMemoryBackend()
	config.Backend = backend
	reduce, err := reduction.New(ctx, &config)
	if err != nil {
		return "", err
	}
	// The reduction needs a tool that reads what it has stored. Only read_file and grep
	// are left on, so that eino does not pay for specs that the task has no use for.
	off := &filetools.ToolConfig{Disable: true}
	files, err := filetools.New(ctx, &filetools.MiddlewareConfig{Backend: backend,
		LsToolConfig: off, WriteFileToolConfig: off, EditFileToolConfig: off, GlobToolConfig: off})
	if err != nil {
		return "", err
	}
	return runEinoAgent(ctx, &adk.ChatModelAgentConfig{Handlers: []adk.ChatModelAgentMiddleware{files, search, reduce}}, baseURL)
}

func runEinoAgent(ctx context.Context, config *adk.ChatModelAgentConfig, baseURL string) (string, error) {
	chat, err := openai.NewChatModel(ctx, &openai.ChatModelConfig{BaseURL: baseURL, APIKey: "test", Model: "mock"})
	if err != nil {
		return "", err
	}
	config.Name, config.Description = "assistant", "Looks into complaints."
	config.Model, config.Instruction, config.MaxIterations = chat, instructions, maxSteps
	agent, err := adk.NewChatModelAgent(ctx, config)
	if err != nil {
		return "", err
	}
	var answer string
	events := adk.NewRunner(ctx, adk.RunnerConfig{Agent: agent}).Query(ctx, userPrompt)
	for event, ok := events.Next(); ok; event, ok = events.Next() {
		if event.Err != nil {
			return "", event.Err
		}
		if out := event.Output; out != nil && out.MessageOutput != nil && out.MessageOutput.Role == schema.Assistant {
			answer = out.MessageOutput.Message.Content
		}
	}
	return answer, nil
}

func einoTools(t *task) []tool.BaseTool {
	var tools []tool.BaseTool
	for _, spec := range t.tools {
		tools = append(tools, einoTool{t, spec})
	}
	return tools
}

type einoTool struct {
	task *task
	spec toolSpec
}

func (t einoTool) Info(context.Context) (*schema.ToolInfo, error) {
	var params jsonschema.Schema
	err := json.Unmarshal(toJSON(t.spec.schema), &params)
	return &schema.ToolInfo{Name: t.spec.name, Desc: t.spec.description, ParamsOneOf: schema.NewParamsOneOfByJSONSchema(&params)}, err
}

func (t einoTool) InvokableRun(_ context.Context, args string, _ ...tool.Option) (string, error) {
	return t.task.call(t.spec.name, args)
}
