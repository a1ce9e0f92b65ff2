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
	// Decide settles approvals, questions and deferred results, as [nanoagent.Agent.Decide] does.
	// With nil, or if it returns [nanoagent.ErrPaused], the model is told that nobody is here.
	Decide func(ctx context.Context, p nanoagent.Pending) (nanoagent.Decision, error)

	// Approve is Decide for approvals alone, and is asked about those instead.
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
//
// If the session is consolidated after the answer, a running gateway does that in the background.
// Otherwise Ask waits for it, and [AskOptions.Event] gets the answer first: see [nanoagent.EventConsolidate].
func (g *Gateway) Ask(ctx context.Context, chat bus.Chat, text string, opts AskOptions) (string, error) {
	cmd := parseCommand(text)
	if cmd.name == cmdHelp {
		return helpText, nil
	}
	t, err := g.newTurn(withAttended(ctx, opts.Decide != nil), chat, chat.String())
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
	case cmdApprove, cmdDeny, cmdChoose:
		return "", fmt.Errorf("/%s answers a question asked in a chat, so use it there", cmd.name)
	}
	res, err := t.run(ctx, nanoagent.User(text), opts)
	if err != nil && ctx.Err() != nil {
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

// run takes a turn to its end, with no chat in which to pause.
func (t *turn) run(ctx context.Context, msg nanoagent.Message, opts AskOptions) (res *nanoagent.Result, err error) {
	msg.ID = cmp.Or(msg.ID, rand.Text())
	ctx, t.id, t.watch, t.settle = t.into(ctx), msg.ID, opts.Event, opts.settle
	if msg.Meta == nil {
		if msg.Meta, err = t.gateway.metaOf(ctx, t.chat, bus.Sender{}); err != nil {
			return new(nanoagent.Result), err
		}
	}
	res, err = t.start(ctx, msg)
	if err != nil && ctx.Err() == nil {
		t.close(ctx)
	}
	return res, err
}

// settle decides a wait at once, since nothing would resume the turn.
func (opts AskOptions) settle(ctx context.Context, p nanoagent.Pending) (nanoagent.Decision, error) {
	d, err := nanoagent.Decision{}, nanoagent.ErrPaused
	if p.Kind == nanoagent.PendingApproval && opts.Approve != nil {
		d, err = opts.Approve(ctx, p.Call)
	} else if opts.Decide != nil {
		d, err = opts.Decide(ctx, p)
	}
	switch {
	case !errors.Is(err, nanoagent.ErrPaused):
		return d, err
	case p.Kind == nanoagent.PendingApproval:
		return nanoagent.Decision{Note: "nobody is here to approve it; say so in your answer"}, nil
	case p.Kind == nanoagent.PendingClient:
		return nanoagent.Decision{Error: "nobody is here to answer; go on without it, and say so in your answer"}, nil
	default:
		return nanoagent.Decision{Error: "this turn cannot wait for the result. Whatever the call began may still be under way"}, nil
	}
}
