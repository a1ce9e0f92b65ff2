package nanoagent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// AsHandoff returns a tool that gives the conversation to the agent. From the next step on,
// the model has the agent's Provider (if it has one), Instructions, Tools, Settings and Prepare.
// The agent sees the whole conversation, and in a session it keeps it for later turns. To let it
// hand the conversation back, give it the first agent's AsHandoff.
//
// The store, memory, limits, budget and decisions stay those of the first agent. So do its
// guards and middleware, and the agent's own guards and its Model and Tool middleware are added.
//
// The agent answers whoever writes next, so if roles matter its own Prepare must check them.
// A session remembers a handoff by name. If a later program has no handoff of that
// name, the first agent takes over, and its Logger says so.
func (a *Agent) AsHandoff(name, description string) Tool {
	type handoffArgs struct {
		Reason string `json:"reason,omitempty" jsonschema:"What the next agent should do"`
	}
	h := &handoffTool{name: name, agent: a}
	tool := NewTool(name, description, func(ctx context.Context, _ handoffArgs) (string, error) {
		inv := loopInvocation(ctx)
		if inv == nil {
			return "", errors.New("a handoff works only inside a run")
		}
		inv.handoff = h
		return "The conversation has been handed over, and you are the agent that now has it. Go on with the user's request.", nil
	})
	tool.Idempotent, h.Tool = true, tool
	return h
}

type handoffTool struct {
	Tool
	name  string
	agent *Agent
}

// handoff returns the entry's tool if that is a handoff, or nil.
func (e *entry) handoff() *handoffTool {
	if e == nil {
		return nil
	}
	h, _ := e.tool.(*handoffTool)
	return h
}

// A speaker is the agent that has the conversation, with all the middleware and guards that apply to it.
type speaker struct {
	agent   *Agent
	handoff []string // the names that lead to it from the run's own agent
	guards  guards

	chat                   ChatFunc
	call                   CallFunc
	wrapsModel, wrapsTools bool

	first     *speaker // the run's own agent, whose middleware is outermost
	innerChat ChatFunc // the agent's own middleware, if it is not the first
	innerCall CallFunc
}

func (s *speaker) name() string {
	if len(s.handoff) == 0 {
		return ""
	}
	return s.handoff[len(s.handoff)-1]
}

func (r *run) firstSpeaker() *speaker {
	if r.speaker != nil {
		return r.speaker.first
	}
	s := &speaker{agent: r.agent, guards: r.agent.Guards, innerChat: r.callModel, innerCall: callTool}
	if s.first = s; r.parent != nil {
		s.guards = slices.Concat(s.guards, r.parent.speaker.guards.outputOnly())
	}
	s.chat, s.wrapsModel = wrap(r.agent.Middleware, modelMiddleware, func(ctx context.Context, req *Request) (*Response, error) {
		return r.speaker.innerChat(ctx, req)
	})
	s.call, s.wrapsTools = wrap(r.agent.Middleware, toolMiddleware, func(ctx context.Context, call ToolCall) (Output, error) {
		if inv, ok := ctx.Value(invocationKey{}).(*invocation); ok && inv.speaker != nil {
			return inv.speaker.innerCall(ctx, call)
		}
		return callTool(ctx, call)
	})
	return s
}

// activate gives the conversation to the agent that the named handoffs lead to, or to the first if they lead nowhere.
func (r *run) activate(ctx context.Context, names []string) error {
	if r.speaker != nil && slices.Equal(r.speaker.handoff, names) {
		return nil
	}
	first := r.firstSpeaker()
	r.speaker = first
	agent, err := r.followHandoffs(ctx, names)
	if agent == nil || len(names) == 0 {
		return err
	}
	s := *first
	s.agent, s.handoff, s.guards = agent, names, slices.Concat(agent.Guards, first.guards)
	r.turn.noteGuards(agent.Guards)
	var wrapsModel, wrapsTools bool
	s.innerChat, wrapsModel = wrap(agent.Middleware, modelMiddleware, ChatFunc(r.callModel))
	s.innerCall, wrapsTools = wrap(agent.Middleware, toolMiddleware, CallFunc(callTool))
	s.wrapsModel, s.wrapsTools = s.wrapsModel || wrapsModel, s.wrapsTools || wrapsTools
	r.speaker = &s
	return nil
}

// followHandoffs returns the agent that names lead to, or nil if one of them is gone.
func (r *run) followHandoffs(ctx context.Context, names []string) (*Agent, error) {
	agent := r.agent
	for i, name := range names {
		path := strings.Join(names[:i+1], " ")
		if r.handoffs[path] == nil {
			h := agent.Tools.findAnywhere(name).handoff()
			if h == nil && agent.Prepare != nil { // which may be all that offers it
				step, err := r.prepareStep(ctx, agent, r.state.Steps+1)
				if err != nil {
					return nil, err
				}
				h = step.Tools.findAnywhere(name).handoff()
			}
			if h == nil {
				return nil, nil
			}
			r.rememberHandoff(path, h.agent)
		}
		agent = r.handoffs[path]
	}
	return agent, nil
}

func (r *run) rememberHandoff(path string, agent *Agent) {
	if r.handoffs == nil {
		r.handoffs = map[string]*Agent{}
	}
	r.handoffs[path] = agent
}

// handOff returns the names that lead to h's agent. Going back to an agent shortens them, so they cannot grow without end.
func (r *run) handOff(h *handoffTool) (*[]string, error) {
	names := r.speaker.handoff
	if !slices.Equal(names, r.state.Handoff) {
		return nil, errors.New("not run: an earlier call has handed the conversation over")
	}
	// Hosts and runners copy an agent for each tenant, so the first is also known by what it says and has.
	if a := h.agent; a == r.agent || a.Instructions == r.agent.Instructions && a.Tools == r.agent.Tools && a.Tools != nil {
		return &[]string{}, nil
	}
	for i := range names {
		if r.handoffs[strings.Join(names[:i+1], " ")] == h.agent {
			return new(slices.Clone(names[:i+1])), nil
		}
	}
	names = append(slices.Clone(names), h.name)
	r.rememberHandoff(strings.Join(names, " "), h.agent)
	return &names, nil
}

// activateForStep is activate for the agent that the log names, and records it if that one is gone.
func (r *run) activateForStep(ctx context.Context) error {
	names := r.state.Handoff
	if err := r.activate(ctx, names); err != nil || slices.Equal(r.speaker.handoff, names) {
		return err
	}
	r.warn(ctx, "the first agent takes the conversation back", fmt.Errorf("there is no handoff %q", strings.Join(names, " > ")))
	r.record(Record{Handoff: &[]string{}})
	return nil
}
