package gateway

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/assistant/bus"
	"github.com/nanoagent/nanoagent/internal/text"
)

// resumeRetry is how long a result or a time-out waits when its session could not take it.
const resumeRetry = time.Minute

// Deliver gives a chat's session the result of a call that was deferred with [nanoagent.Defer],
// such as a webhook's, and the answer goes to the chat. The tool gets the chat from [bus.ChatFrom],
// and d.ID from [nanoagent.PendingID]. Set either d.Result or d.Error.
//
// Nil means that the result is stored. The gateway that serves the channel from the same Dir takes
// it up within a second, or at its next start. A result for which nothing waits, such as a repeat, is
// [nanoagent.ErrUnknownDecision], or is dropped later if the first is still on its way.
func (g *Gateway) Deliver(ctx context.Context, chat bus.Chat, d nanoagent.Decision) error {
	if (d.Result == nil) == (d.Error == "") || len(d.Args) > 0 {
		return fmt.Errorf("%w: Deliver takes a Result or an Error", nanoagent.ErrInvalidDecision)
	}
	if d.Time.IsZero() {
		d.Time = time.Now()
	}
	t, err := g.newTurn(ctx, chat, chat.String())
	if err != nil {
		return err
	}
	status, err := t.session.Status(ctx)
	if err != nil {
		return err
	}
	if !awaitsResult(status, d.ID) {
		return fmt.Errorf("%w: no call in %v waits for the result %q", nanoagent.ErrUnknownDecision, chat.Address, text.Short(d.ID, 100))
	}
	return g.post(letter{ID: "result " + d.ID, To: chat.Address, Owner: chat.Owner, Result: &d})
}

func awaitsResult(status nanoagent.Status, id string) bool {
	waits := func(p nanoagent.Pending) bool { return p.ID == id && p.Kind != nanoagent.PendingApproval }
	return slices.ContainsFunc(status.Pending, waits) || slices.ContainsFunc(status.Background, waits) || slices.Contains(status.Expected, id)
}

// resume gives the session the result that e brings, if any, and tells the model whatever is ready.
func (l *lane) resume(ctx context.Context, t *turn, e *entry) (*nanoagent.Result, error) {
	status, err := t.session.Status(ctx)
	if err != nil {
		return new(nanoagent.Result), err
	}
	interrupted := e.Decided
	if !interrupted && !l.update(func(e *entry) {
		shown, _ := toShow(status.Pending)
		e.Decided, e.Turn, e.TurnOpen, e.Asked = true, status.TurnID, status.Open, shown.ID
	}, e) {
		return new(nanoagent.Result), errClosed
	}
	t.id = status.TurnID
	if e.Result != nil {
		res, err := t.resume(ctx, *e.Result)
		if !errors.Is(err, nanoagent.ErrUnknownDecision) {
			return res, err
		}
		if !interrupted {
			l.log.Warn("a result came for a wait that is over", "chat", l.addr.String(), "id", e.Result.ID)
		}
	}
	switch {
	case interrupted && (e.TurnOpen || status.TurnID != e.Turn):
		return t.finish(ctx, status)
	case status.Ready, status.Open && len(status.Pending) == 0:
		if res, err := t.resume(ctx); !res.Replayed { // Otherwise another process has answered.
			return res, err
		}
	}
	return new(nanoagent.Result), nil
}

// An alarm says when a chat's session needs a resume that no message will bring.
type alarm struct {
	Chat bus.Chat  `json:"chat"`
	At   time.Time `json:"at"` // zero means never
}

const alarmPrefix = "alarm "

// alarmOf returns when to wake a session. One that is not working gets another try later.
func alarmOf(chat bus.Chat, status nanoagent.Status, working bool) *alarm {
	switch {
	case !working:
		return &alarm{chat, time.Now().Add(resumeRetry)}
	case status.Ready:
		return &alarm{chat, time.Now()}
	}
	return &alarm{chat, status.WakeAt}
}

// takenBy reports whether a session with this status has taken in what the resume e was for.
func (e *entry) takenBy(status nanoagent.Status) bool {
	stuck := status.Ready && status.TurnID == e.Turn && status.Open == e.TurnOpen
	return e.Decided && !stuck && (e.Result == nil || !awaitsResult(status, e.Result.ID))
}

// postpone keeps a result that its session did not take. Unlike a person, its sender cannot be asked to try again.
func (l *lane) postpone(e *entry, cause error) {
	l.log.Error("cannot resume a session, and will try again", "chat", l.addr.String(), "error", cause)
	m := move{alarm: alarmOf(e.Chat, nanoagent.Status{}, false)}
	if e.Result == nil {
		m.remove = []*entry{e}
	} else {
		l.update(func(e *entry) { e.Decided, e.notBefore = false, m.alarm.At }, e)
	}
	l.move(l.addr, m)
}

// wakeDue queues a resume for each of a channel's chats whose alarm is due.
// It compares wall clocks, since a timer would stand still while the machine sleeps.
func (s *server) wakeDue(r *route) {
	var due []bus.Chat
	now := time.Now().Round(0)
	s.mu.Lock()
	for addr, a := range s.alarms {
		if addr.Channel == r.info.Name && !now.Before(a.At) {
			due = append(due, a.Chat)
		}
	}
	s.mu.Unlock()
	for _, chat := range due {
		s.move(chat.Address, move{add: &entry{ID: rand.Text(), Kind: kindResume, Chat: chat}, alarm: &alarm{Chat: chat}})
	}
}
