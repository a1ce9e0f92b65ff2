package nanoagent

import (
	"context"
	"fmt"
	"hash/crc32"
	"iter"
	"reflect"
	"slices"
)

// A Step is how the next model call of a turn will be made. It is filled from the
// agent, and [Agent.Prepare] may change the first four fields.
//
// A change of Instructions or Tools from one step to the next costs the vendor's prompt cache.
type Step struct {
	Instructions string

	// Tools are offered to the model, and are the only ones that its reply can run. Replace
	// the registry, as with [Registry.Subset]: changing it would change the agent's own.
	Tools *Registry

	Provider LLMProvider
	Settings Settings

	Number   int       // 1 for the turn's first model call
	Messages []Message // what the model will see; they must not be changed
}

// prepareStep returns the step with the given number as agent and its Prepare want it.
func (r *run) prepareStep(ctx context.Context, agent *Agent, number int) (Step, error) {
	step := r.plainStep(agent, number)
	if agent.Prepare != nil {
		prepared := step
		prepared.Messages = slices.Clip(r.state.Context)
		if number == r.state.Steps { // the step is being rebuilt, to find the tools that its reply called
			prepared.Messages = slices.Clip(prepared.Messages[:max(afterLastReply(prepared.Messages)-1, 0)])
		}
		if err := agent.Prepare(ctx, &prepared); err != nil {
			return step, fmt.Errorf("Agent.Prepare: %w", err)
		}
		step = prepared
	}
	return step, nil
}

func (r *run) plainStep(agent *Agent, number int) Step {
	step := Step{Instructions: agent.Instructions, Tools: agent.Tools, Provider: agent.Provider, Settings: agent.Settings, Number: number}
	if step.Provider == nil {
		step.Provider = r.agent.Provider
	}
	if number > 1 && step.Settings.ToolChoice != "none" {
		step.Settings.ToolChoice = "" // a tool that is forced in every step would never let the turn end
	}
	return step
}

// noTools stands for the tools of a step that has none, or of an agent that is gone.
var noTools = new(Registry)

// toolsOfReply returns the tools that the open calls go to. If another run got
// the reply, it finds the agent that wrote it, and asks Prepare again if it must.
func (r *run) toolsOfReply(ctx context.Context) (*Registry, error) {
	if r.replyTools != nil {
		return r.replyTools, nil
	}
	s := r.state
	if err := r.activate(ctx, s.replyHandoff); err != nil {
		return nil, err
	}
	tools := r.speaker.agent.Tools
	switch {
	case !slices.Equal(r.speaker.handoff, s.replyHandoff), s.replyPrepared && r.speaker.agent.Prepare == nil:
		tools = nil
	case s.replyPrepared:
		step, err := r.prepareStep(ctx, r.speaker.agent, s.Steps)
		if err != nil {
			return nil, err
		}
		tools = step.Tools
	}
	r.setReplyTools(tools)
	return r.replyTools, nil
}

func (r *run) setReplyTools(tools *Registry) {
	if r.replyTools = tools; tools == nil {
		r.replyTools = noTools
	}
}

// callsPreparedTools reports whether m calls a tool of the step that is not the agent's own tool of that name.
func (r *run) callsPreparedTools(m Message) bool {
	own := r.speaker.agent.Tools
	return r.step.Tools != own && slices.ContainsFunc(m.ToolCalls(), func(call ToolCall) bool {
		a, b := r.step.Tools.findCall(call), own.findCall(call)
		return a != nil && a != b && (b == nil || !reflect.ValueOf(a.tool).Comparable() || a.tool != b.tool)
	})
}

// noteSetup adds to a reply's record the instructions and tools that it answered, if they have changed.
func (r *run) noteSetup(rec *Record, offered []ToolSpec) {
	names := func(yield func(string) bool) {
		for i := 0; i < len(offered) && yield(offered[i].Name); i++ {
		}
	}
	if setupChecksum(r.step.Instructions, names) != r.state.Setup {
		rec.Instructions, rec.Offered = new(r.step.Instructions), slices.Collect(names)
	}
}

func setupChecksum(instructions string, tools iter.Seq[string]) uint32 {
	data := []byte(instructions)
	for name := range tools {
		data = append(append(data, 0), name...)
	}
	return crc32.ChecksumIEEE(data)
}
