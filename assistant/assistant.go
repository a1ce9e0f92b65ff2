// Package assistant assembles a personal assistant from a [config.Config]: a model,
// storage, prompt files, skills, tools and chat channels. The nanoagent command is
// a thin shell around it.
//
// Each Owner has a workspace, a memory and tools of their own. Owner "" is the
// person who runs the assistant.
//
// The parts work alone too: see [Prompt], [Tools] and [OpenStorage], and the
// packages config, skills, gateway, cron and channel/....
package assistant

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/assistant/bus"
	"github.com/nanoagent/nanoagent/assistant/config"
	"github.com/nanoagent/nanoagent/assistant/cron"
	"github.com/nanoagent/nanoagent/assistant/gateway"
	"github.com/nanoagent/nanoagent/tools/ask"
	"github.com/nanoagent/nanoagent/tools/mcp"
	"github.com/nanoagent/nanoagent/tools/recall"
	"github.com/nanoagent/nanoagent/tools/results"
)

// Options are what a Go host adds to the settings. The zero value is ready to use.
type Options struct {
	Provider   nanoagent.LLMProvider // nil means the settings' model
	Tools      []nanoagent.Tool      // for every owner, beside the default ones
	Middleware []nanoagent.Middleware
	Logger     *slog.Logger // nil logs nothing
}

// An Assistant makes the agent of each owner and chat. It is safe for concurrent use.
type Assistant struct {
	cfg     *config.Config
	log     *slog.Logger
	storage *Storage
	base    nanoagent.Agent // with the tools that all owners share
	own     *nanoagent.Registry

	servers    mcp.Config
	connecting sync.Once
	mcp        *mcp.Client

	ownCatalog, guestCatalog *toolCatalog // of the MCP servers
}

// New checks what a turn will need and opens the storage. It calls no model and
// starts no MCP server. Call [Assistant.Close].
func New(ctx context.Context, cfg *config.Config, opts Options) (_ *Assistant, err error) {
	a := &Assistant{cfg: cfg, log: cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))}
	a.base = nanoagent.Agent{
		Provider: opts.Provider, Tools: new(nanoagent.Registry), Logger: opts.Logger,
		Middleware: append([]nanoagent.Middleware{{Turn: nameSettings}}, opts.Middleware...),
		Limits:     nanoagent.Limits{Iterations: cfg.Agent.MaxIterations, MemoryWindow: cfg.Agent.MemoryWindow},
	}
	if opts.Provider != nil {
		t := cfg.Agent.Tuning
		a.base.Settings = nanoagent.Settings{MaxTokens: t.MaxTokens, Temperature: t.Temperature, ReasoningEffort: t.ReasoningEffort}
		a.base.Limits.ContextTokens = t.ContextTokens
	} else if err := a.useModels(); err != nil {
		return nil, err
	}
	if a.servers, err = mcpConfig(cfg); err != nil {
		return nil, err
	}
	if a.storage, err = OpenStorage(ctx, cfg, a.log); err != nil {
		return nil, err
	}
	a.base.Store, a.base.Memory = a.storage.Sessions, a.storage.Memory
	a.ownCatalog, a.guestCatalog = a.mcpCatalog(false), a.mcpCatalog(true)
	err = a.base.Tools.Register(opts.Tools...)
	// read_result is there from the start: adding it at the first long result would cost the prompt cache.
	for _, tool := range append(recall.ToolsWith(a.storage.Memory, recall.Options{Location: a.cfg.Location()}), results.Tool()) {
		if err == nil && !a.sharesTool(tool.Spec().Name) {
			err = a.base.Tools.Register(tool)
		}
	}
	if err == nil {
		a.own, err = a.registry("")
	}
	if err != nil {
		a.Close()
		return nil, err
	}
	return a, nil
}

// sharesTool reports whether all owners have a tool of that name. The host's win over those that the assistant would add.
func (a *Assistant) sharesTool(name string) bool {
	return slices.ContainsFunc(a.base.Tools.Specs(), func(spec nanoagent.ToolSpec) bool { return spec.Name == name })
}

// Close ends the MCP servers and the connections to the database.
func (a *Assistant) Close() {
	a.connecting.Do(func() {})
	if a.mcp != nil {
		_ = a.mcp.Close() // always nil
	}
	a.storage.Close()
}

