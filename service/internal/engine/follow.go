package engine

import (
	"context"
	"errors"
	"iter"
	"reflect"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/service/turns"
)

var errUnwanted = errors.New("the follower left")

// Follow is [turns.Runner.Follow]. It ends with [turns.ErrClosed] when closed is.
func (e *Engine) Follow(ctx context.Context, key nanoagent.Key, after string, closed <-chan struct{}) iter.Seq2[turns.Event, error] {
	return func(yield func(turns.Event, error) bool) {
		f := &follower{engine: e, key: key, name: Name(key), yield: yield}
		if err := f.follow(ctx, after, closed); !f.left {
			yield(turns.Event{}, err)
		}
	}
}

type follower struct {
	engine *Engine
	key    nanoagent.Key
	name   string
	reader *Reader
	yield  func(turns.Event, error) bool
	left   bool

	status turns.Status // as last sent
	shown  draft        // what the client has of a draft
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
		f.send(turns.Event{Kind: turns.KindReset})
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
			return turns.ErrClosed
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
	if queueChanged || logGrew || d.after > f.reader.at.seq {
		if err := f.catchUp(ctx, &d); err != nil {
			return err
		}
	}
	if d.after != f.reader.at.seq || status.State != turns.Running {
		d = draft{}
	}
	if f.shown.id != d.id {
		f.reset()
	}
	if queueChanged && !reflect.DeepEqual(status, f.status) {
		f.status = status
		f.send(turns.Event{Kind: turns.KindStatus, Status: &status})
	}
	f.show(d)
	return nil
}

func (f *follower) catchUp(ctx context.Context, d *draft) error {
	for e, err := range f.reader.entries(ctx) {
		if err != nil || f.left {
			return err
		}
		if e.Kind == turns.KindRestart { // the old log's draft would fit the new log's numbers
			f.engine.Hub.Apply(Update{Session: f.name, Kind: DraftDropped, Draft: d.id})
			*d = draft{}
		}
		if e.Message != nil && e.Message.Role == nanoagent.RoleAssistant {
			if d.id != 0 && e.seq == d.after+1 && f.status.State != "" {
				f.show(*d)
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
		f.send(turns.Event{Kind: turns.KindReasoning, Text: string(more)})
	}
	if more := d.text[len(f.shown.text):]; len(more) > 0 {
		f.send(turns.Event{Kind: turns.KindText, Text: string(more)})
	}
	f.shown = d
}

func (f *follower) reset() {
	if f.shown.id != 0 {
		f.send(turns.Event{Kind: turns.KindReset})
		f.shown = draft{}
	}
}

func (f *follower) send(e turns.Event) {
	f.left = f.left || !f.yield(e, nil)
}
