package wechat

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/yuin/goldmark/ast"

	"github.com/nanoagent/nanoagent/assistant/bus"
	"github.com/nanoagent/nanoagent/assistant/channel/internal/link"
	"github.com/nanoagent/nanoagent/assistant/channel/internal/markdown"
)

const (
	maxText = 1800

	// quota is about how many sends a user's message buys. The last says so, since
	// nothing could be said once they are spent.
	quota    = 10
	lastNote = "\n\n(WeChat may hold what follows until you write again.)"

	typingOn, typingOff = 1, 2
)

// Send implements [bus.Channel]. It returns [bus.ErrHold] until the user has
// written, and again once WeChat takes no more replies to that message.
func (c *Channel) Send(ctx context.Context, msg bus.Outbound) (string, error) {
	token, err := c.grant(ctx, msg.Chat)
	if err != nil {
		return "", err
	}
	var it item
	if msg.File == nil {
		it = item{Type: itemText, Text: &content{Text: render(msg.Text) + c.note(msg.Chat)}}
	} else if it, err = c.upload(ctx, msg.Chat, msg.File); err != nil {
		return "", err
	}
	var sent struct {
		Ret *int   `json:"ret"`
		ID  number `json:"message_id"`
	}
	err = c.call(ctx, "sendmessage", fields{"msg": fields{
		"from_user_id": "", "to_user_id": msg.Chat, "client_id": "nanoagent-" + msg.ID,
		"message_type": fromBot, "message_state": finished, "context_token": token, "item_list": []item{it},
	}}, &sent)
	if err != nil {
		return "", err
	}
	c.mu.Lock()
	host := c.host
	c.sent[msg.Chat]++
	c.mu.Unlock()
	if sent.Ret != nil && sent.ID == "" { // users report this, but Tencent calls it a success, so a resend could double it
		host.Logger().Warn("WeChat gave a message no id, and may have dropped it: it does so for an account that it restricts", "chat", msg.Chat)
	}
	quotable := msg.Text
	if msg.File != nil {
		quotable = "[file: " + msg.File.Name + "]"
	}
	c.remember(host, msg.Chat, summarize(sent.ID, []item{{Text: &content{Text: quotable}}}))
	return msg.ID, nil
}

func (c *Channel) note(user string) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.sent[user] == quota-1 {
		return lastNote
	}
	return ""
}

// grant returns the token of a user's latest message.
func (c *Channel) grant(ctx context.Context, user string) (string, error) {
	select {
	case <-c.started:
	case <-ctx.Done():
		return "", ctx.Err()
	case <-time.After(time.Second):
		return "", errors.New("the channel has not been run yet")
	}
	c.mu.Lock()
	host := c.host
	c.mu.Unlock()
	g, err := link.Load[grant](host, grantKey(user))
	if err == nil && g.Token == "" {
		err = fmt.Errorf("%w: a bot cannot write first", bus.ErrHold)
	}
	return g.Token, err
}

// Typing implements [bus.Typer].
func (c *Channel) Typing(ctx context.Context, user string, on bool) (err error) {
	c.mu.Lock()
	ticket := c.tickets[user]
	delete(c.tickets, user)
	c.mu.Unlock()
	status := typingOff
	if on {
		if status = typingOn; ticket == "" {
			ticket, err = c.ticket(ctx, user)
		}
	}
	if ticket == "" {
		return err
	}
	if err = c.call(ctx, "sendtyping", fields{"ilink_user_id": user, "typing_ticket": ticket, "status": status}, nil); err == nil && on {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.tickets[user] = ticket
	}
	return err
}

func (c *Channel) ticket(ctx context.Context, user string) (string, error) {
	token, err := c.grant(ctx, user)
	if err != nil {
		return "", err
	}
	var config struct {
		Ticket string `json:"typing_ticket"`
	}
	err = c.call(ctx, "getconfig", fields{"ilink_user_id": user, "context_token": token}, &config)
	return config.Ticket, err
}

// render leaves Markdown to WeChat, but for two things outside code: a < can hide
// the rest of a message, and an image is not shown, so it becomes a link.
func render(source string) string {
	code := make([]bool, len(source))
	mark := func(start, stop int) {
		for i := start; i < stop; i++ {
			code[i] = true
		}
	}
	_ = ast.Walk(markdown.Parse([]byte(source)), func(n ast.Node, _ bool) (ast.WalkStatus, error) {
		if t, ok := n.(*ast.Text); ok && t.IsRaw() {
			mark(t.Segment.Start, t.Segment.Stop)
		} else if n.Kind() == ast.KindFencedCodeBlock {
			for i := range n.Lines().Len() {
				mark(n.Lines().At(i).Start, n.Lines().At(i).Stop)
			}
		}
		if n.Kind() == ast.KindImage && n.Pos() >= 0 && strings.HasPrefix(source[n.Pos():], "![") {
			source = source[:n.Pos()] + " " + source[n.Pos()+1:]
		}
		return ast.WalkContinue, nil
	})
	var b strings.Builder
	for i, r := range source {
		if r == '<' && !code[i] {
			r = '＜'
		}
		b.WriteRune(r)
	}
	return b.String()
}
