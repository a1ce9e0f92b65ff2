package nanoagent

import (
	"context"
	"slices"
	"time"

	"github.com/nanoagent/nanoagent/internal/readahead"
)

// consolidationDue reports whether a turn that has ended leaves the context too long for the next.
func (r *run) consolidationDue() bool {
	if r.state.open || r.step.Provider == nil || r.postponed() {
		return false
	}
	return len(r.state.Context) >= r.limits.MemoryWindow || r.contextIsTight() && r.planCut(true).frees(r.state.Context, r.limits.ContextTokens/10)
}

// consolidateAfterAnswer shortens the context for later turns, and returns res with the usage of that. It asks the model
// without holding the session, so that no turn waits for it. Nothing that goes wrong fails the turn, which has its answer.
func (s *Session) consolidateAfterAnswer(outer, turnCtx context.Context, r *run, res *Result) *Result {
	r.event(Event{Kind: EventConsolidate, Answered: res})
	if outer.Err() != nil {
		return res
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(turnCtx))
	defer cancel()
	defer context.AfterFunc(outer, cancel)()
	if deadline, ok := outer.Deadline(); ok {
		ctx, cancel = context.WithDeadline(ctx, deadline)
		defer cancel()
	}
	before, usedBefore := *r.state, r.meter.run.Used()
	tight := r.contextIsTight()
	plan := r.planCut(tight)
	r.journal = nil
	r.meter.turn.reset(Usage{}) // the turn's limits have done their work
	n, askErr := r.summarize(ctx, plan.old, true)

	ctx, cancel = context.WithTimeout(ctx, r.limits.ConsolidationTimeout) // a later turn may hold the session for long
	defer cancel()
	err := s.hold(ctx, r, func(ctx context.Context, r *run) error {
		now := r.state
		switch unchanged, err := s.stillHas(ctx, before.seq, before.time); {
		case err != nil || !unchanged: // it was deleted, and its notes must not outlive it
			return err
		case now.open || now.callIDs.Era != before.callIDs.Era: // it cannot be cut now, or already was
			r.record(Record{})
		default:
			if !tight && now.Room < r.limits.MemoryBytes { // the model may have changed since
				now.Room *= 2
			}
			plan.kept = slices.Concat(plan.kept, now.Context[len(before.Context):])
			r.applyNotes(ctx, plan, n, askErr)
		}
		return nil
	})
	if err != nil && ctx.Err() == nil {
		r.warn(ctx, "consolidation failed", err)
	}
	total := *res // the event's is the listener's to keep
	total.Usage = res.Usage.Add(r.meter.run.Used().minus(usedBefore))
	return &total
}

// stillHas reports whether the log holds the record with this number and time.
func (s *Session) stillHas(ctx context.Context, seq int64, at time.Time) (bool, error) {
	for rec, err := range withoutFiles(s.agent.Store).Records(readahead.Few(ctx), s.key, seq-1) {
		return err == nil && rec.Time.Equal(at), s.readError(err)
	}
	return false, nil
}
