package cli

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/assistant"
	"github.com/nanoagent/nanoagent/assistant/bus"
	"github.com/nanoagent/nanoagent/assistant/channel/terminal"
	"github.com/nanoagent/nanoagent/assistant/config"
	"github.com/nanoagent/nanoagent/assistant/gateway"
	"github.com/nanoagent/nanoagent/internal/fsutil"
	"github.com/nanoagent/nanoagent/internal/termtext"
	"github.com/nanoagent/nanoagent/internal/text"
)

const (
	maxMessageBytes = 10 << 20

	// levelNone keeps the log off a screen that the chat draws on.
	levelNone = slog.LevelError + 1
)

func (c *call) chat(ctx context.Context) error {
	if c.given["m"] || c.given["message"] {
		return c.answer(ctx)
	}
	return c.withAssistant(ctx, levelNone, func(cfg *config.Config, a *assistant.Assistant) error {
		if !cfg.Channels.CLI.Enabled {
			return cfg.Errorf("channels.cli.enabled", "the chat in the terminal is turned off")
		}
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

func runGateway(ctx context.Context, opts gateway.Options) error {
	g, err := gateway.New(opts)
	if err != nil {
		return err
	}
	return g.Run(ctx)
}

// banner says where the conversation goes, and what the silenced log would have told.
func (c *call) banner(ctx context.Context, cfg *config.Config, a *assistant.Assistant) {
	c.sayModel(cfg)
	_, problems := a.Prompt("").Build()
	for _, s := range a.MCPStatus(ctx) {
		if s.Err != nil {
			problems = append(problems, fmt.Errorf("MCP server %s: %w", s.Name, s.Err))
		}
	}
	for _, err := range problems {
		c.note("warning: %v", err)
	}
	c.say("/help lists the commands. Ctrl-C stops an answer, and Ctrl-D leaves.\n")
}

func (c *call) sayModel(cfg *config.Config) {
	if models, err := cfg.Models(); err == nil {
		c.say("Base URL:  %s\nModel:     %s\nWorkspace: %s", models[0].Info.BaseURL, models[0].Info.Model, cfg.Agent.Workspace)
	}
}

// answer is -m.
func (c *call) answer(ctx context.Context) (err error) {
	if c.message == "-" {
		bounded := &io.LimitedReader{R: c.In, N: maxMessageBytes + 1}
		if c.message, err = fsutil.Text(bounded); bounded.N == 0 {
			return fmt.Errorf("standard input is larger than %d MiB", maxMessageBytes>>20)
		} else if err != nil {
			return fmt.Errorf("standard input: %w", err)
		}
	}
	if text.Blank(c.message) {
		return usageError("the message is empty")
	}
	return c.withAssistant(ctx, slog.LevelWarn, func(cfg *config.Config, a *assistant.Assistant) error {
		answer, err := a.Ask(ctx, c.message, c.askOptions(cfg))
		if err != nil {
			if answer != "" {
				c.note("Unfinished answer: %s", answer)
			}
			return err
		}
		// Cleaned for a pipe too, since tee and less end in a terminal.
		_, err = fmt.Fprintln(c.Out, strings.TrimRight(termtext.Clean(answer), "\n"))
		return err
	})
}

func (c *call) askOptions(cfg *config.Config) gateway.AskOptions {
	var opts gateway.AskOptions
	opts.Message = func(text string, files []bus.File) error {
		for _, f := range files {
			text += "\n[file: " + f.Name + "]"
		}
		c.note("%s", text)
		return nil
	}
	if _, hints := cfg.Channels.Shows(cfg.Channels.CLI.Display); hints {
		opts.Event = func(e nanoagent.Event) {
			if e.Kind == nanoagent.EventToolStart {
				c.note("↳ %s", e.Text)
			}
		}
	}
	if c.attended() {
		opts.Approve = c.approve
	}
	return opts
}

func (c *call) approve(ctx context.Context, call nanoagent.ToolCall) (nanoagent.Decision, error) {
	yes, err := c.confirm(ctx, fmt.Sprintf("Allow %s %s?", call.Name, call.Args))
	return nanoagent.Decision{Approve: yes}, err
}

// attended reports whether there is a person to answer a question.
func (c *call) attended() bool { return isTerminal(c.In) && isTerminal(c.Err) }

func (c *call) confirm(ctx context.Context, question string) (bool, error) {
	c.note("%s [y/N]", question)
	reply := make(chan string, 1)
	go func() { // a read from a terminal cannot be cancelled, and the process ends after a cancel
		line, _ := bufio.NewReader(c.In).ReadString('\n')
		reply <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case line := <-reply:
		return slices.Contains([]string{"y", "yes"}, line), nil
	case <-ctx.Done():
		return false, ctx.Err()
	}
}

func (c *call) gateway(ctx context.Context) error {
	return c.withAssistant(ctx, slog.LevelWarn, func(cfg *config.Config, a *assistant.Assistant) error {
		routes, err := assistant.Routes(cfg)
		if err != nil {
			return err
		}
		c.sayModel(cfg)
		var names []string
		for _, r := range routes {
			name := r.Channel.Info().Name
			if names = append(names, name); len(r.AllowFrom) == 0 {
				c.note("warning: channels.%s.allow_from is empty, so nobody is let in", name)
			}
		}
		a.MCPStatus(ctx) // so that the first message need not wait
		c.say("Serving %s, and scheduled jobs. Ctrl-C stops.", cmp.Or(strings.Join(names, ", "), "no chat platform"))
		return runGateway(ctx, a.GatewayOptions(routes...))
	})
}
