package nanoagent

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/nanoagent/nanoagent/internal/text"
)

// A Key names a session. Owner (a user or tenant) also scopes [Memory].
type Key struct {
	Owner string `json:"owner"`
	ID    string `json:"id"`
}

// A Session is a conversation that [Agent.Store] keeps. It holds nothing itself,
// so make one whenever it is needed, in any process.
//
// Turns on one session queue up, so a tool must not wait for a turn on its own
// session. A turn ends with its answer, a refusal or a limit. After a pause, a
// cancel, a crash or a vendor's failure it stays open: [Session.Resume] finishes
// it, and a new message or [Session.Stop] closes it.
type Session struct {
	agent *Agent
	key   Key
}

// A Pending is a tool call that waits for a [Decision].
type Pending struct {
	ID   string   `json:"id"`   // made by the loop, never reused; vendors' call ids recur
	Call ToolCall `json:"call"` // with the arguments that it would run on
}

// A Decision settles one [Pending] call.
type Decision struct {
	ID      string `json:"id"`
	Approve bool   `json:"approve"`
	Note    string `json:"note,omitempty"` // stored, and told to the model if the call is declined
}

// A Status is where a session's last turn stands.
type Status struct {
	Open    bool      `json:"open"` // it is running, paused or interrupted
	TurnID  string    `json:"turn_id,omitempty"`
	Pending []Pending `json:"pending,omitempty"`
}

var errNoStore = errors.New("a session needs Agent.Store: see the packages store/filestore, store/pgstore and store/memstore")

// Session returns the conversation that key names.
func (a *Agent) Session(key Key) *Session { return &Session{a, key} }

// Run is [Agent.Run] with only the new messages. Calls that were waiting for
// approval are declined. See [Message.ID] for messages that may be delivered twice.
func (s *Session) Run(ctx context.Context, msgs []Message) (*Result, error) {
	return s.run(ctx, msgs, nil)
}

// Stream is [Session.Run] with events, as in [Agent.Stream].
func (s *Session) Stream(ctx context.Context, msgs []Message) iter.Seq2[Event, error] {
	return stream(ctx, func(ctx context.Context, emit func(Event)) (*Result, error) { return s.run(ctx, msgs, emit) })
}

// Resume finishes the open turn, after a pause or a crash.
//
// A finished call never runs again. One that was started runs again only if its
// tool is ReadOnly or Idempotent; otherwise the model is told that its outcome is
// unknown. If any decision's id is used or unknown, nothing changes and the error
// is [ErrUnknownDecision]. If the last turn has ended, its result is replayed;
// if there is none, the error is [ErrNoTurn].
func (s *Session) Resume(ctx context.Context, decisions ...Decision) (*Result, error) {
	return s.resume(ctx, decisions, nil)
}

// ResumeStream is [Session.Resume] with events, as in [Agent.Stream].
func (s *Session) ResumeStream(ctx context.Context, decisions ...Decision) iter.Seq2[Event, error] {
	return stream(ctx, func(ctx context.Context, emit func(Event)) (*Result, error) { return s.resume(ctx, decisions, emit) })
}

// Messages returns the whole transcript, which consolidation never changes.
// The last calls of an open turn may not have their results yet.
func (s *Session) Messages(ctx context.Context) ([]Message, error) {
	var msgs []Message
	var ids idSet
	var calls []*ToolCall // still to be answered
	err := s.scan(ctx, 0, func(rec *Record) {
		for _, m := range rec.Messages {
			// The loop keeps ids unique only as far back as the model sees.
			for _, p := range m.Parts {
				if p.Call != nil {
					p.Call.ID, calls = ids.claim(p.Call.ID), append(calls, p.Call)
				}
			}
			if m.Role == RoleTool && len(calls) > 0 {
				m.CallID, calls = calls[0].ID, calls[1:]
			}
			msgs = append(msgs, m)
		}
	})
	return msgs, err
}

// Status reports on the last turn, without waiting for it.
func (s *Session) Status(ctx context.Context) (Status, error) {
	var st state
	if err := s.load(ctx, &st); err != nil {
		return Status{}, err
	}
	return Status{Open: st.open, TurnID: st.TurnID, Pending: st.pending()}, nil
}

// Stop closes the open turn, if there is one, without running anything more.
// The model is told not to take it up again. Stop waits for a running turn:
// cancel that first.
func (s *Session) Stop(ctx context.Context) error {
	return s.hold(ctx, newRun(s.agent, nil), func(_ context.Context, r *run) error {
		r.stop(endStopped, "the turn was stopped")
		return nil
	})
}

// Append adds messages without calling the model, for imported history or what
// was said outside a turn. It fails while a turn is open.
func (s *Session) Append(ctx context.Context, msgs []Message) error {
	return s.hold(ctx, newRun(s.agent, nil), func(_ context.Context, r *run) error {
		if r.open {
			return errors.New("the session has an open turn: resume or stop it first")
		}
		msgs, err := mend(msgs, &r.ids)
		if len(msgs) > 0 {
			r.record(Record{Messages: msgs})
		}
		return err
	})
}

// Reset stops the open turn and starts the conversation afresh. The transcript
// stays, and what the model still saw of it is first consolidated into [Memory].
func (s *Session) Reset(ctx context.Context) error {
	return s.hold(ctx, newRun(s.agent, nil), func(ctx context.Context, r *run) error {
		r.stop(endStopped, "the conversation was reset")
		if len(r.Context) == 0 {
			return nil
		}
		if s.agent.Memory != nil {
			if _, err := r.digestOrArchive(ctx, r.Context, true); err != nil {
				return err
			}
		}
		r.record(Record{Checkpoint: &Checkpoint{RecentTurns: r.RecentTurns}})
		return nil
	})
}

func (s *Session) run(ctx context.Context, msgs []Message, emit func(Event)) (*Result, error) {
	return s.turn(ctx, msgs, emit, func(ctx context.Context, r *run, msgs []Message) (*Result, error) {
		switch id := turnID(msgs); {
		case id != "" && id == r.TurnID:
			return s.carryOn(ctx, r)
		case id != "" && r.ranTurn(id):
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
