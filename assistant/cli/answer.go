package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/assistant"
	"github.com/nanoagent/nanoagent/assistant/bus"
	"github.com/nanoagent/nanoagent/assistant/config"
	"github.com/nanoagent/nanoagent/assistant/gateway"
	"github.com/nanoagent/nanoagent/assistant/internal/termtext"
)

// answer is -m.
func (c *call) answer(ctx context.Context) error {
	message, err := c.readMessage(ctx)
	if err != nil {
		return err
	}
	return c.withAssistant(ctx, func(cfg *config.Config, a *assistant.Assistant) error {
		answer, err := a.Ask(ctx, message, c.askOptions(cfg))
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
	yes, err := c.confirm(ctx, fmt.Sprintf("Allow %s %s?", call.Name, termtext.Visible(string(call.Args))))
	return nanoagent.Decision{Approve: yes}, err
}
