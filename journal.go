package nanoagent

import (
	"context"
	"fmt"
	"sync"
	"time"
)

// appendTimeout bounds a write, which must go ahead even when the turn is cancelled.
const appendTimeout = 30 * time.Second

// A journal writes a session's records. The session's run, its subagents and
// its tools share one, from their own goroutines. A nil journal keeps nothing.
type journal struct {
	mu      sync.Mutex
	lease   Lease
	seq     int64
	unsaved []Record
	err     error

	// unapplied are records from other goroutines that change the session's state.
	// Only the session's run may touch that, so it takes them up later.
	unapplied []Record
}

// add numbers rec, and stores it with the next save.
func (j *journal) add(rec *Record, applied bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.seq++
	rec.V, rec.Seq, rec.Time = recordVersion, j.seq, time.Now().UTC()
	j.unsaved = append(j.unsaved, *rec)
	if !applied && (rec.Meta != nil || rec.Background != nil) {
		j.unapplied = append(j.unapplied, *rec)
	}
}

func (j *journal) takeUnapplied() (records []Record) {
	j.mu.Lock()
	defer j.mu.Unlock()
	records, j.unapplied = j.unapplied, nil
	return records
}

// save stores what was added. It comes before every effect and every return.
// After one failure nothing more is written, since the log's end is in doubt.
func (j *journal) save(ctx context.Context) error {
	if j == nil {
		return nil
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if len(j.unsaved) == 0 || j.err != nil {
		return j.err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), appendTimeout)
	defer cancel()
	if err := j.lease.Append(ctx, j.unsaved...); err != nil {
		j.err = fmt.Errorf("storing the session: %w", err)
	}
	j.unsaved = nil
	return j.err
}

// record applies rec to the run's state now, with the usage since the last, and stores it with the next save.
func (r *run) record(rec Record) {
	s := r.state
	r.catchUp()
	rec.V, rec.Seq, rec.Usage = recordVersion, s.seq+1, r.meter.unrecorded.take()
	if c := rec.Checkpoint; c != nil {
		c.RecentCalls, c.Meta, c.Background = s.callIDs.All(), s.Meta, s.Background
		if c.TurnSeq != 0 && c.End == "" {
			c.Usage = r.meter.turn.Used()
		}
	}
	switch {
	case r.journal == nil:
	case r.parent == nil:
		r.journal.add(&rec, true)
	default:
		r.write(rec)
		rec.Background = nil // they are the session's, and outlive the subagent
	}
	s.apply(&rec)
	if rec.Begin || len(rec.Messages) == 0 {
		r.added = withEdits(r.added, s, rec.Decisions)
	} else if r.isSession() {
		r.added = appendInCallOrder(r.added, rec.Transcript()...)
	} else {
		r.added = appendInCallOrder(r.added, rec.Messages...)
	}
}

// write adds a record of r's to the journal, inside those of the runs above it. It does
// not touch r's state, so a tool's goroutine may call it.
func (r *run) write(rec Record) {
	background := rec.Background
	for rec.Background = nil; r.parent != nil; r = r.parent.run {
		rec = Record{V: recordVersion, In: r.parent.call.ID, Sub: new(rec), Usage: r.parent.run.meter.unrecorded.take()}
	}
	rec.Background = background
	r.journal.add(&rec, false)
}

// catchUp applies what subagents and tools have written about the session.
func (r *run) catchUp() {
	if r.isSession() {
		for _, rec := range r.journal.takeUnapplied() {
			r.state.applyToSession(&rec)
		}
	}
}
