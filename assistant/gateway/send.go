package gateway

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/nanoagent/nanoagent/assistant/bus"
	"github.com/nanoagent/nanoagent/internal/fence"
	"github.com/nanoagent/nanoagent/internal/text"
)

const (
	sendTimeout = time.Minute
	fileTimeout = 10 * time.Minute
	holdRetry   = 10 * time.Minute
)

// A parcel is one message in the outbox.
type parcel struct {
	ID      string       `json:"id"`
	To      bus.Address  `json:"to"`
	Text    string       `json:"text,omitempty"`
	Buttons []bus.Button `json:"buttons,omitempty"`
	Asks    string       `json:"asks,omitempty"`   // the id of the approval that it asks for
	Notice  bool         `json:"notice,omitempty"` // that another was refused
	File    string       `json:"file,omitempty"`
	Size    int          `json:"size,omitempty"`

	key   string // empty if it is not stored
	data  []byte // of the file, until it is stored
	draft *draft // that it replaces
}

// parcels splits a reply. Their ids follow from id, so they outlast a restart.
func (r *route) parcels(id string, to bus.Address, reply string, attached ...bus.File) (list []*parcel) {
	for _, part := range bus.Split(reply, r.info.MaxText) {
		list = append(list, &parcel{Text: part})
	}
	for _, f := range attached {
		list = append(list, &parcel{File: f.Name, Size: len(f.Data), data: f.Data})
	}
	for i, p := range list {
		p.ID, p.To = digest(fmt.Sprint(id, " ", i)), to
	}
	return list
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

// deliver tries until the platform takes p or refuses it for good. It gives up,
// and returns false, only in a shutdown.
func (l *lane) deliver(p *parcel) bool {
	for failures := 0; ; failures++ {
		l.inLane(l.addr, func(l *lane) { l.asking = p.Asks }) // the reply can outrun Send's return
		select {
		case <-l.written:
		default:
		}
		err := l.attempt(p)
		if err == nil || errors.Is(err, bus.ErrPermanent) {
			return l.settle(p, err)
		}
		l.inLane(l.addr, func(l *lane) { l.asking = "" })
		if l.work.Err() != nil {
			return false
		}
		wait, patience, written := backoff(err, failures, 5*time.Minute), l.intake, l.written
		if _, asked := errors.AsType[*bus.RetryError](err); asked {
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
	ctx, cancel := context.WithTimeout(l.work, timeout)
	defer cancel()
	if d := p.draft; d != nil && d.messageID != "" {
		sleep(ctx, time.Until(l.lastEdit.Add(l.route.info.EditEvery)))
		err := l.route.editor.Edit(ctx, l.addr.Chat, d.messageID, p.Text)
		if l.lastEdit = time.Now(); !errors.Is(err, bus.ErrPermanent) {
			return err
		}
		p.draft = nil
	}
	_, err := l.route.Channel.Send(ctx, msg)
	return err
}

// settle takes p from the outbox. If it was refused, the chat is told in its place.
func (l *lane) settle(p *parcel, refused error) bool {
	var notice *parcel
	if refused != nil {
		l.log.Error("a message was refused for good, and is not delivered", "chat", l.addr.String(), "error", refused)
		if !p.Notice && p.key != "" {
			notice = &parcel{ID: digest(p.ID), To: p.To, Notice: true, key: p.key, Text: "Sorry, a message of mine could not be delivered."}
			if p.File != "" {
				notice.Text = "Sorry, the file " + fence.Span(text.Short(p.File, 100)) + " could not be delivered."
			}
		}
	}
	if p.key != "" && !l.commit(func(t *txn) {
		t.put(outbox, p.key, nil)
		t.put(files, p.key, nil)
		if notice != nil {
			putJSON(t, outbox, p.key, notice)
		} else if p.Asks != "" {
			t.put(asked, l.addr.String(), []byte(p.Asks))
		}
	}) {
		return false
	}
	l.inLane(l.addr, func(l *lane) {
		if l.asking, l.outbox[0] = "", notice; notice == nil {
			l.outbox = l.outbox[1:]
		}
	})
	return true
}

// showDraft brings a draft up to date, once the channel's pace allows. Even the
// first showing waits, so that a quick reply is one message and no edit.
func (l *lane) showDraft(d *draft) {
	pace := l.route.info.EditEvery
	select {
	case <-time.After(max(time.Until(d.began.Add(pace)), time.Until(l.lastEdit.Add(pace)))):
	case <-l.queuedUp:
		return
	case <-l.work.Done():
		return
	}
	var now, before string
	l.inLane(l.addr, func(l *lane) {
		if l.draft == d && len(l.outbox) == 0 {
			before, now, d.shown = d.shown, d.text, d.text
		}
	})
	first := l.route.firstPart(now)
	if first == "" || first == l.route.firstPart(before) {
		return
	}
	err := l.putDraft(d, first)
	l.lastEdit = time.Now()
	if err == nil {
		return
	}
	l.log.Debug("cannot stream a reply", "chat", l.addr.String(), "error", err)
	l.inLane(l.addr, func(*lane) { d.failed = true }) // the whole reply follows anyway
	if e, ok := errors.AsType[*bus.RetryError](err); ok {
		sleep(l.work, e.Wait)
	}
}

func (l *lane) putDraft(d *draft, text string) error {
	ctx, cancel := context.WithTimeout(l.work, sendTimeout)
	defer cancel()
	if d.messageID != "" {
		return l.route.editor.Edit(ctx, l.addr.Chat, d.messageID, text)
	}
	id, err := l.route.Channel.Send(ctx, bus.Outbound{ID: digest(rand.Text()), Chat: l.addr.Chat, Text: text})
	if err == nil && id == "" {
		err = errors.New("the channel gave no id to edit")
	}
	if err == nil {
		d.messageID = id
	}
	return err
}

// firstPart returns what of a reply fits one message.
func (r *route) firstPart(reply string) string {
	if r.info.MaxText > 0 {
		reply = text.Head(reply, 6*r.info.MaxText) // two messages' worth in any script
	}
	if parts := bus.Split(reply, r.info.MaxText); len(parts) > 0 {
		return parts[0]
	}
	return ""
}
