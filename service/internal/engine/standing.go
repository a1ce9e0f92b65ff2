package engine

import (
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/service"
)

// ErrRewound means that the event which a cursor names has been taken back.
var ErrRewound = errors.New("the cursor lies in a turn that was rewound")

// StandingEvents is [Reader.Events] without the turns that were rewound, and without
// reading ahead to find them. It ends before a rewind that is stored after it began.
func (r *Reader) StandingEvents(ctx context.Context) iter.Seq2[service.Event, error] {
	return func(yield func(service.Event, error) bool) {
		spans, lastSeq, err := r.rewoundSpans(ctx)
		if err == nil && isRewound(spans, r.at) {
			err = ErrRewound
		}
		if err != nil {
			yield(service.Event{}, err)
			return
		}
		for e, err := range r.Events(ctx) {
			if err == nil && (len(spans) > 0 || e.Kind == service.EventRewind) {
				at, _ := parseCursor(e.Cursor) // the reader made it
				if e.Kind == service.EventRewind && at.seq > lastSeq {
					return
				} else if isRewound(spans, at) {
					continue
				}
			}
			if !yield(e, err) {
				return
			}
		}
	}
}

// rewoundSpans returns all that was rewound up to the log's last record, and that record's Seq.
func (r *Reader) rewoundSpans(ctx context.Context) (spans []nanoagent.RewoundSpan, lastSeq int64, err error) {
	tail, err := r.store.Tail(ctx, r.key)
	if err != nil || len(tail) == 0 {
		return nil, 0, err
	}
	if c := tail[0].Checkpoint; c != nil {
		spans = c.Rewound
	}
	return spans, tail[len(tail)-1].Seq, nil
}

// isRewound reports whether the event at a cursor lies in one of spans, which are in order.
func isRewound(spans []nanoagent.RewoundSpan, at cursor) bool {
	_, found := slices.BinarySearchFunc(spans, at, func(s nanoagent.RewoundSpan, at cursor) int {
		switch {
		case s.Until <= at.seq:
			return -1
		case s.Seq > at.seq, s.Seq == at.seq && s.Index >= at.seen: // a record's messages are its first events
			return 1
		}
		return 0
	})
	return found
}
