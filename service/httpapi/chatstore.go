package httpapi

import (
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/store"
)

// A scratchStore holds the one session of a chat completion until the request ends.
// It keeps the records as they are: to encode the client's whole history, and decode
// it again, would cost more than the rest of the request.
//
// It refuses a background wait, whose result would have no session to come to. That
// ends the turn before the model can promise the user a result that will never arrive.
type scratchStore struct {
	key     nanoagent.Key
	locks   store.Locks
	records []nanoagent.Record

	others nanoagent.SessionStore // the agent's store, if any, which a search of the history reads
}

// WithoutFiles implements [nanoagent.FileSkipper] for the other sessions.
func (s *scratchStore) WithoutFiles() nanoagent.SessionStore { return scratchWithoutFiles{s} }

type scratchWithoutFiles struct{ *scratchStore }

func (s scratchWithoutFiles) Records(ctx context.Context, key nanoagent.Key, after int64) iter.Seq2[nanoagent.Record, error] {
	if s.isOther(key) {
		return store.WithoutFiles(s.others).Records(ctx, key, after)
	}
	return s.scratchStore.Records(ctx, key, after)
}

func (s *scratchStore) isOther(key nanoagent.Key) bool { return key != s.key && s.others != nil }

func (s *scratchStore) Hold(ctx context.Context, key nanoagent.Key) (nanoagent.Lease, error) {
	return s.locks.Hold(ctx, key, func(_ context.Context, records []nanoagent.Record) error {
		for i := range records {
			if slices.ContainsFunc(records[i].Background, func(w nanoagent.BackgroundWait) bool { return !w.Unlisted }) {
				return errNeedsResult
			}
		}
		s.records = append(s.records, records...)
		return nil
	})
}

func (s *scratchStore) Tail(ctx context.Context, key nanoagent.Key) ([]nanoagent.Record, error) {
	if s.isOther(key) {
		return s.others.Tail(ctx, key)
	}
	start := 0
	for i := range s.records {
		if s.records[i].Checkpoint != nil {
			start = i
		}
	}
	return slices.Clone(s.records[start:]), nil
}

func (s *scratchStore) Records(ctx context.Context, key nanoagent.Key, after int64) iter.Seq2[nanoagent.Record, error] {
	if s.isOther(key) {
		return s.others.Records(ctx, key, after)
	}
	return func(yield func(nanoagent.Record, error) bool) {
		for _, rec := range s.records {
			if rec.Seq > after && !yield(rec, nil) {
				return
			}
		}
	}
}

func (s *scratchStore) List(ctx context.Context, owner string) ([]nanoagent.SessionInfo, error) {
	if s.others == nil {
		return nil, nil
	}
	return s.others.List(ctx, owner)
}

func (*scratchStore) Owners(context.Context) ([]string, error) { return nil, errors.ErrUnsupported }

func (*scratchStore) Delete(context.Context, nanoagent.Key) error { return errors.ErrUnsupported }
