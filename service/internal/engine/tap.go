package engine

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/text"
	"github.com/nanoagent/nanoagent/store"
)

// These keep an update within what replicas can send each other in one piece.
const (
	maxProgressBytes = 900
	maxNameBytes     = 100
)

var errFenced = fmt.Errorf("%w: the runner gave it up", nanoagent.ErrConflict)

// A tap stands between one turn and its store. It announces what happens, and can cut the turn off.
type tap struct {
	nanoagent.SessionStore
	engine *Engine
	name   string
	hooks  Hooks

	answered chan struct{} // closed if the turn is over and only its consolidation is left

	mu     sync.Mutex // tools and subagents append from their own goroutines
	lease  nanoagent.Lease
	fenced bool
	seen   observations
	draft  draftState

	progressed bool // some call has told of its progress
}

// observations are what a tap has learned of a run.
type observations struct {
	held        bool // it asked for the session
	loaded      bool // it read the log
	appended    bool
	storeFailed bool
	waits       bool  // a record that it read or wrote has a wait which may need a wake
	last        place // the log's last record
}

// A draftState says how much of the reply being written has been announced.
type draftState struct {
	id           uint64 // 0 while there is none
	text, input  int    // bytes
	shown, typed bool
}

// WithoutFiles implements [nanoagent.FileSkipper]. Those reads are no part of the turn, so they bypass the tap.
func (t *tap) WithoutFiles() nanoagent.SessionStore { return store.WithoutFiles(t.SessionStore) }

func (t *tap) observed() observations {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.seen
}

func (t *tap) isAnswered() bool {
	select {
	case <-t.answered:
		return true
	default:
		return false
	}
}

// fence refuses all that the turn does from now on, and hands over its lease, if it has one.
func (t *tap) fence() nanoagent.Lease {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.dropDraft()
	lease := t.lease
	t.fenced, t.lease = true, nil
	return lease
}

// relay announces a turn's events and returns its result. A pause is no error, and nor is how a replayed turn had ended.
func (t *tap) relay(events iter.Seq2[nanoagent.Event, error]) (res *nanoagent.Result, err error) {
	defer t.announce(&nanoagent.Event{Kind: nanoagent.EventResult}) // even after a panic
	for ev, evErr := range events {
		if ev.Answered != nil {
			res = ev.Answered
			t.announce(&nanoagent.Event{Kind: nanoagent.EventResult})
			close(t.answered)
		} else if ev.Kind != nanoagent.EventResult {
			t.announce(&ev)
		} else if res = ev.Result; !errors.Is(evErr, nanoagent.ErrPaused) && !res.Replayed {
			err = evErr
		}
	}
	return res, err
}

func (t *tap) announce(ev *nanoagent.Event) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.fenced {
		return
	}
	d := &t.draft
	u := Update{Session: t.name, Draft: d.id, After: t.seen.last.seq, Stamp: t.seen.last.stamp, Text: ev.Text}
	if ev.Call != nil {
		u.CallID, u.Tool = text.Head(ev.Call.ID, maxNameBytes), text.Head(ev.Call.Name, maxNameBytes)
	}
	drafting := d.id != 0 && d.text+d.input < maxDraft
	switch kind := ev.Kind; {
	case kind == nanoagent.EventStep, kind == nanoagent.EventReset, kind == nanoagent.EventRetry:
		t.stored(nil) // a turn that is taken up again appends nothing before its model call
		t.dropDraft()
		d.id = rand.Uint64() | 1
	case kind == nanoagent.EventResult:
		t.dropDraft()
	case drafting && (kind == nanoagent.EventText || kind == nanoagent.EventReasoning):
		u.Kind, u.Offset, u.Reasoning = DraftGrew, d.text, kind == nanoagent.EventReasoning
		d.text, d.shown = d.text+len(ev.Text), true
	case drafting && kind == nanoagent.EventToolInput:
		u.Kind, u.Offset = InputGrew, d.input
		d.input, d.shown = d.input+len(ev.Text), true
	case drafting && kind == nanoagent.EventPartial && !d.typed:
		u.Kind, d.typed = DraftTyped, true
	case kind == nanoagent.EventToolProgress:
		u.Kind, u.Text, t.progressed = Progressed, text.Head(ev.Text, maxProgressBytes), true
	case kind == nanoagent.EventToolEnd && t.progressed:
		u.Kind, u.Text = Progressed, ""
	}
	if u.Kind != "" {
		t.engine.Publish(u)
	}
}

