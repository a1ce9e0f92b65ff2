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
)

func taskSession(e *entry) string { return "spawn:" + digest(e.ID)[:12] }

// runAlone runs a turn that no person is following. A nil meta stands for the chat's own.
func (t *turn) runAlone(ctx context.Context, id, prompt string, meta map[string]string) (string, error) {
	t.background = true
	msg := nanoagent.User(prompt)
	msg.ID, msg.Meta = id, meta
	res, err := t.run(cron.Unattended(ctx), msg, AskOptions{})
	return res.Text(), err
}

// inBackground uses a session apart, so that the chat goes on meanwhile and an
// approval that waits there is left alone.
func (s *server) inBackground(ctx context.Context, chat bus.Chat, session, id, prompt string, meta map[string]string) (string, error) {
	if err := s.stillAllowed(chat); err != nil {
		return "", err
	}
	t, err := s.newTurn(ctx, chat, session)
	if err != nil {
		return "", err
	}
	return t.runAlone(ctx, id, prompt, meta)
}

func (s *server) runTask(ctx context.Context, e *entry) {
	defer e.cancel(nil)
	result, err := s.inBackground(ctx, e.Chat, taskSession(e), e.ID, taskPrompt+e.Text, e.Meta)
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
	result, err := s.inBackground(s.work, job.Chat, "cron:"+job.ID, runID, jobPrompt+job.Message, nil)
	if err != nil && (s.work.Err() != nil || errors.Is(err, errNotAllowed)) {
		return err
	}
	if err != nil { // with its text, so that a reminder still reminds
		result = fmt.Sprintf("The scheduled job %q failed. %s", text.Short(job.Message, 300), s.apologize(job.Chat, err))
	}
	return errors.Join(err, s.report(job.Chat, runID, fmt.Sprintf("The scheduled job %s ran: %q", job.ID, job.Name), result))
}
