package gateway

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/assistant/bus"
	"github.com/nanoagent/nanoagent/assistant/cron"
	"github.com/nanoagent/nanoagent/internal/text"
)

const (
	taskPrompt = "[Background task. Nobody can answer questions. Your final answer is sent to the user.]\n"
	jobPrompt  = "[Scheduled job, due now. Carry it out; if it is a reminder, give the reminder. Your final answer is sent to the user.]\n"

	maxNotes     = 20 // waiting for one session
	maxNoteBytes = 8 << 10
)

func taskSession(e *entry) string { return "spawn:" + digest(e.ID)[:12] }

// runAlone runs a turn that no person is following.
func (t *turn) runAlone(ctx context.Context, id, prompt string) (string, error) {
	t.background = true
	msg := nanoagent.User(prompt)
	msg.ID = id
	res, err := t.run(cron.Unattended(ctx), msg, AskOptions{})
	return res.Text(), err
}

// inBackground uses a session apart, so that the chat goes on meanwhile and an
// approval that waits there is left alone.
func (s *server) inBackground(ctx context.Context, chat bus.Chat, session, id, prompt string) (string, error) {
	if r := s.routes[chat.Channel]; r != nil && !r.serves(chat.Owner) {
		return "", errNotAllowed
	}
	t, err := s.newTurn(ctx, chat, session)
	if err != nil {
		return "", err
	}
	return t.runAlone(ctx, id, prompt)
}

var errNotAllowed = errors.New("its owner is no longer on the allow-list")

// report sends a background result to its chat, once, and queues a note of it for
// the chat's session, so that the user can talk about it.
func (s *server) report(chat bus.Chat, id, title, result string, done ...*entry) error {
	m := move{once: "report " + id, remove: done}
	s.inLane(chat.Address, func(l *lane) {
		if len(l.notes) < maxNotes {
			m.add = &entry{ID: id, Kind: kindNote, Chat: chat, Title: title, Text: text.Clip(result, maxNoteBytes)}
		}
	})
	return s.send(letter{ID: "report " + id, To: chat.Address, Text: result}, m)
}

func (l *lane) addNote(e *entry) {
	t, err := l.newTurn(l.work, e.Chat, e.Chat.String())
	var status nanoagent.Status
	if err == nil {
		status, err = t.session.Status(l.work)
	}
	if status.Open && l.route != nil {
		l.inLane(l.addr, func(l *lane) { l.notesWait = true })
		return
	}
	if err == nil {
		err = t.session.Append(l.work, []nanoagent.Message{nanoagent.User("[" + e.Title + "]"), nanoagent.Assistant(e.Text)})
	}
	if l.work.Err() != nil {
		return
	}
	if err != nil {
		l.log.Warn("cannot tell a session of a background result", "chat", l.addr.String(), "error", err)
	}
	l.move(l.addr, move{remove: []*entry{e}})
}

func (s *server) runTask(ctx context.Context, e *entry) {
	defer e.cancel(nil)
	result, err := s.inBackground(ctx, e.Chat, taskSession(e), e.ID, taskPrompt+e.Text)
	switch {
	case err == nil:
		result = fmt.Sprintf("Background task %q is done.\n\n%s", e.Title, result)
	case errors.Is(context.Cause(ctx), errStopped), errors.Is(err, errNotAllowed):
		s.move(e.Chat.Address, move{remove: []*entry{e}})
		return
	case ctx.Err() != nil:
		return // until the next start
	default:
		result = fmt.Sprintf("Background task %q failed. %s", e.Title, s.apologize(e.Chat, err))
	}
	_ = s.report(e.Chat, e.ID, "A background task ended", result, e) // it fails only if the gateway does
}

func (s *server) schedule() {
	scheduler := cron.Scheduler{Store: s.opts.Cron, Fire: s.fire, Logger: s.log,
		Channels: append(slices.Sorted(maps.Keys(s.routes)), Direct().Channel)}
	if err := scheduler.Run(s.intake); err != nil {
		s.log.Error("the scheduler stopped uncleanly", "error", err)
	}
}

// fire runs a job under the server's context, not the scheduler's, so that it drains.
func (s *server) fire(_ context.Context, job cron.Job, runID string) error {
	if reported, err := s.journal.get(seen, digest("report "+runID)); reported != nil || err != nil {
		return err
	}
	if err := s.room(job.Chat.Address, nil); err != nil {
		return err
	}
	result, err := s.inBackground(s.work, job.Chat, "cron:"+job.ID, runID, jobPrompt+job.Message)
	if err != nil && (s.work.Err() != nil || errors.Is(err, errNotAllowed)) {
		return err
	}
	if err != nil { // with its text, so that a reminder still reminds
		result = fmt.Sprintf("The scheduled job %q failed. %s", text.Short(job.Message, 300), s.apologize(job.Chat, err))
	}
	return errors.Join(err, s.report(job.Chat, runID, fmt.Sprintf("The scheduled job %s ran: %q", job.ID, job.Name), result))
}
