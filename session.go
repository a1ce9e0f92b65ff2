package nanoagent

import (
	"context"
	"errors"
	"iter"
	"slices"
	"time"
)

// A Key names a session. Owner (a user or tenant) also scopes [Memory].
type Key struct {
	Owner string `json:"owner"`
	ID    string `json:"id"`
}

// A Session is a conversation that [Agent.Store] keeps. It holds nothing of it,
// so make one whenever it is needed, in any process. Only [Session.Steer] needs a shared one.
//
// Turns on one session queue up, so a tool must not wait for a turn on its own
// session. A turn ends with its answer, a refusal or a limit. After a pause, a
// cancel, a crash or a vendor's failure it stays open: [Session.Resume] finishes
// it, and a new message or [Session.Stop] closes it.
type Session struct {
	agent *Agent
	key   Key

	only     *string     // see IfTurn
	answer   *answerType // see WithAnswerSchema
	inbox    func(context.Context) [][]Message
	queued   func(context.Context) ([]Decision, error)
	steering *steeringQueue
	mayJoin  bool // see Steer
}

var errNoStore = errors.New("a session needs Agent.Store: see the packages store/filestore, store/pgstore and store/memstore")

// Session returns the conversation that key names.
func (a *Agent) Session(key Key) *Session {
	return &Session{agent: a, key: key, steering: new(steeringQueue)}
}

// IfTurn returns s on condition that its last turn has the given [Message.ID]. If
// another has begun by the time a method such as Stop or Resume gets the session,
// or the session is gone, nothing changes and the error is [ErrNoTurn].
func (s *Session) IfTurn(id string) *Session {
	conditional := *s
	conditional.only = &id
	return &conditional
}

// Run is [Agent.Run] with only the new messages. Calls that held up the last
// turn are declined. See [Message.ID] for messages that may be delivered twice.
func (s *Session) Run(ctx context.Context, msgs []Message) (*Result, error) {
	return s.run(ctx, msgs, nil)
}

// Stream is [Session.Run] with events, as in [Agent.Stream].
func (s *Session) Stream(ctx context.Context, msgs []Message) iter.Seq2[Event, error] {
	return stream(ctx, func(ctx context.Context, emit func(Event)) (*Result, error) { return s.run(ctx, msgs, emit) })
}

// Resume applies decisions, and finishes the open turn after a pause, a cancel or a crash.
//
// A finished call never runs again. One that was started runs again only if its tool is ReadOnly
// or Idempotent; otherwise the model is told that its outcome is unknown. If any decision is
// [ErrUnknownDecision] or [ErrInvalidDecision], nothing changes.
//
// If no turn is open and a background result is ready, Resume starts a turn that tells the model.
// Otherwise it replays the result of the last turn; if there is none, the error is [ErrNoTurn].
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
	var t transcript
	err := s.scan(ctx, s.agent.Store, 0, t.add)
	return t.msgs, err
}

// Stop closes the open turn, if there is one, without running anything more. What was shown of
// a cancelled reply is kept, and the model is told not to take the turn up again unless asked.
// Stop waits for a running turn: cancel that first.
func (s *Session) Stop(ctx context.Context) error {
	return s.hold(ctx, newRun(s.agent, nil), func(_ context.Context, r *run) error {
		r.closeTurn(EndStopped, "the turn was stopped")
		return nil
	})
}

// Abandon records that the outcome of each call which has started and not ended is unknown, so
// that no Resume runs it again. The turn stays open. It is for a runner that has given up on a
// tool which may still be running, and has taken the session away from its turn.
func (s *Session) Abandon(ctx context.Context) error {
	return s.hold(ctx, newRun(s.agent, nil), func(_ context.Context, r *run) error {
		now := time.Now()
		running := slices.DeleteFunc(slices.Clone(r.state.calls), func(c openCall) bool {
			return !c.started || c.wait != nil || c.result != nil || c.sub != nil && c.sub.paused(now)
		})
		if len(running) > 0 {
			r.record(r.closing(running, ""))
		}
		return nil
	})
}

// Append adds messages without calling the model, for imported history or what
// was said outside a turn. It fails while a turn is open. Guards do not see the messages.
func (s *Session) Append(ctx context.Context, msgs []Message) error {
	const perRecord = 100 // so that a page of a long history is not read from one huge record
	return s.hold(ctx, newRun(s.agent, nil), func(_ context.Context, r *run) error {
		if r.state.open {
			return errors.New("the session has an open turn: resume or stop it first")
		}
		r.closeCalls("the history was cut short")
		msgs, err := repairHistory(msgs, &r.state.callIDs)
		for chunk := range slices.Chunk(msgs, perRecord) {
			r.record(Record{Messages: chunk})
		}
		return err
	})
}

// SetMeta merges the host's own data, such as a title, into the session's. An empty value
// removes its key. The model never sees it. [Status] and [Agent.Sessions] show it.
//
// It waits for a running turn, unless that turn's own tool or middleware calls it with its context.
func (s *Session) SetMeta(ctx context.Context, changes map[string]string) error {
	rec := Record{Meta: validMeta(changes)}
	if rec.Meta == nil {
		return nil
	}
	if j := heldJournal(ctx, s.key); j != nil {
		j.add(&rec, false)
		return j.save(ctx)
	}
	return s.hold(ctx, newRun(s.agent, nil), func(_ context.Context, r *run) error {
		r.record(rec)
		return nil
	})
}

// Reset stops the open turn and starts the conversation afresh, with the first agent. The transcript,
// the Meta and background waits stay. What the model still saw is first consolidated into [Memory].
func (s *Session) Reset(ctx context.Context) error {
	return s.hold(ctx, newRun(s.agent, nil), func(ctx context.Context, r *run) error {
		r.closeTurn(EndStopped, "the conversation was reset")
		st := r.state
		if len(st.Context) == 0 && len(st.Effects) == 0 {
			return nil
		}
		if s.agent.Memory != nil && len(st.Context) > 0 {
			if err := r.activate(ctx, st.Handoff); err != nil {
				return err
			}
			r.step = r.plainStep(r.speaker.agent, 1)
			if _, err := r.summarizeOrArchive(ctx, st.Context, true); err != nil {
				return err
			}
		}
		r.record(Record{Checkpoint: &Checkpoint{WithheldFacts: st.WithheldFacts, RecentTurns: st.RecentTurns, Rewound: st.Rewound}})
		return nil
	})
}
