package gateway

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/assistant/bus"
)

const closeTimeout = 2 * time.Second

// AskOptions configure [Gateway.Ask].
type AskOptions struct {
	// Approve decides on a call that needs it. Nil declines.
	Approve func(ctx context.Context, call nanoagent.ToolCall) (nanoagent.Decision, error)

	Event func(nanoagent.Event) // sees the turn as it happens

	// Message gets what the message tool sends to this chat. With nil, it waits for
	// the next gateway that serves the chat's channel.
	Message func(text string, files []bus.File) error
}

// Ask runs one turn in a chat's session and returns the answer, or beside an error
// what there is of it. It needs no running gateway, and works beside one. Nothing
// is queued: a spawned task runs before the answer, and a failure or a cancel ends
// the turn for good. The commands /new, /stop and /help work here too.
func (g *Gateway) Ask(ctx context.Context, chat bus.Chat, text string, opts AskOptions) (string, error) {
	cmd := parseCommand(text)
	if cmd.name == cmdHelp {
		return helpText, nil
	}
	t, err := g.newTurn(ctx, chat, chat.String())
	if err != nil {
		return "", err
	}
	t.onMessage = opts.Message
	switch cmd.name {
	case cmdNew:
		return onlyIf(t.reset(ctx, nil))
	case cmdStop:
		status, err := t.session.Status(ctx)
		if err != nil {
			return "", err
		}
		return onlyIf(t.stop(ctx, status.Open, false))
	case cmdApprove, cmdDeny:
		return "", fmt.Errorf("/%s answers a question asked in a chat, so use it there", cmd.name)
	}
	res, err := t.run(ctx, nanoagent.User(text), opts)
	if err != nil && ctx.Err() != nil {
		// Bounded, since the wait that was cancelled may have been for another's turn.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeTimeout)
		defer cancel()
		t.close(ctx)
	}
	return res.Text(), err
}

func onlyIf(reply string, err error) (string, error) {
	if err != nil {
		return "", err
	}
	return reply, nil
}

// run takes a turn to its end, with no chat in which to ask for approval.
func (t *turn) run(ctx context.Context, msg nanoagent.Message, opts AskOptions) (*nanoagent.Result, error) {
	msg.ID = cmp.Or(msg.ID, rand.Text())
	ctx, t.id = t.into(ctx), msg.ID
	res, err := follow(t.session.Stream(ctx, []nanoagent.Message{msg}), opts.Event)
	for errors.Is(err, nanoagent.ErrPaused) {
		d := nanoagent.Decision{Note: "nobody is here to approve it; say so in your answer"}
		if opts.Approve != nil {
			if d, err = opts.Approve(ctx, res.Pending[0].Call); err != nil {
				break
			}
		}
		d.ID = res.Pending[0].ID
		res, err = follow(t.session.ResumeStream(ctx, d), opts.Event)
	}
	if err != nil && ctx.Err() == nil {
		t.close(ctx)
	}
	return res, err
}
