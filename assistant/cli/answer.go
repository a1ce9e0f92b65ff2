package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/assistant"
	"github.com/nanoagent/nanoagent/assistant/bus"
	"github.com/nanoagent/nanoagent/assistant/config"
	"github.com/nanoagent/nanoagent/assistant/gateway"
	"github.com/nanoagent/nanoagent/assistant/internal/termtext"
	"github.com/nanoagent/nanoagent/tools/ask"
)

// answer is -m.
func (c *call) answer(ctx context.Context) error {
	message, err := c.readMessage(ctx)
	if err != nil {
		return err
	}
	return c.withAssistant(ctx, func(cfg *config.Config, a *assistant.Assistant) error {
		var answer string
		printAnswer := sync.OnceValue(func() error {
			// Cleaned for a pipe too, since tee and less end in a terminal.
			_, err := fmt.Fprintln(c.Out, strings.TrimRight(termtext.Clean(answer), "\n"))
			return err
		})
		opts := c.askOptions(cfg)
		showActivity := opts.Event
		opts.Event = func(e nanoagent.Event) {
			if e.Answered != nil {
				answer = e.Answered.Text()
				_ = printAnswer() // its error is returned below
			}
			showActivity(e)
		}
		answer, err = a.Ask(ctx, message, opts)
		if err != nil {
			if answer != "" {
				c.note("Unfinished answer: %s", answer)
			}
			return err
		}
		return printAnswer()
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
	progress, hints := cfg.Channels.Shows(cfg.Channels.CLI.Display)
	opts.Event = func(e nanoagent.Event) {
		if e.Kind == nanoagent.EventToolStart && hints && e.Call.Name != ask.ToolName {
			c.note("↳ %s", e.Text)
		} else if e.Kind == nanoagent.EventToolProgress && progress {
			c.note("  %s: %s", e.Call.Name, e.Text)
		} else if e.Kind == nanoagent.EventConsolidate && progress && isTerminal(c.Err) { // or the wait would look like a hang
			c.note("(updating memory)")
		}
	}
	if c.attended() {
		opts.Decide = c.decide
	}
	return opts
}

// decide puts an approval or a question to the person at the terminal.
func (c *call) decide(ctx context.Context, p nanoagent.Pending) (nanoagent.Decision, error) {
	if p.Kind == nanoagent.PendingApproval {
		yes, err := c.confirm(ctx, approvalQuestion(p))
		return nanoagent.Decision{Approve: yes}, err
	}
	q, ok := ask.QuestionOf(p)
	if !ok {
		return nanoagent.Decision{}, nanoagent.ErrPaused
	}
	c.note("%s", listed(q))
	reply, err := c.readReply(ctx)
	if reply == "" {
		return ask.Skip(p), err
	}
	return ask.Answer(p, reply), err
}

func approvalQuestion(p nanoagent.Pending) string {
	question := fmt.Sprintf("Allow %s %s?", strings.Join(append(slices.Clip(p.Path), p.Call.Name), " > "), termtext.Visible(string(p.Call.Args)))
	if p.Summary != "" { // It is quoted, so that it cannot pass for the line that asks.
		question = fmt.Sprintf("%q\n%s", p.Summary, question)
	}
	return question
}

// listed returns a question with its choices below it.
func listed(q ask.Question) string {
	return strings.Join(append([]string{q.Text}, q.Choices...), "\n- ")
}
