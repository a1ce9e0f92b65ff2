package gateway

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/assistant/bus"
	"github.com/nanoagent/nanoagent/internal/text"
)

const (
	cmdNew     = "new"
	cmdStop    = "stop"
	cmdHelp    = "help"
	cmdApprove = "approve"
	cmdDeny    = "deny"
	cmdChoose  = "choose" // what the button of a question's choice sends

	helpText = "/new starts a fresh conversation. What I have learned is kept.\n" +
		"/stop stops what I am doing, background tasks included.\n" +
		"/approve and /deny answer a request for approval.\n" +
		"/help shows this."
)

// errStopped is why /stop cancels a turn.
var errStopped = errors.New("stopped by the user")

var pendingID = regexp.MustCompile(`^[A-Z2-7]{26,}$`)

type command struct {
	name     string
	id, note string // of a decision
}

// parseCommand returns no name for any other text, such as a path.
func parseCommand(s string) command {
	s = strings.TrimSpace(s)
	if !strings.HasPrefix(s, "/") {
		return command{}
	}
	name, rest := cutWord(s[1:])
	switch name = strings.ToLower(name); name {
	case "start": // what a Telegram client sends first
		return command{name: cmdHelp}
	case cmdNew, cmdStop, cmdHelp:
		return command{name: name}
	case cmdChoose:
		if id, choice := cutWord(rest); pendingID.MatchString(id) {
			return command{name, id, choice}
		}
	case cmdApprove, cmdDeny:
		if id, note := cutWord(rest); pendingID.MatchString(id) {
			return command{name, id, note}
		}
		return command{name: name, note: rest}
	}
	return command{}
}

func cutWord(s string) (word, rest string) {
	if i := strings.IndexFunc(s, unicode.IsSpace); i >= 0 {
		return s[:i], strings.TrimSpace(s[i:])
	}
	return s, ""
}

// interrupt carries out the /stop or /new that ends entries. Any turn has been cancelled.
func (l *lane) interrupt(entries []*entry) {
	e, passed := entries[len(entries)-1], entries[:len(entries)-1]
	m := move{remove: entries}
	tasks := l.cancelTasks(e)
	reply := ""
	t, err := l.newTurn(l.work, e.Chat, e.Chat.String())
	if err == nil {
		reply, err = t.obey(l.work, e, passed, tasks)
		status, statusErr := t.session.Status(l.work) // Background waits outlive the turn.
		m.alarm = alarmOf(e.Chat, status, statusErr == nil)
	}
	if l.work.Err() != nil {
		return
	}
	if err != nil {
		reply = l.apologize(e.Chat, err)
	}
	m.send = l.route.parcels(e.ID, l.addr, reply)
	l.move(l.addr, m)
}

// cancelTasks stops the chat's background tasks if e is a /stop, and returns how many there were.
func (l *lane) cancelTasks(e *entry) (tasks int) {
	if e.Kind == kindStop {
		l.inLane(l.addr, func(l *lane) {
			for _, task := range l.tasks {
				task.cancel(errStopped)
			}
			tasks = len(l.tasks)
		})
	}
	return tasks
}

func (t *turn) obey(ctx context.Context, e *entry, passed []*entry, tasks int) (string, error) {
	status, err := t.session.Status(ctx)
	if err != nil {
		return "", err
	}
	joined, err := t.joined(ctx, passed...)
	if err != nil {
		return "", err
	}
	unseen := slices.DeleteFunc(slices.Clone(passed), func(e *entry) bool {
		return e.ID == status.TurnID || e.Decided || slices.Contains(joined, e)
	})
	if e.Kind == kindNew {
		return t.reset(ctx, unseen)
	}
	reply, err := t.stop(ctx, status.Open, len(passed)+tasks > 0)
	if len(unseen) > 0 {
		reply += fmt.Sprintf(" Waiting messages dropped: %d.", len(unseen))
	}
	return reply, err
}

// stop closes the open turn. One that Ask or another process runs can only be waited for.
func (t *turn) stop(ctx context.Context, open, cancelled bool) (string, error) {
	if err := t.session.Stop(ctx); err != nil {
		return "", err
	}
	switch {
	case !open && cancelled:
		return "Stopped.", nil
	case !open:
		return "There was nothing to stop.", nil
	}
	tail, err := t.agent.Store.Tail(ctx, t.key)
	if len(tail) > 0 && tail[len(tail)-1].End != nanoagent.EndStopped {
		return "That turn was running elsewhere, and ended before it could be stopped.", nil
	}
	return "Stopped.", err
}

// reset starts afresh. Messages that were still waiting join the old conversation.
func (t *turn) reset(ctx context.Context, unseen []*entry) (string, error) {
	if group := t.gateway.consolidations.Load(); group != nil { // the reset takes notes of its own
		group.Stop(t.key, t.gateway.opts.Limits.Grace)
	}
	reply := "Started a new conversation."
	if len(unseen) == 0 {
		return reply, t.session.Reset(ctx)
	}
	var msgs []nanoagent.Message
	for _, e := range unseen {
		msgs = append(msgs, nanoagent.User(spoken(&e.Message)))
	}
	if err := t.session.Stop(ctx); err != nil {
		return "", err
	}
	if err := t.session.Append(ctx, msgs); err != nil {
		return "", err
	}
	return fmt.Sprintf("%s Waiting messages left unanswered: %d.", reply, len(unseen)), t.session.Reset(ctx)
}

// spoken returns a message's text as the model should read it.
func spoken(msg *bus.Inbound) string {
	s := msg.Text
	if !text.Blank(msg.Quote) {
		s = fmt.Sprintf("[In reply to: %q]\n%s", text.Short(msg.Quote, 2000), s)
	}
	if msg.Group != "" {
		s = fmt.Sprintf("[From %q, id %s] %s", text.Short(msg.Sender.Name, 100), msg.Sender.ID, s)
	}
	return s
}
