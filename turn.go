package nanoagent

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"

	"github.com/nanoagent/nanoagent/internal/ids"
	"github.com/nanoagent/nanoagent/internal/text"
)

func (s *Session) run(ctx context.Context, msgs []Message, emit func(Event)) (*Result, error) {
	named := keepID(turnID(msgs))
	return s.turn(ctx, msgs, emit, func(ctx context.Context, r *run, msgs []Message) (*Result, error) {
		msgs = named(msgs)
		switch id := turnID(msgs); {
		case id != "" && id == r.TurnID:
			return s.carryOn(ctx, r)
		case id != "" && ids.Known(r.RecentTurns, id):
			return s.replay(ctx, r, 0, id)
		}
		msgs, err := r.input(msgs)
		if err != nil {
			return nil, err
		}
		r.stop(endSuperseded, "the user sent a new message instead, which declines it")
		rec := Record{Begin: true, Messages: msgs, Nonce: rand.Text()}
		r.brief(ctx, &rec)
		r.record(rec)
		r.added, r.meter.turn.used = nil, Usage{}
		return r.finish(ctx, r.loop(ctx))
	})
}

// keepID gives the caller's id to the first turn that middleware runs, if it rewrote
// the input. A later turn must then not have it too, or it would pass for a repeat.
func keepID(id string) func([]Message) []Message {
	turns, lent := 0, false
	return func(msgs []Message) []Message {
		switch turns++; {
		case id == "" || len(msgs) == 0:
		case turns == 1 && msgs[0].ID == "":
			msgs, lent = slices.Clone(msgs), true
			msgs[0].ID = id
		case lent && msgs[0].ID == id:
			msgs = slices.Clone(msgs)
			msgs[0].ID = ""
		}
		return msgs
	}
}

func (s *Session) resume(ctx context.Context, decisions []Decision, emit func(Event)) (*Result, error) {
	return s.turn(ctx, nil, emit, func(ctx context.Context, r *run, _ []Message) (*Result, error) {
		pending := r.pending()
		for _, d := range decisions {
			known := slices.ContainsFunc(pending, func(p Pending) bool { return p.ID == d.ID })
			contradicted := slices.ContainsFunc(decisions, func(o Decision) bool { return o.ID == d.ID && o.Approve != d.Approve })
			if !known || contradicted {
				return nil, fmt.Errorf("%w: %q", ErrUnknownDecision, text.Short(d.ID, 100))
			}
		}
		if len(decisions) > 0 {
			r.record(Record{Decisions: decisions})
		}
		return s.carryOn(ctx, r)
	})
}

// carryOn finishes the last turn, or replays it.
func (s *Session) carryOn(ctx context.Context, r *run) (*Result, error) {
	switch {
	case r.TurnSeq == 0:
		return nil, ErrNoTurn
	case !r.open:
		return s.replay(ctx, r, r.TurnSeq-1, r.TurnID)
	}
	r.meter.turn.used = r.Usage
	return r.finish(ctx, r.loop(ctx))
}

// replay returns the outcome of the last ended turn, past the record after, that has the given id.
func (s *Session) replay(ctx context.Context, r *run, after int64, id string) (*Result, error) {
	res, end, inside := &Result{Replayed: true}, "", false
	err := s.scan(ctx, after, func(rec *Record) {
		switch {
		case rec.Begin:
			if inside = turnID(rec.Messages) == id; inside {
				res.Messages = nil
			}
		case inside:
			res.Messages = append(res.Messages, rec.Messages...)
			end, inside = rec.End, rec.End == ""
		}
	})
	if err != nil {
		return nil, err
	}
	r.show(res.Text())
	return res, endError(end)
}

func (r *run) stop(end, why string) {
	if r.open {
		r.closeCalls(why)
		r.record(Record{End: end})
	}
}

// turn runs body inside the host's middleware, holding the session.
func (s *Session) turn(ctx context.Context, msgs []Message, emit func(Event), body func(context.Context, *run, []Message) (*Result, error)) (*Result, error) {
	r := newRun(s.agent, emit)
	return r.drive(context.WithValue(ctx, sessionKey{}, s.key), msgs, func(ctx context.Context, msgs []Message) (*Result, error) {
		res := &Result{}
		err := s.hold(ctx, r, func(ctx context.Context, r *run) error {
			got, err := body(ctx, r, msgs)
			if got != nil {
				res = got
			}
			return err
		})
		return res, err
	})
}

// hold runs body on the session's state, and stores what it recorded.
func (s *Session) hold(ctx context.Context, r *run, body func(context.Context, *run) error) error {
	if s.agent.Store == nil {
		return errNoStore
	}
	lease, err := s.agent.Store.Hold(ctx, s.key)
	if err != nil {
		return fmt.Errorf("waiting for the session: %w", err)
	}
	defer func() {
		if err := lease.Release(); err != nil { // the turn's records are safe all the same
			r.warn(ctx, "releasing the session", err)
		}
	}()
	r.key, r.lease, r.state, r.added, r.storeErr = s.key, lease, state{}, nil, nil
	ctx = context.WithValue(lease.Context(), sessionKey{}, s.key)
	if err := s.load(ctx, &r.state); err != nil {
		return err
	}
	if s.only != nil && (r.TurnSeq == 0 || r.TurnID != *s.only) {
		return fmt.Errorf("%w: its last is not %q", ErrNoTurn, text.Short(*s.only, 100))
	}
	if err := body(ctx, r); err != nil {
		return err
	}
	return r.save(ctx)
}

func (s *Session) load(ctx context.Context, st *state) error {
	if s.agent.Store == nil {
		return errNoStore
	}
	records, err := s.agent.Store.Tail(ctx, s.key)
	if err == nil {
		err = st.load(records)
	}
	return s.readError(err)
}

func (s *Session) scan(ctx context.Context, after int64, visit func(*Record)) error {
	if s.agent.Store == nil {
		return errNoStore
	}
	for rec, err := range s.agent.Store.Records(ctx, s.key, after) {
		if err == nil {
			err = rec.Validate()
		}
		if err != nil {
			return s.readError(err)
		}
		visit(&rec)
	}
	return nil
}

func (s *Session) readError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("reading session %q: %w", s.key.ID, err)
}
