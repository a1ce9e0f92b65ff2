package gateway

import (
	"crypto/rand"
	"errors"
	"strings"
	"time"

	"github.com/nanoagent/nanoagent/assistant/bus"
	"github.com/nanoagent/nanoagent/assistant/internal/split"
	"github.com/nanoagent/nanoagent/internal/retry"
	"github.com/nanoagent/nanoagent/internal/text"
)

// A draft is a reply that is shown while it is written. Only where it shows is
// stored, so that after a crash the reply replaces it. The server's mutex guards it.
type draft struct {
	reply       string // the id of the parcel that will replace it
	text, shown string
	began       time.Time
	messageID   string // the platform's, once it is shown
	failed      bool
}

func (d *draft) stale() bool { return d != nil && !d.failed && d.text != d.shown }

func (l *lane) draftKey() string { return "draft " + l.addr.String() }

// leftDraft returns what the last run showed of a reply, or nil.
func (l *lane) leftDraft(t *txn, reply string) *draft {
	id, ok := strings.CutPrefix(string(t.get(meta, l.draftKey())), reply+" ")
	if !ok || l.route.editor == nil {
		return nil
	}
	return &draft{reply: reply, messageID: id}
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
		retry.Sleep(l.work, e.Wait)
	}
}

func (l *lane) putDraft(d *draft, text string) error {
	ctx, cancel := l.sendContext(sendTimeout)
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
		l.commit(func(t *txn) { t.put(meta, l.draftKey(), []byte(d.reply+" "+id)) })
	}
	return err
}

// firstPart returns what of a reply fits one message.
func (r *route) firstPart(reply string) string {
	if r.info.MaxText > 0 {
		reply = text.Head(reply, 6*r.info.MaxText) // two messages' worth in any script
	}
	if parts := split.Markdown(reply, r.info.MaxText); len(parts) > 0 {
		return parts[0]
	}
	return ""
}
