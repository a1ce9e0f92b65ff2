// Package memstore keeps sessions and memory in the process, for tests and for
// hosts that may forget them at exit. The zero values are ready to use.
package memstore

import (
	"bytes"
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
	files      store.Files // guarded by the store's mu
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
	records, files, err := store.SplitFiles(records)
	if err != nil {
		return err
	}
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
	if l.files == nil && files != nil {
		l.files = store.Files{}
	}
	for name, data := range files {
		if l.files[name] == nil {
			l.files[name] = bytes.Clone(data)
		}
	}
	s.logs[key] = l
	return nil
}

// Tail implements [nanoagent.SessionStore].
func (s *Sessions) Tail(_ context.Context, key nanoagent.Key) ([]nanoagent.Record, error) {
	l := s.log(key)
	tail, err := l.tail()
	if err == nil {
		err = s.joinFiles(l, tail)
	}
	return tail, err
}

func (l log) tail() ([]nanoagent.Record, error) {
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
	return s.records(key, after, true)
}

func (s *Sessions) records(key nanoagent.Key, after int64, withFiles bool) iter.Seq2[nanoagent.Record, error] {
	return store.Records(func(visit func(nanoagent.Record) bool) error {
		l, one := s.log(key), make([]nanoagent.Record, 1)
		for _, data := range l.records[min(max(after, 0), int64(len(l.records))):] {
			var err error
			if one[0], err = store.Decode(data); err == nil && withFiles {
				err = s.joinFiles(l, one)
			}
			if err != nil || !visit(one[0]) {
				return err
			}
		}
		return nil
	})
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
