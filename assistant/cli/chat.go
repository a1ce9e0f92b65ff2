package cli

import (
	"context"
	"path/filepath"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/assistant"
	"github.com/nanoagent/nanoagent/assistant/channel/terminal"
	"github.com/nanoagent/nanoagent/assistant/config"
	"github.com/nanoagent/nanoagent/assistant/gateway"
	"github.com/nanoagent/nanoagent/tools/ask"
)

func (c *call) chat(ctx context.Context) error {
	if c.given["m"] || c.given["message"] {
		return c.answer(ctx)
	}
	return c.withAssistant(ctx, func(cfg *config.Config, a *assistant.Assistant) error {
		if !cfg.Channels.CLI.Enabled {
			return cfg.Errorf("channels.cli.enabled", "the chat in the terminal is turned off")
		}
		c.hush() // the chat draws on the screen
		c.banner(ctx, cfg, a)
		progress, hints := cfg.Channels.Shows(cfg.Channels.CLI.Display)
		console := terminal.New(terminal.Options{
			In: c.In, Out: c.Out, History: filepath.Join(cfg.StateDir(), "terminal-history"), Progress: progress, ToolHints: hints,
		})
		opts := a.GatewayOptions(gateway.Route{Channel: console})
		opts.Heartbeat = 0
		return runGateway(ctx, opts)
	})
}

// banner says where the conversation goes, and what the silenced log would have told.
func (c *call) banner(ctx context.Context, cfg *config.Config, a *assistant.Assistant) {
	c.sayModel(cfg)
	_, problems := a.Prompt("").Build()
	_, err := a.Storage().Memory.Facts(ctx, "")
	problems = append(problems, err)
	for _, s := range a.MCPStatus(ctx) {
		problems = append(problems, s.Err)
	}
	for _, err := range problems {
		if err != nil {
			c.note("warning: %v", err)
		}
	}
	c.say("/help lists the commands. Ctrl-C stops an answer, and Ctrl-D leaves.\n")
	c.repeatQuestion(ctx, a)
}

// repeatQuestion shows the question that the last chat left open, since the first message will answer it.
func (c *call) repeatQuestion(ctx context.Context, a *assistant.Assistant) {
	agent := nanoagent.Agent{Store: a.Storage().Sessions}
	status, _ := agent.Session(gateway.Direct().Key()).Status(ctx) // The first turn reports a session that cannot be read.
	for _, p := range status.Pending {
		if q, ok := ask.QuestionOf(p); ok {
			c.say("This question is still open (/deny skips it):\n%s", listed(q))
			return
		}
	}
}

func (c *call) sayModel(cfg *config.Config) {
	if models, err := cfg.Models(); err == nil {
		c.say("Base URL:  %s\nModel:     %s\nWorkspace: %s", models[0].Info.BaseURL, models[0].Info.Model, cfg.Agent.Workspace)
	}
}