// dropDraft withdraws a draft that did not become a message.
func (t *tap) dropDraft() {
	if t.draft.shown {
		t.engine.Publish(Update{Session: t.name, Kind: DraftDropped, Draft: t.draft.id})
	}
	t.draft = draftState{}
}

func (t *tap) stored(joined []string) {
	if t.hooks.Stored != nil {
		t.hooks.Stored(joined)
	}
}

// note passes on an error of the store.
func (t *tap) note(err error) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.seen.storeFailed = t.seen.storeFailed || err != nil
	return err
}

func (t *tap) Hold(ctx context.Context, key nanoagent.Key) (nanoagent.Lease, error) {
	lease, err := t.SessionStore.Hold(ctx, key)
	if err != nil {
		return nil, t.note(err)
	}
	if t.hooks.Held != nil && !t.isAnswered() { // a consolidation outlives the request that the queue knows
		if err := t.hooks.Held(ctx); err != nil {
			return nil, t.note(errors.Join(err, lease.Release()))
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.fenced {
		return nil, errors.Join(errFenced, lease.Release())
	}
	t.lease, t.seen.held = lease, true
	return tappedLease{lease, t}, nil
}

func (t *tap) Tail(ctx context.Context, key nanoagent.Key) ([]nanoagent.Record, error) {
	records, err := t.SessionStore.Tail(ctx, key)
	if err != nil {
		return nil, t.note(err)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.seen.loaded = true
	t.seen.add(records)
	return records, nil
}

func (o *observations) add(records []nanoagent.Record) {
	for i := range records {
		o.last, o.waits = placeOf(&records[i]), o.waits || needsWake(&records[i])
	}
}

// needsWake reports whether rec has a wait that can time out or that runs in the background.
func needsWake(rec *nanoagent.Record) bool {
	return len(rec.Background) > 0 || rec.Checkpoint != nil && len(rec.Checkpoint.Background) > 0 ||
		slices.ContainsFunc(rec.Pending, func(p nanoagent.Pending) bool { return !p.Deadline.IsZero() }) ||
		rec.Sub != nil && needsWake(rec.Sub)
}

type tappedLease struct {
	nanoagent.Lease
	tap *tap
}

func (l tappedLease) Append(ctx context.Context, records ...nanoagent.Record) error {
	t := l.tap
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.fenced {
		return errFenced
	}
	if err := l.Lease.Append(ctx, records...); err != nil || len(records) == 0 {
		t.seen.storeFailed = t.seen.storeFailed || err != nil
		return err
	}
	t.seen.appended = true
	t.seen.add(records)
	if t.draft.shown { // the draft is now behind the log, which is how followers know to leave it
		t.draft = draftState{}
	}
	t.engine.Publish(Update{Session: t.name, Kind: LogGrew})
	var joined []string
	for i := range records {
		if records[i].Steer {
			joined = append(joined, turnOf(&records[i]))
		}
	}
	t.stored(joined)
	return nil
}

func (l tappedLease) Release() error {
	t := l.tap
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.fenced { // the lease is no longer the turn's to release
		return nil
	}
	t.lease = nil
	t.seen.storeFailed = t.seen.storeFailed || errors.Is(context.Cause(l.Context()), nanoagent.ErrConflict)
	return l.Lease.Release()
}
