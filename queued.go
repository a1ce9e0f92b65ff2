package nanoagent

import (
	"context"
	"fmt"
	"time"
)

// WithQueuedResults returns s for a host that queues results behind running turns. Before a wait is
// timed out, queued is asked for the session's decisions that have yet to reach Resume. A result
// whose [Decision.Time] is before the deadline settles the wait instead, and its id is then used.
// An error from queued interrupts the turn.
func (s *Session) WithQueuedResults(queued func(ctx context.Context) ([]Decision, error)) *Session {
	patient := *s
	patient.queued = queued
	return &patient
}

// settleExpired returns the decision on a wait whose deadline has passed: a queued result that came in time, or the time-out.
func (r *run) settleExpired(ctx context.Context, p Pending) (Decision, error) {
	if queued := r.outermost().queued; queued != nil {
		decisions, err := queued(ctx)
		if err != nil {
			return Decision{}, fmt.Errorf("reading queued results: %w", err)
		}
		for _, d := range decisions {
			if d.ID == p.ID && !d.Time.IsZero() && !p.expired(d.Time) {
				return r.checkDecision(ctx, p, d)
			}
		}
	}
	return Decision{ID: p.ID, Error: timedOut}, nil
}

// takeQueuedResults records the queued results that came in time for background waits which have since expired.
func (r *run) takeQueuedResults(ctx context.Context) error {
	for _, w := range r.state.ready(time.Now()) {
		if w.Decision != nil {
			continue
		}
		d, err := r.settleExpired(ctx, w.Pending)
		if err != nil {
			return err
		}
		if !d.Time.IsZero() { // A time-out needs no record.
			r.record(Record{Decisions: []Decision{d}})
		}
	}
	return nil
}
