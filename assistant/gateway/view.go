package gateway

import (
	"context"
	"crypto/rand"
	"strings"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/assistant/bus"
	"github.com/nanoagent/nanoagent/assistant/internal/fence"
	"github.com/nanoagent/nanoagent/internal/retry"
)

const (
	maxAsides     = 8 // hints and progress are dropped while this much waits to be sent
	typingTimeout = 10 * time.Second
)

// A view shows one turn in its chat.
type view struct {
	*lane
	reply string          // the id of the parcel that the answer will begin with
	text  strings.Builder // of this model call

	stopTyping context.CancelFunc
}

func (l *lane) newView(ctx context.Context, e *entry) *view {
	v := &view{lane: l, reply: parcelID(e.ID, 0)}
	if e.recovered {
		var d *draft
		_ = l.journal.read(func(t *txn) { d = l.leftDraft(t, v.reply) }) // without it the reply is a new message
		l.inLane(l.addr, func(l *lane) { l.draft = d })
	}
	ctx, v.stopTyping = context.WithCancel(ctx)
	if typer, ok := l.route.Channel.(bus.Typer); ok {
		// Among the workers, so that a slow platform cannot delay the reply.
		l.workers.Go(func() { l.keepTyping(ctx, typer) })
	}
	return v
}

func (l *lane) keepTyping(ctx context.Context, typer bus.Typer) {
	show := func(on bool) {
		ctx, cancel := context.WithTimeout(l.work, typingTimeout)
		defer cancel()
		if err := typer.Typing(ctx, l.addr.Chat, on); err != nil {
			l.log.Debug("cannot show typing", "chat", l.addr.String(), "error", err)
		}
	}
	for on := true; on; on = retry.Sleep(ctx, l.route.info.TypingEvery) {
		show(true)
	}
	show(false)
}

func (v *view) watch(e nanoagent.Event) {
	if v.route.console != nil {
		v.route.console.Event(v.addr.Chat, e)
		return
	}
	switch e.Kind {
	case nanoagent.EventStep, nanoagent.EventReset:
		v.text.Reset()
	case nanoagent.EventText:
		v.text.WriteString(e.Text)
		if v.route.editor != nil {
			v.inLane(v.addr, v.updateDraft)
		}
	case nanoagent.EventToolStart:
		if v.route.Progress { // or what comes next writes over the draft
			v.aside(v.text.String(), v.takeDraft())
		}
		if v.text.Reset(); v.route.ToolHints {
			v.aside(fence.Span(e.Text), v.takeDraft())
		}
	default:
	}
}

func (v *view) updateDraft(l *lane) {
	if l.draft == nil {
		l.draft = &draft{reply: v.reply, began: time.Now()}
	}
	l.draft.text = v.text.String()
}

func (v *view) takeDraft() (d *draft) {
	v.inLane(v.addr, func(l *lane) { d, l.draft = l.draft, nil })
	return d
}

// aside queues text that is not worth storing, in place of d if that is shown.
func (v *view) aside(text string, d *draft) {
	parcels := v.route.parcels(rand.Text(), v.addr, text)
	v.inLane(v.addr, func(l *lane) {
		if len(parcels) > 0 && len(l.outbox) < maxAsides {
			parcels[0].draft = d
			l.queue(parcels...)
		}
	})
}

// seal finishes what the model said before a call that needs approval.
func (v *view) seal(d *draft) {
	shown := false
	v.inLane(v.addr, func(*lane) { shown = d != nil && d.shown != "" })
	if shown || v.route.Progress {
		v.aside(v.text.String(), d)
	}
}

// close ends the view, and returns the draft that the reply should replace.
func (v *view) close() *draft {
	v.stopTyping()
	return v.takeDraft()
}
