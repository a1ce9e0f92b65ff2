package gateway

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/assistant/bus"
	"github.com/nanoagent/nanoagent/assistant/internal/fence"
	"github.com/nanoagent/nanoagent/internal/retry"
	"github.com/nanoagent/nanoagent/tools/ask"
)

const (
	maxAsides     = 8 // hints and progress are dropped while this much waits to be sent
	typingTimeout = 10 * time.Second
)

// A view shows one turn in its chat.
type view struct {
	*lane
	id    string          // of the entry, from which those of its parcels follow
	reply string          // the id of the parcel that the answer will begin with
	text  strings.Builder // of this model call
	last  *draft          // once the view is closed: what the reply should replace

	usedTools bool

	stopTyping context.CancelFunc
}

func (l *lane) newView(ctx context.Context, e *entry) *view {
	v := &view{lane: l, id: e.ID, reply: parcelID(e.ID, 0)}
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
	v.usedTools = v.usedTools || e.Kind == nanoagent.EventToolEnd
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
		if v.text.Reset(); v.route.ToolHints && e.Call.Name != ask.ToolName {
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
func (v *view) seal() {
	shown := false
	v.inLane(v.addr, func(*lane) { shown = v.last != nil && v.last.shown != "" })
	if shown || v.route.Progress {
		v.aside(v.text.String(), v.last)
	}
}

func (v *view) close() {
	v.stopTyping()
	v.last = v.takeDraft()
}

// replace returns the parcels of a reply, which takes the place of the draft.
func (v *view) replace(reply string) []*parcel {
	parts := v.route.parcels(v.id, v.addr, reply)
	if len(parts) > 0 {
		parts[0].draft = v.last
	}
	return parts
}

// answer is replace for the model's own words, which a console has from the events.
func (v *view) answer(reply string) []*parcel {
	if v.route.console != nil {
		return nil
	}
	return v.replace(reply)
}

// outcome returns what to send for a turn that has ended or paused.
func (v *view) outcome(t *turn, e *entry, res *nanoagent.Result, err error) []*parcel {
	said, remarked := errors.AsType[remark](err)
	switch {
	case err == nil:
		return v.answer(res.Text())
	case remarked:
		return v.replace(string(said))
	case paused(res, err):
		return v.pauseNotice(t, e, res)
	case errors.Is(err, nanoagent.ErrTruncated):
		return append(v.answer(res.Text()), v.route.parcels(e.ID+" why", v.addr, v.apologize(e.Chat, err))...)
	default:
		return v.replace(v.apologize(e.Chat, err))
	}
}

// pauseNotice returns what tells the chat of the wait that holds up its turn.
func (v *view) pauseNotice(t *turn, e *entry, res *nanoagent.Result) (parcels []*parcel) {
	p, ok := toShow(res.Pending)
	switch {
	case !ok, e.Kind == kindResume && p.ID == e.Asked && p.Cause == "": // It has just timed out, or the chat has been told.
		return nil
	case p.Kind == nanoagent.PendingApproval:
		v.seal()
	case !v.route.Progress: // A question may make no sense without the words that led up to it.
		for _, m := range slices.Backward(res.Messages) {
			if m.Role == nanoagent.RoleAssistant {
				parcels = v.answer(m.Text())
				break
			}
		}
	}
	return append(parcels, v.route.prompt(e.ID+" ask", v.addr, p, t.sender)...)
}
