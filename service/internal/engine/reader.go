package engine

import (
	"context"
	"fmt"
	"iter"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/service"
	"github.com/nanoagent/nanoagent/store"
)

// A place names a record.
type place struct {
	seq   int64
	stamp uint32 // of the record's time, which tells a deleted session from its successor
}

func placeOf(rec *nanoagent.Record) place { return place{rec.Seq, uint32(rec.Time.UnixMicro())} }

// A cursor names an event.
type cursor struct {
	place
	seen int   // how many of that record's events
	turn int64 // the record that began its turn, or 0
}

// Clients keep cursors, so this is a stored format.
const cursorFormat = "v1-%d-%d-%d-%x"

func (c cursor) String() string { return fmt.Sprintf(cursorFormat, c.seq, c.seen, c.turn, c.stamp) }

func parseCursor(s string) (c cursor, err error) {
	if s == "" {
		return c, nil
	}
	_, err = fmt.Sscanf(s, cursorFormat, &c.seq, &c.seen, &c.turn, &c.stamp)
	if err != nil || c.String() != s || c.seq < 1 || c.seen < 0 || c.turn < 0 || c.turn > c.seq {
		return cursor{}, fmt.Errorf("%w: the cursor is not the id of an event", service.ErrInvalid)
	}
	return c, nil
}

// Records are read in batches of about this size, so that no read of the
// store stays open while a slow client is written to.
const (
	batchRecords = 256
	batchBytes   = 1 << 20
)

// A Reader turns a session's log into events.
type Reader struct {
	store  nanoagent.SessionStore
	key    nanoagent.Key
	at     cursor
	turnID string
}

// An entry is an event, and where the reader stood before it read the event's record.
type entry struct {
	service.Event
	after place
}

// NewReader returns a reader of the events after the given cursor.
func NewReader(ctx context.Context, sessions nanoagent.SessionStore, key nanoagent.Key, after string) (*Reader, error) {
	at, err := parseCursor(after)
	if err != nil {
		return nil, err
	}
	r := &Reader{store: store.WithoutFiles(sessions), key: key, at: at}
	if at.turn > 0 {
		for rec, err := range r.store.Records(ctx, key, at.turn-1) {
			r.turnID = turnOf(&rec)
			return r, err
		}
	}
	return r, nil
}

func turnOf(rec *nanoagent.Record) string {
	if len(rec.Messages) == 0 {
		return ""
	}
	return rec.Messages[0].ID
}

// Events yields what the log holds beyond the reader's place.
func (r *Reader) Events(ctx context.Context) iter.Seq2[service.Event, error] {
	return func(yield func(service.Event, error) bool) {
		for e, err := range r.entries(ctx) {
			if !yield(e.Event, err) {
				return
			}
		}
	}
}

func (r *Reader) entries(ctx context.Context) iter.Seq2[entry, error] {
	return func(yield func(entry, error) bool) {
		for {
			before := *r
			batch, more, err := r.batch(ctx)
			if err != nil && more { // if a delete cut it short, a second read tells
				*r = before
				batch, more, err = r.batch(ctx)
			}
			if err != nil {
				yield(entry{}, err)
				return
			}
			for _, e := range batch {
				if !yield(e, nil) {
					return
				}
			}
			if !more {
				return
			}
		}
	}
}

// batch starts at the record last read, to see that it is still there.
// Beside an error, more says that the read had begun.
func (r *Reader) batch(ctx context.Context) (batch []entry, more bool, err error) {
	found, records, size := r.at.seq == 0, 0, 0
	for rec, err := range r.store.Records(ctx, r.key, max(r.at.seq-1, 0)) {
		if err == nil {
			err = rec.Validate()
		}
		if err != nil {
			return nil, records > 0, err
		}
		if !found && placeOf(&rec) != r.at.place {
			break
		}
		found = true
		after := r.at.place
		if rec.Seq > after.seq { // a large record that was read before must not end every batch
			size += recordBytes(&rec)
		}
		for _, e := range r.read(&rec) {
			batch = append(batch, entry{e, after})
		}
		if records++; records >= batchRecords || size >= batchBytes {
			return batch, true, nil
		}
	}
	if !found {
		r.at, r.turnID = cursor{}, ""
		return []entry{{Event: service.Event{Kind: service.EventRestart}}}, true, nil
	}
	return batch, false, nil
}

// read moves past rec, and returns those of its events that are new.
func (r *Reader) read(rec *nanoagent.Record) []service.Event {
	if rec.Seq != r.at.seq {
		r.at = cursor{place: placeOf(rec), turn: r.at.turn}
	}
	if rec.Begin {
		r.at.turn, r.turnID = rec.Seq, turnOf(rec)
	} else if rec.Rewind != "" {
		r.at.turn, r.turnID = 0, ""
	}
	events := viewRecord(rec)
	events = events[min(r.at.seen, len(events)):]
	for i := range events {
		r.at.seen++
		events[i].TurnID = r.turnID
		if events[i].Kind == service.EventEnd {
			r.at.turn, r.turnID = 0, ""
		}
		events[i].Cursor = r.at.String()
	}
	return events
}
