package gateway

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/nanoagent/nanoagent/assistant/bus"
	"github.com/nanoagent/nanoagent/assistant/internal/fence"
	"github.com/nanoagent/nanoagent/assistant/internal/split"
	"github.com/nanoagent/nanoagent/internal/retry"
	"github.com/nanoagent/nanoagent/internal/text"
)

const (
	sendTimeout = time.Minute
	fileTimeout = 10 * time.Minute
	holdRetry   = 10 * time.Minute
	stuckAfter  = 5 * time.Minute // of failures, when the message itself comes under suspicion
	sendGrace   = 2 * time.Second // after the drain
)

// A parcel is one message in the outbox.
type parcel struct {
	ID      string       `json:"id"`
	To      bus.Address  `json:"to"`
	Text    string       `json:"text,omitempty"`
	Buttons []bus.Button `json:"buttons,omitempty"`
	Asks    string       `json:"asks,omitempty"`   // the id of the approval or question that it puts to the chat
	Notice  bool         `json:"notice,omitempty"` // that another was refused
	File    string       `json:"file,omitempty"`
	Size    int          `json:"size,omitempty"`

	Respondent string `json:"respondent,omitempty"` // the only sender who may answer, if there is one

	key   string // empty if it is not stored
	data  []byte // of the file, until it is stored
	draft *draft // that it replaces
}

// parcels splits a reply. Their ids follow from id, so they outlast a restart.
func (r *route) parcels(id string, to bus.Address, reply string, attached ...bus.File) (list []*parcel) {
	for _, part := range split.Markdown(reply, r.info.MaxText) {
		list = append(list, &parcel{Text: part})
	}
	for _, f := range attached {
		list = append(list, &parcel{File: f.Name, Size: len(f.Data), data: f.Data})
	}
	for i, p := range list {
		p.ID, p.To = parcelID(id, i), to
	}
	return list
}

func parcelID(reply string, part int) string { return digest(fmt.Sprint(reply, " ", part)) }

// subject names p to the user.
func (p *parcel) subject() string {
	if p.File != "" {
		return "the file " + fence.Span(text.Short(p.File, 100))
	}
	return "a message of mine"
}

func (l *lane) queue(parcels ...*parcel) {
	for _, p := range parcels {
		p.data = nil
		l.outbox = append(l.outbox, p)
		poke(l.queuedUp)
	}
}

// sendAll is the only goroutine that sends to its chat.
func (l *lane) sendAll() {
	for l.work.Err() == nil {
		var p *parcel
		var d *draft
		l.inLane(l.addr, func(l *lane) {
			if len(l.outbox) > 0 {
				p = l.outbox[0]
			} else if l.sending = l.draft.stale(); l.sending {
				d = l.draft
			}
		})
		switch {
		case p != nil:
			if !l.deliver(p) {
				return // with l.sending set, so the rest waits for the next start
			}
		case d != nil:
			l.showDraft(d)
		default:
			return
		}
	}
}

// deliver tries until the platform takes p, or will never take it. It returns
// false, with p still queued, only in a shutdown.
//
// An error does not always tell a bad message from an outage, but a short notice
// does: if that gets through and p then fails again, the fault is in p.
func (l *lane) deliver(p *parcel) bool {
	began, told := time.Now(), false
	for failures := 0; ; failures++ {
		if p.Asks != "" {
			l.inLane(l.addr, func(l *lane) { l.asking = &asking{done: make(chan struct{}), began: time.Now()} })
		}
		select {
		case <-l.written:
		default:
		}
		err := l.attempt(p)
		if err == nil || errors.Is(err, bus.ErrPermanent) {
			return l.settle(p, err, told)
		}
		l.inLane(l.addr, func(l *lane) { l.endAsking("") })
		_, throttled := errors.AsType[*bus.RetryError](err)
		stuck := !throttled && failures > 0 && time.Since(began) >= stuckAfter
		switch {
		case l.work.Err() != nil:
			return false
		case stuck && (told || p.key == ""):
			return l.settle(p, err, told)
		case stuck && l.attempt(&parcel{ID: digest(p.ID + " stuck"), Text: fmt.Sprintf(stuckText, p.subject())}) == nil:
			told, p.draft = true, nil // it may be only the edit that fails
		case !l.pause(err, failures):
			return false
		}
	}
}

