package nanoagent

import (
	"context"
	"errors"
	"iter"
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
	only  *string // see IfTurn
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
func (a *Agent) Session(key Key) *Session { return &Session{agent: a, key: key} }

// IfTurn returns s on condition that its last turn has the given [Message.ID]. If
// another has begun by the time a method such as Stop or Resume gets the session,
// or the session is gone, nothing changes and the error is [ErrNoTurn].
func (s *Session) IfTurn(id string) *Session { return &Session{s.agent, s.key, &id} }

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
	err := s.scan(ctx, 0, func(rec *Record) { msgs = append(msgs, rec.Messages...) })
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
		msgs, err := mend(msgs, &r.callIDs)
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
		r.record(Record{Checkpoint: &Checkpoint{WithheldFacts: r.WithheldFacts, RecentTurns: r.RecentTurns}})
		return nil
	})
}
