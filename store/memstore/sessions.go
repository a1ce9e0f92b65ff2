// Package memstore keeps sessions and memory in the process, for tests and for
// hosts that may forget them at exit. The zero values are ready to use.
package memstore

import (
	"context"
	"iter"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/store"
)

// Sessions is a [nanoagent.SessionStore].
type Sessions struct {
	holders store.Locks

	mu   sync.Mutex
	logs map[nanoagent.Key]log
	ids  map[string][]string // of each owner's sessions, sorted
}

type log struct {
	records    [][]byte // encoded, so that tests see what a real store would return
	checkpoint int      // index of the last one
	updated    time.Time
}

func (s *Sessions) log(key nanoagent.Key) log {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.logs[key]
}

// Hold implements [nanoagent.SessionStore].
func (s *Sessions) Hold(ctx context.Context, key nanoagent.Key) (nanoagent.Lease, error) {
	return s.holders.Hold(ctx, key, func(_ context.Context, records []nanoagent.Record) error { return s.append(key, records) })
}

func (s *Sessions) append(key nanoagent.Key, records []nanoagent.Record) error {
	l := s.log(key)
	lines, err := store.Encode(int64(len(l.records)), records)
	if err != nil {
		return err
	}
	for i := range records {
		if records[i].Checkpoint != nil {
			l.checkpoint = len(l.records) + i
		}
	}
	l.records, l.updated = append(l.records, lines...), time.Now()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.logs == nil {
		s.logs, s.ids = map[nanoagent.Key]log{}, map[string][]string{}
	}
	if i, found := slices.BinarySearch(s.ids[key.Owner], key.ID); !found {
		s.ids[key.Owner] = slices.Insert(s.ids[key.Owner], i, key.ID)
	}
	s.logs[key] = l
	return nil
}

// Tail implements [nanoagent.SessionStore].
func (s *Sessions) Tail(_ context.Context, key nanoagent.Key) ([]nanoagent.Record, error) {
	l := s.log(key)
	var tail []nanoagent.Record
	for _, data := range l.records[l.checkpoint:] {
		rec, err := store.Decode(data)
		if err != nil {
			return nil, err
		}
		tail = append(tail, rec)
	}
	return tail, nil
}

// Records implements [nanoagent.SessionStore].
func (s *Sessions) Records(_ context.Context, key nanoagent.Key, after int64) iter.Seq2[nanoagent.Record, error] {
	return func(yield func(nanoagent.Record, error) bool) {
		records := s.log(key).records
		for _, data := range records[min(max(after, 0), int64(len(records))):] {
			if rec, err := store.Decode(data); !yield(rec, err) || err != nil {
				return
			}
		}
	}
}

// List implements [nanoagent.SessionStore].
func (s *Sessions) List(_ context.Context, owner string) ([]nanoagent.SessionInfo, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.describe(owner, s.ids[owner]), nil
}

// ListPage implements [store.Pager].
func (s *Sessions) ListPage(_ context.Context, owner, after string, limit int) ([]nanoagent.SessionInfo, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	start, found := slices.BinarySearch(s.ids[owner], after)
	if found {
		start++
	}
	ids := s.ids[owner][start:]
	return s.describe(owner, ids[:min(limit, len(ids))]), nil
}

func (s *Sessions) describe(owner string, ids []string) (list []nanoagent.SessionInfo) {
	for _, id := range ids {
		key := nanoagent.Key{Owner: owner, ID: id}
		list = append(list, nanoagent.SessionInfo{Key: key, Updated: s.logs[key].updated})
	}
	return list
}

// Owners implements [nanoagent.SessionStore].
func (s *Sessions) Owners(context.Context) ([]string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Sorted(maps.Keys(s.ids)), nil
}

// Delete implements [nanoagent.SessionStore].
func (s *Sessions) Delete(ctx context.Context, key nanoagent.Key) error {
	unlock, err := s.holders.Lock(ctx, key)
	if err != nil {
		return err
	}
	defer unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.logs, key)
	if i, found := slices.BinarySearch(s.ids[key.Owner], key.ID); found {
		s.ids[key.Owner] = slices.Delete(s.ids[key.Owner], i, i+1)
	}
	if len(s.ids[key.Owner]) == 0 {
		delete(s.ids, key.Owner)
	}
	return nil
}