// Storage returns the sessions, memory and jobs.
func (a *Assistant) Storage() *Storage { return a.storage }

// registry returns a new registry of an owner's tools. Only Owner ""'s are kept,
// since there is no bound on how many others there are.
func (a *Assistant) registry(owner string) (*nanoagent.Registry, error) {
	if owner == "" && a.own != nil {
		return a.own.Clone(), os.MkdirAll(a.cfg.Agent.Workspace, 0o700)
	}
	tools, err := Tools(a.cfg, owner)
	if err != nil {
		return nil, err
	}
	registry := a.base.Tools.Clone()
	return registry, registry.Register(tools...)
}

// Agent returns a new agent for an owner, with the prompt files as they are now.
// Use it for sessions of that owner only. It lacks the tools that need a chat.
func (a *Assistant) Agent(ctx context.Context, owner string) (*nanoagent.Agent, error) {
	return a.agent(ctx, owner, "")
}

func (a *Assistant) agent(ctx context.Context, owner, instructions string) (_ *nanoagent.Agent, err error) {
	agent := a.base
	if agent.Tools, err = a.registry(owner); err != nil {
		return nil, err
	}
	instructions += a.addMCPTools(ctx, agent.Tools, owner)
	agent.Instructions, agent.Briefing = a.instructions(owner, instructions), a.briefing
	return &agent, nil
}

// chatAgent is [Assistant.Agent] with message, spawn and cron, and ask_user if someone can answer.
func (a *Assistant) chatAgent(ctx context.Context, chat bus.Chat) (agent *nanoagent.Agent, workspace string, err error) {
	if err := a.storage.adopt(ctx, chat); err != nil {
		a.log.Warn("an earlier conversation of this chat was not taken over", "chat", chat.String(), "error", err)
	}
	instructions := chatInstructions
	if chat.Owner == "" && a.cfg.Gateway.Heartbeat.Enabled {
		instructions += heartbeatInstructions
	}
	if agent, err = a.agent(ctx, chat.Owner, instructions); err != nil {
		return nil, "", err
	}
	agent.Briefing = func(ctx context.Context) string { return a.briefing(ctx) + "\nChat: " + chat.String() }
	tools := []nanoagent.Tool{gateway.MessageTool(), gateway.SpawnTool(), cron.NewTool(a.storage.Cron, a.cfg.Agent.Timezone)}
	if gateway.Attended(ctx) && !a.sharesTool(ask.ToolName) {
		tools = append(tools, ask.Tool(ask.Options{}))
	}
	return agent, Workspace(a.cfg, chat.Owner), agent.Tools.Register(tools...)
}

// briefing is what varies between turns, and so stays out of the instructions.
func (a *Assistant) briefing(context.Context) string {
	now := time.Now().In(a.cfg.Location())
	return fmt.Sprintf("Time: %s (%s)", now.Format("Mon 2006-01-02 15:04 -07:00"), cmp.Or(a.cfg.Agent.Timezone, now.Format("MST")))
}

// GatewayOptions returns the options for a gateway that serves routes, with the
// scheduler and the heartbeat. See [Routes] for those of the settings.
func (a *Assistant) GatewayOptions(routes ...gateway.Route) gateway.Options {
	opts := gateway.Options{
		Dir: gatewayDir(a.cfg), Agent: a.chatAgent, Routes: routes,
		Transcribe: a.transcribe, Cron: a.storage.Cron, Logger: a.log,
		// The first middleware is our own, and only words errors.
		SteerPastMiddleware: !slices.ContainsFunc(a.base.Middleware[1:], func(m nanoagent.Middleware) bool { return m.Turn != nil }),
	}
	if beat := a.cfg.Gateway.Heartbeat; beat.Enabled {
		opts.Heartbeat = time.Duration(beat.Seconds) * time.Second
	}
	return opts
}

// Ask runs one turn in the owner's session "cli:direct": see [gateway.Gateway.Ask].
func (a *Assistant) Ask(ctx context.Context, text string, opts gateway.AskOptions) (string, error) {
	g, err := gateway.New(a.GatewayOptions())
	if err != nil {
		return "", err
	}
	return g.Ask(ctx, gateway.Direct(), text, opts)
}
