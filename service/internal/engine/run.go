package engine

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"runtime/debug"
	"slices"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/service/internal/errcode"
)

// Hooks let a queue take part in a run. Either may be nil.
type Hooks struct {
	Held   func(context.Context) error // can refuse the work once the session is held
	Stored func()                      // is called, perhaps often, once the request is in the log
}

// Run does req, which may have been begun or finished before. A pause is no error.
func (e *Engine) Run(ctx context.Context, key nanoagent.Key, req *Request, hooks Hooks) (err error) {
	defer Recover(&err)
	shared, err := e.Agents(ctx, key.Owner)
	if err != nil {
		return fmt.Errorf("%w: %w", errcode.ErrSetup, err)
	}
	t := &tap{SessionStore: shared.Store, engine: e, name: Name(key), hooks: hooks}
	_, stop := e.Hub.watch(t.name) // keeps the draft for followers who come late
	defer stop()
	agent := *shared
	agent.Store = t
	if err = t.run(ctx, agent.Session(key), key, req); err != nil && t.failed {
		return fmt.Errorf("%w: %w", errcode.ErrSetup, err)
	}
	return err
}

// Recover turns a panic in the host's provider or middleware into an error.
func Recover(err *error) {
	if p := recover(); p != nil {
		*err = fmt.Errorf("panic: %v\n%s", p, debug.Stack())
	}
}

// A tap stands between one turn and its store, and announces what happens.
type tap struct {
	nanoagent.SessionStore
	engine *Engine
	name   string
	hooks  Hooks

	failed bool   // the store did
	last   place  // the log's last record
	draft  uint64 // 0 while no reply is being written
	offset int
}

func (t *tap) run(ctx context.Context, s *nanoagent.Session, key nanoagent.Key, req *Request) error {
	switch {
	case req.Stop:
		return s.Stop(ctx)
	case len(req.Messages) > 0:
		return t.relay(s.Stream(ctx, req.Messages))
	case len(req.Decisions) == 0:
		return t.resume(ctx, s, req.TurnID)
	}
	err := t.relay(s.ResumeStream(ctx, req.Decisions...))
	if !errors.Is(err, nanoagent.ErrUnknownDecision) {
		return err
	}
	if t.last.seq == 0 { // the session was deleted
		return nil
	}
	// Either another decision came first, or an earlier attempt recorded these.
	for rec, readErr := range t.Records(ctx, key, 0) {
		if readErr != nil {
			return t.note(readErr)
		}
		if slices.EqualFunc(rec.Decisions, req.Decisions, func(a, b nanoagent.Decision) bool { return a.ID == b.ID && a.Approve == b.Approve }) {
			return t.resume(ctx, s, req.TurnID)
		}
	}
	return err
}

// resume does nothing if the session has moved on while the request waited.
func (t *tap) resume(ctx context.Context, s *nanoagent.Session, turnID string) error {
	if err := t.relay(s.IfTurn(turnID).ResumeStream(ctx)); !errors.Is(err, nanoagent.ErrNoTurn) {
		return err
	}
	return nil
}

func (t *tap) relay(events iter.Seq2[nanoagent.Event, error]) error {
	defer t.drop()
	for ev, err := range events {
		switch ev.Kind {
		case nanoagent.EventStep, nanoagent.EventReset, nanoagent.EventRetry:
			t.stored() // a turn that is taken up again appends nothing before its model call
			t.drop()
			t.draft, t.offset = rand.Uint64()|1, 0
		case nanoagent.EventText, nanoagent.EventReasoning:
			if t.draft != 0 && t.offset < maxDraft {
				t.engine.Publish(Update{Session: t.name, Kind: DraftGrew, Draft: t.draft, After: t.last.seq, Stamp: t.last.stamp,
					Offset: t.offset, Reasoning: ev.Kind == nanoagent.EventReasoning, Text: ev.Text})
				t.offset += len(ev.Text)
			}
		case nanoagent.EventResult:
			if !errors.Is(err, nanoagent.ErrPaused) && !ev.Result.Replayed {
				return err
			}
		default:
		}
	}
	return nil
}

// drop withdraws a draft that did not become a message.
func (t *tap) drop() {
	if t.offset > 0 {
		t.engine.Publish(Update{Session: t.name, Kind: DraftDropped, Draft: t.draft})
	}
	t.draft, t.offset = 0, 0
}

func (t *tap) stored() {
	if t.hooks.Stored != nil {
		t.hooks.Stored()
	}
}

func (t *tap) note(err error) error {
	t.failed = t.failed || err != nil
	return err
}

func (t *tap) Hold(ctx context.Context, key nanoagent.Key) (nanoagent.Lease, error) {
	lease, err := t.SessionStore.Hold(ctx, key)
	if err != nil {
		return nil, t.note(err)
	}
	if t.hooks.Held != nil {
		if err := t.hooks.Held(ctx); err != nil {
			return nil, t.note(errors.Join(err, lease.Release()))
		}
	}
	return tappedLease{lease, t}, nil
}

func (t *tap) Tail(ctx context.Context, key nanoagent.Key) ([]nanoagent.Record, error) {
	records, err := t.SessionStore.Tail(ctx, key)
	if len(records) > 0 {
		t.last = placeOf(&records[len(records)-1])
	}
	return records, t.note(err)
}

type tappedLease struct {
	nanoagent.Lease
	tap *tap
}

func (l tappedLease) Append(ctx context.Context, records ...nanoagent.Record) error {
	t := l.tap
	if err := l.Lease.Append(ctx, records...); err != nil || len(records) == 0 {
		return t.note(err)
	}
	t.last = placeOf(&records[len(records)-1])
	if t.offset > 0 { // the draft is now behind the log, which is how followers know to leave it
		t.draft, t.offset = 0, 0
	}
	t.engine.Publish(Update{Session: t.name, Kind: LogGrew})
	t.stored()
	return nil
}

func (l tappedLease) Release() error {
	l.tap.failed = l.tap.failed || errors.Is(context.Cause(l.Context()), nanoagent.ErrConflict)
	return l.Lease.Release()
}
