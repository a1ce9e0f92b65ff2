package engine

import (
	"context"
	"errors"
	"iter"
	"reflect"
	"slices"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/jsonx"
	"github.com/nanoagent/nanoagent/service"
)

var errUnwanted = errors.New("the follower left")

// Follow is [service.Runner.Follow]. It ends with [service.ErrClosed] when closed is.
func (e *Engine) Follow(ctx context.Context, key nanoagent.Key, after string, closed <-chan struct{}) iter.Seq2[service.Event, error] {
	return func(yield func(service.Event, error) bool) {
		f := &follower{engine: e, key: key, name: Name(key), yield: yield}
		if err := f.follow(ctx, after, closed); !f.left {
			yield(service.Event{}, err)
		}
	}
}

type follower struct {
	engine *Engine
	key    nanoagent.Key
	name   string
	reader *Reader
	yield  func(service.Event, error) bool
	left   bool

	status  service.Status // as last sent
	shown   draft          // what the client has of a draft
	partial jsonx.Prefix   // has read the text of shown, if that is typed

	progress []progress // as last sent
	stepSeq  int64      // the record of the last reply or end, before which all progress is stale
	answered []string   // the ids of the calls that have had their result since
}

func (f *follower) follow(ctx context.Context, after string, closed <-chan struct{}) error {
	changed, stop := f.engine.Hub.watch(f.name)
	defer stop()
	agent, err := f.engine.Agents(ctx, f.key.Owner)
	if err != nil {
		return err
	}
	if f.reader, err = NewReader(ctx, agent.Store, f.key, after); err != nil {
		return err
	}
	if after != "" { // the client may hold part of a draft
		f.send(service.Event{Kind: service.EventReset})
	}
	poll := time.NewTicker(f.engine.Poll)
	defer poll.Stop()
	for last, due := (snapshot{}), true; ; {
		now := f.engine.Hub.read(f.name)
		if err := f.update(ctx, now.draft, due || now.queue != last.queue, now.log != last.log); err != nil {
			return err
		}
		if f.showProgress(now.progress); f.left {
			return errUnwanted
		}
		last = now
		if due, err = awaitChange(ctx, changed, poll.C, closed); err != nil {
			return err
		}
	}
}

// awaitChange waits for news of a session, and reports whether it was only the time to poll that came.
func awaitChange(ctx context.Context, changed <-chan struct{}, poll <-chan time.Time, closed <-chan struct{}) (pollDue bool, err error) {
	select {
	case <-changed:
		return false, nil
	case <-poll:
		return true, nil
	case <-ctx.Done():
		return false, ctx.Err()
	case <-closed:
		return false, service.ErrClosed
	}
}

// update reads the status before the log and sends it after, so that a client
// which is told that a session is idle has already had its last event.
func (f *follower) update(ctx context.Context, d draft, queueChanged, logGrew bool) (err error) {
	status := f.status
	if queueChanged {
		if status, err = f.engine.Status(ctx, f.key); err != nil {
			return err
		}
	}
	if queueChanged || logGrew || d.after.seq > f.reader.at.seq {
		if err := f.catchUp(ctx, d); err != nil {
			return err
		}
	}
	if d.after != f.reader.at.place || status.State != service.StateRunning {
		d = draft{}
	}
	if f.shown.id != d.id {
		f.reset()
	}
	if queueChanged && !reflect.DeepEqual(status, f.status) {
		f.status = status
		f.send(service.Event{Kind: service.EventStatus, Status: &status})
	}
	f.show(d)
	return nil
}

func (f *follower) catchUp(ctx context.Context, d draft) error {
	for e, err := range f.reader.entries(ctx) {
		if err != nil || f.left {
			return err
		}
		if e.Message != nil && e.Message.Role == nanoagent.RoleAssistant {
			if d.id != 0 && e.after == d.after && f.status.State != "" {
				f.show(d)
			}
			f.shown = draft{}
		}
		f.noteCalls(e)
		f.reset()
		f.send(e.Event)
	}
	return nil
}

// show sends what the client lacks of d.
func (f *follower) show(d draft) {
	if f.shown.id != d.id {
		f.reset()
	}
	if more := d.reasoning[len(f.shown.reasoning):]; len(more) > 0 {
		f.send(service.Event{Kind: service.EventReasoning, Text: string(more)})
	}
	if more := d.text[len(f.shown.text):]; len(more) > 0 {
		f.send(service.Event{Kind: service.EventText, Text: string(more)})
	}
	if d.typed {
		f.showPartial(d)
	}
	f.showInput(d)
	f.shown = d
}

// showPartial works the value out from the text, so that no replica has to send each value whole.
func (f *follower) showPartial(d draft) {
	from := len(f.shown.text)
	if !f.shown.typed {
		f.partial, from = jsonx.Prefix{}, 0
	}
	if value := f.partial.Add(string(d.text[from:])); value != nil {
		f.send(service.Event{Kind: service.EventPartial, Value: value})
	}
}

func (f *follower) showInput(d draft) {
	for i := max(len(f.shown.spans)-1, 0); i < len(d.spans); i++ {
		span, end := d.spans[i], len(d.input)
		if i+1 < len(d.spans) {
			end = d.spans[i+1].start
		}
		if more := d.input[max(span.start, len(f.shown.input)):end]; len(more) > 0 || i >= len(f.shown.spans) {
			f.send(service.Event{Kind: service.EventToolInput, CallID: span.callID, Tool: span.tool, Text: string(more)})
		}
	}
}

// noteCalls keeps track of which calls have ended, since their progress travels apart from the log and can come late.
func (f *follower) noteCalls(e entry) {
	switch {
	case e.Kind == service.EventRestart:
		f.stepSeq, f.answered = 0, nil
	case e.Kind == service.EventEnd, e.Message != nil && e.Message.Role == nanoagent.RoleAssistant:
		f.stepSeq, f.answered = e.after.seq+1, nil
	case e.Message != nil && e.Message.Role == nanoagent.RoleTool:
		f.answered = append(f.answered, e.Message.CallID)
	}
}

func (f *follower) showProgress(latest []progress) {
	for _, p := range latest {
		running := f.status.State == service.StateRunning && p.after >= f.stepSeq && !slices.Contains(f.answered, p.callID)
		if running && !slices.Contains(f.progress, p) {
			f.send(service.Event{Kind: service.EventToolProgress, CallID: p.callID, Text: p.text})
		}
	}
	f.progress = latest
}

func (f *follower) reset() {
	if f.shown.id != 0 {
		f.send(service.Event{Kind: service.EventReset})
		f.shown = draft{}
	}
}

func (f *follower) send(e service.Event) {
	f.left = f.left || !f.yield(e, nil)
}
