package gateway

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/assistant/bus"
	"github.com/nanoagent/nanoagent/assistant/internal/fence"
	"github.com/nanoagent/nanoagent/assistant/internal/termtext"
)

// plainAnswer reads a bare yes or no as the command that it stands for.
func plainAnswer(s string) command {
	switch strings.ToLower(strings.Trim(s, " \t\r\n.!。！")) {
	case "yes", "y", "approve", "是", "同意", "批准":
		return command{name: cmdApprove}
	case "no", "n", "deny", "否", "不", "拒绝":
		return command{name: cmdDeny}
	}
	return command{}
}

// clockSlack covers the time that a send takes to return.
const clockSlack = 30 * time.Second

// question notes that the approval id is being asked for: the id, and the time by
// the platform's clock. Ours may differ from it by any amount, so it stands in only
// until the channel's first message after a start.
func (l *lane) question(id string) string {
	if id == "" {
		return id
	}
	return fmt.Sprint(id, " ", time.Now().Add(l.lead).Unix())
}

// An asking is one attempt to send a question. The answer can outrun Send's return,
// so a message that comes meanwhile waits to learn whether there was a question.
type asking struct {
	done     chan struct{}
	question string // set before done closes, if the platform took it
}

// endAsking ends the attempt under way, if any. question is empty if it failed.
func (l *lane) endAsking(question string) {
	if a := l.asking; a != nil {
		a.question, l.asking = question, nil
		close(a.done)
	}
}

// awaitQuestion brings e.Asked up to date with a question that was being sent when e came.
func (e *entry) awaitQuestion(ctx context.Context) error {
	if e.during == nil {
		return nil
	}
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-e.during.done:
	}
	if e.during.question != "" {
		e.Asked = askedBefore(e.during.question, e.Message.Time)
	}
	return nil
}

// askedBefore returns the approval of a question, unless a message was written too early to answer it.
func askedBefore(question string, written time.Time) string {
	id, when, _ := strings.Cut(question, " ")
	if at, err := strconv.ParseInt(when, 10, 64); err == nil && !written.IsZero() && written.Add(clockSlack).Unix() < at {
		return ""
	}
	return id
}

// prompt asks about one call. It shows the arguments whole, since they are what is approved.
func (r *route) prompt(id string, to bus.Address, p nanoagent.Pending) []*parcel {
	var args bytes.Buffer
	if json.Indent(&args, p.Call.Args, "", "  ") != nil {
		args.Write(p.Call.Args)
	}
	parcels := r.parcels(id, to, fmt.Sprintf("May I run %s?\n%s\nReply yes or no.", fence.Span(p.Call.Name), fence.Block(termtext.Visible(args.String()))))
	last := parcels[len(parcels)-1]
	last.Asks = p.ID
	if r.info.Buttons {
		last.Buttons = []bus.Button{{Label: "Approve", Data: "/approve " + p.ID}, {Label: "Deny", Data: "/deny " + p.ID}}
	}
	return parcels
}