const stuckText = "Sorry, %s is not getting through. If it does not follow this, it could not be delivered."

// pause waits after a failed send, and reports whether to try again.
func (l *lane) pause(err error, others int) bool {
	wait, patience, written := backoff(err, others, 5*time.Minute), l.intake, l.written
	if _, throttled := errors.AsType[*bus.RetryError](err); throttled {
		written = nil
	} else if errors.Is(err, bus.ErrHold) {
		wait = holdRetry
	}
	if wait < min(l.opts.Limits.Drain, time.Second) || written == nil && wait < l.opts.Limits.Drain {
		patience = l.work // worth waiting for in a shutdown too
	}
	l.log.Warn("a message was not sent, and is kept", "chat", l.addr.String(), "error", err, "wait", wait)
	select {
	case <-time.After(wait):
	case <-written:
	case <-patience.Done():
		return false
	}
	return true
}

// sendContext outlasts the drain a little, since a send that is cut off may have
// arrived all the same, and would be repeated at the next start.
func (l *lane) sendContext(timeout time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(l.work), timeout)
	stop := context.AfterFunc(l.work, func() {
		retry.Sleep(ctx, sendGrace)
		cancel()
	})
	return ctx, func() {
		stop()
		cancel()
	}
}

func (l *lane) attempt(p *parcel) error {
	msg, timeout := bus.Outbound{ID: p.ID, Chat: l.addr.Chat, Text: p.Text, Buttons: p.Buttons}, sendTimeout
	if p.File != "" {
		data, err := l.journal.get(files, p.key)
		if err != nil {
			return err
		}
		if int64(len(data)) > l.route.info.MaxFile {
			return bus.Permanent(errors.New("the file is larger than the channel takes"))
		}
		msg.File, timeout = &bus.File{Name: p.File, MediaType: http.DetectContentType(data), Data: data}, fileTimeout
	}
	ctx, cancel := l.sendContext(timeout)
	defer cancel()
	if d := p.draft; d != nil && d.messageID != "" {
		retry.Sleep(ctx, time.Until(l.lastEdit.Add(l.route.info.EditEvery)))
		err := l.route.editor.Edit(ctx, l.addr.Chat, d.messageID, p.Text)
		if l.lastEdit = time.Now(); !errors.Is(err, bus.ErrPermanent) {
			return err
		}
		p.draft = nil
	}
	_, err := l.route.Channel.Send(ctx, msg)
	return err
}

// settle takes p from the outbox. If it was refused, the chat is told in its place,
// unless it has been told already.
func (l *lane) settle(p *parcel, refused error, told bool) bool {
	var notice *parcel
	if refused != nil {
		l.log.Error("a message was refused for good, and is not delivered", "chat", l.addr.String(), "error", refused)
		if !told && !p.Notice && p.key != "" {
			notice = &parcel{ID: digest(p.ID), To: p.To, Notice: true, key: p.key, Text: "Sorry, " + p.subject() + " could not be delivered."}
		}
	}
	var question string
	if refused == nil {
		l.inLane(l.addr, func(l *lane) { question = l.question(p) })
	}
	drafted := p.draft != nil && p.draft.messageID != ""
	if (p.key != "" || drafted) && !l.commit(func(t *txn) {
		if drafted {
			t.put(meta, l.draftKey(), nil)
		}
		if p.key != "" {
			t.put(outbox, p.key, nil)
			t.put(files, p.key, nil)
		}
		if notice != nil {
			putJSON(t, outbox, p.key, notice)
		} else if question != "" {
			t.put(asked, l.addr.String(), []byte(question))
		}
	}) {
		return false
	}
	l.inLane(l.addr, func(l *lane) {
		l.endAsking(question)
		if l.outbox[0] = notice; notice == nil {
			l.outbox = l.outbox[1:]
		}
	})
	return true
}
