package gateway

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/assistant/bus"
	"github.com/nanoagent/nanoagent/tools/ask"
)

// decisionOf returns the decision that a message makes on one of the pending waits,
// or nil if it makes none. The error is a remark if a command cannot be obeyed.
func (l *lane) decisionOf(ctx context.Context, t *turn, e *entry, pending []nanoagent.Pending) (*nanoagent.Decision, error) {
	cmd := parseCommand(e.Message.Text)
	// It is for what had been asked, not for what is pending now: a yes typed before the question approves nothing.
	id := cmp.Or(cmd.id, e.Asked)
	i := slices.IndexFunc(pending, func(p nanoagent.Pending) bool { return p.ID == id && forChat(p) })
	switch {
	case i >= 0 && pending[i].Kind == nanoagent.PendingApproval:
		return l.approvalOf(e, cmd, id)
	case i >= 0:
		return l.answerOf(ctx, t, e, cmd, pending[i])
	case cmd.name == cmdChoose:
		return nil, remark("That question is no longer open.")
	case cmd.name != "":
		return nil, remark("That is not waiting for approval.")
	}
	return nil, nil
}

func (l *lane) approvalOf(e *entry, cmd command, id string) (*nanoagent.Decision, error) {
	if cmd.name == "" && len(e.Message.Attachments) == 0 {
		cmd = plainAnswer(e.Message.Text)
	}
	switch {
	case cmd.name == "":
		return nil, nil
	case cmd.name == cmdChoose:
		return nil, remark("That question is no longer open.")
	case !l.route.mayApprove(e.Message.Sender.ID):
		return nil, remark("Only people on the allow-list can decide that.")
	}
	return &nanoagent.Decision{ID: id, Approve: cmd.name == cmdApprove, Note: cmd.note}, nil
}

func (l *lane) answerOf(ctx context.Context, t *turn, e *entry, cmd command, p nanoagent.Pending) (*nanoagent.Decision, error) {
	q, _ := ask.QuestionOf(p)
	choice, err := strconv.Atoi(cmd.note)
	switch {
	case e.Asked != p.ID:
		return nil, remark("That question is not waiting for your answer.")
	case cmd.name == "":
		return &nanoagent.Decision{ID: p.ID, Result: &nanoagent.Output{Parts: l.compose(ctx, t, e).Parts}}, nil
	case cmd.name == cmdDeny:
		return new(ask.Skip(p)), nil
	case cmd.name == cmdChoose && err == nil && 0 <= choice && choice < len(q.Choices):
		return new(ask.Answer(p, q.Choices[choice])), nil
	}
	return nil, remark("Write your answer to the question, or /deny to skip it.")
}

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

// question returns the record that p has been sent, or "" if p asks nothing. That is the
// wait's id, the time by the platform's clock, and who may answer if not everyone.
// Our clock may differ from the platform's by any amount, so it stands in only until the
// channel's first message after a start.
func (l *lane) question(p *parcel) string {
	if p.Asks == "" {
		return ""
	}
	at := time.Now()
	if _, known := l.leads[l.addr.Channel]; known && at.Before(l.asking.began.Add(clockSlack)) {
		at = l.asking.began.Add(clockSlack) // The slack need not reach back past the start of the send.
	}
	return strings.TrimSuffix(fmt.Sprint(p.Asks, " ", at.Add(l.lead).Unix(), " ", p.Respondent), " ")
}

// An asking is one attempt to send a question. The answer can outrun Send's return,
// so a message that comes meanwhile waits to learn whether there was a question.
type asking struct {
	done     chan struct{}
	began    time.Time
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
		e.Asked = answerable(e.during.question, &e.Message)
	}
	return nil
}

// answerable returns the id in a question's record, unless msg was written too early to answer it, or by someone else.
func answerable(question string, msg *bus.Inbound) string {
	id, rest, _ := strings.Cut(question, " ")
	when, respondent, _ := strings.Cut(rest, " ")
	if at, err := strconv.ParseInt(when, 10, 64); err == nil && !msg.Time.IsZero() && msg.Time.Add(clockSlack).Unix() < at {
		return ""
	}
	if respondent != "" && respondent != msg.Sender.ID {
		return ""
	}
	return id
}
