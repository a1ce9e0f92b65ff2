package nanoagent

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/nanoagent/nanoagent/internal/ids"
	"github.com/nanoagent/nanoagent/internal/text"
)

func (s *Session) run(ctx context.Context, msgs []Message, emit func(Event)) (*Result, error) {
	return s.turn(ctx, msgs, emit, func(ctx context.Context, r *run, msgs []Message) (*Result, error) {
		switch id := turnID(msgs); {
		case id != "" && id == r.state.TurnID:
			return s.resumeOrReplay(ctx, r)
		case id != "" && ids.Known(r.state.RecentTurns, id):
			return s.replay(ctx, r, 0, id)
		}
		if r.answer != nil {
			if err := r.answer.compile(); err != nil {
				return nil, err
			}
		}
		return r.begin(ctx, msgs)
	})
}

// keepIdentity returns a function that gives the caller's id and Meta to the turns that middleware runs, if
// it rewrote the input. Only the first gets the id, or a later one would pass for a repeat.
func keepIdentity(original []Message) func([]Message) []Message {
	id, meta := turnID(original), turnMeta(original)
	if meta == nil && len(original) > 0 { // the input may hold history, but in a session all of it is this turn's
		meta = original[0].Meta
	}
	turns, lent := 0, false
	return func(msgs []Message) []Message {
		if turns++; len(msgs) == 0 || id == "" && meta == nil {
			return msgs
		}
		msgs = slices.Clone(msgs)
		if turnMeta(msgs) == nil {
			msgs[len(msgs)-1].Meta = meta
		}
		if turns == 1 && msgs[0].ID == "" {
			msgs[0].ID, lent = id, true
		} else if lent && msgs[0].ID == id {
			msgs[0].ID = ""
		}
		return msgs
	}
}

func (s *Session) resume(ctx context.Context, decisions []Decision, emit func(Event)) (*Result, error) {
	return s.turn(ctx, nil, emit, func(ctx context.Context, r *run, _ []Message) (*Result, error) {
		decisions, err := r.checkDecisions(ctx, decisions)
		if err != nil {
			return nil, err
		}
		if len(decisions) > 0 {
			r.record(Record{Decisions: decisions})
			if err := r.journal.save(ctx); err != nil {
				return nil, err
			}
		}
		if !r.state.open && len(r.state.ready(time.Now())) > 0 {
			r.answer = nil
			return r.backgroundTurn(ctx)
		}
		return s.resumeOrReplay(ctx, r)
	})
}

// resumeOrReplay finishes the last turn if it is open, and otherwise returns its stored result.
func (s *Session) resumeOrReplay(ctx context.Context, r *run) (*Result, error) {
	if r.answer == nil { // a typed turn has its Answer, whichever call takes it up
		if err := r.loadAnswerType(); err != nil {
			return nil, err
		}
	}
	switch {
	case r.state.TurnSeq == 0:
		return nil, ErrNoTurn
	case !r.state.open:
		return s.replay(ctx, r, r.state.TurnSeq-1, r.state.TurnID)
	}
	return r.resumeTurn(ctx)
}

// replay returns the result of the turn that id began or joined, looking past the record after.
// For "" that is the first turn there.
func (s *Session) replay(ctx context.Context, r *run, after int64, id string) (*Result, error) {
	var t transcript
	if err := s.scan(ctx, s.agent.Store, after, t.add); err != nil {
		return nil, err
	}
	i := t.find(id)
	if id == "" {
		i = min(0, len(t.starts)-1)
	}
	if i < 0 {
		return &Result{Replayed: true, End: EndStopped}, ErrStopped
	}
	if r.state.open && t.starts[i].seq == r.state.TurnSeq { // it joined a turn that was then paused or interrupted
		res, err := r.resumeTurn(ctx)
		res.Joined = slices.Concat(t.starts[i].joined, res.Joined)
		return res, err
	}
	res := t.replay(i)
	res.More = !r.state.open && len(r.state.ready(time.Now())) > 0
	if r.answer != nil && res.End == EndAnswer {
		res.Answer = r.answer.objectOf(res.Text())
	}
	r.show(res.Text())
	return res, endError(res.End)
}

// turn runs body inside the host's middleware, holding the session.
func (s *Session) turn(ctx context.Context, msgs []Message, emit func(Event), body func(context.Context, *run, []Message) (*Result, error)) (*Result, error) {
	r := newRun(s.agent, emit)
	r.inbox, r.queued = s.waiting, s.queued
	if msgs == nil && slices.ContainsFunc(s.agent.Middleware, func(m Middleware) bool { return m.Turn != nil }) {
		var st state // the middleware runs before the session is held, and may ask for the turn's Meta
		if err := s.load(ctx, withoutFiles(s.agent.Store), &st); err == nil && st.open {
			r.turn.setMeta(st.TurnMeta)
		}
	}
	ctx = context.WithValue(context.WithValue(ctx, sessionKey{}, s.key), storeKey{}, s.agent.Store)
	var turnCtx context.Context // with what middleware has put in it
	withIdentity := keepIdentity(msgs)
	res, err := r.drive(ctx, msgs, func(ctx context.Context, msgs []Message) (*Result, error) {
		if msgs = withIdentity(msgs); s.mayJoin { // only now, so that nothing joins a turn without passing the middleware
			defer s.steering.add(msgs)()
		}
		if r.answer = s.answer; s.answer != nil && s.answer.decode == nil {
			r.answer = new(*s.answer) // the Session may be shared
		}
		res := &Result{}
		turnCtx = ctx
		err := s.hold(ctx, r, func(ctx context.Context, r *run) error {
			got, err := body(ctx, r, msgs)
			if got != nil {
				res = got
			}
			return err
		})
		return res, err
	})
	if err == nil && res.Answer != nil && r.answer != nil { // Turn middleware may have edited the answer's text
		res.Answer = r.answer.objectOf(res.Text())
	}
	if err == nil && !res.Replayed && r.journal != nil && r.consolidationDue() {
		res = s.consolidateAfterAnswer(ctx, turnCtx, r, res)
	}
	return res, err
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
		r.turn.setJournal(Key{}, nil)
		if err := lease.Release(); err != nil { // the turn's records are safe all the same
			r.warn(ctx, "releasing the session", err)
		}
	}()
	ctx = context.WithValue(lease.Context(), sessionKey{}, s.key)
	st := new(state)
	if err := s.load(ctx, s.agent.Store, st); err != nil {
		return err
	}
	if s.only != nil && (st.TurnSeq == 0 || st.TurnID != *s.only) {
		return fmt.Errorf("%w: its last is not %q", ErrNoTurn, text.Short(*s.only, 100))
	}
	r.key, r.state, r.journal = s.key, st, &journal{lease: lease, seq: st.seq}
	r.added, r.joined, r.replyTools = nil, nil, nil // middleware may run several turns
	r.turn.setJournal(s.key, r.journal)
	r.turn.setMeta(st.TurnMeta)
	if err := body(ctx, r); err != nil {
		return err
	}
	return r.journal.save(ctx)
}

func (s *Session) load(ctx context.Context, store SessionStore, st *state) error {
	if store == nil {
		return errNoStore
	}
	records, err := store.Tail(ctx, s.key)
	if err == nil {
		err = st.load(records)
	}
	return s.readError(err)
}

func (s *Session) scan(ctx context.Context, store SessionStore, after int64, visit func(*Record)) error {
	if store == nil {
		return errNoStore
	}
	for rec, err := range store.Records(ctx, s.key, after) {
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
