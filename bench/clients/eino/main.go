// The eino client: its ReAct agent and OpenAI model.
package main

import (
	"context"
	"errors"
	"io"
	"strings"

	"github.com/cloudwego/eino-ext/components/model/openai"
	"github.com/cloudwego/eino/components/model"
	"github.com/cloudwego/eino/components/tool/utils"
	"github.com/cloudwego/eino/flow/agent/react"
	"github.com/cloudwego/eino/schema"

	"github.com/nanoagent/nanoagent/bench/workload"
)

func main() { workload.Main(build) }

func build(env *workload.Env) (workload.Run, error) {
	ctx := context.Background()
	chat, err := openai.NewChatModel(ctx, &openai.ChatModelConfig{BaseURL: env.BaseURL, APIKey: "test", Model: "mock"})
	if err != nil {
		return nil, err
	}
	config := &react.AgentConfig{ToolCallingModel: chat, MaxStep: 2 * env.Steps}
	if env.InMemory {
		config.ToolCallingModel = inMemory{chat, env}
	}
	for i := range env.Tools {
		tool, err := utils.InferTool(workload.ToolName(i), workload.Description,
			func(_ context.Context, q workload.Query) (string, error) { return env.Tool(q), nil })
		if err != nil {
			return nil, err
		}
		config.ToolsConfig.Tools = append(config.ToolsConfig.Tools, tool)
	}
	agent, err := react.NewAgent(ctx, config)

	return func(ctx context.Context) (string, error) {
		msgs := []*schema.Message{schema.SystemMessage(workload.Instructions), schema.UserMessage(workload.Prompt)}
		if env.Deltas > 0 {
			return gather(agent.Stream(ctx, msgs))
		}
		reply, err := agent.Generate(ctx, msgs)
		if err != nil {
			return "", err
		}
		return reply.Content, nil
	}, err
}

func gather(stream *schema.StreamReader[*schema.Message], err error) (string, error) {
	if err != nil {
		return "", err
	}
	defer stream.Close()
	var text strings.Builder
	for {
		delta, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return text.String(), nil
		} else if err != nil {
			return "", err
		}
		text.WriteString(delta.Content)
	}
}

type inMemory struct {
	model.BaseChatModel
	env *workload.Env
}

func (m inMemory) WithTools([]*schema.ToolInfo) (model.ToolCallingChatModel, error) { return m, nil }

func (m inMemory) Generate(_ context.Context, msgs []*schema.Message, _ ...model.Option) (*schema.Message, error) {
	step := len(msgs)/2 - 1
	if step == m.env.Steps-1 {
		return schema.AssistantMessage(m.env.Answer(), nil), nil
	}
	id, name, args := m.env.Call(step)
	return schema.AssistantMessage("", []schema.ToolCall{{ID: id, Function: schema.FunctionCall{Name: name, Arguments: args}}}), nil
}
