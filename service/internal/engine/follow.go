package engine

import (
	"context"
	"errors"
	"iter"
	"reflect"
	"time"

	"github.com/nanoagent/nanoagent"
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

	status service.Status // as last sent
	shown  draft          // what the client has of a draft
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
		if f.left {
			return errUnwanted
		}
		last, due = now, false
		select {
		case <-changed:
		case <-poll.C:
			due = true
		case <-ctx.Done():
			return ctx.Err()
		case <-closed:
			return service.ErrClosed
		}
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
	f.shown = d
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
