// Package memstore keeps sessions and memory in the process, for tests and for
// hosts that may forget them at exit. The zero values are ready to use.
package memstore

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"sync"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/keylock"
	"github.com/nanoagent/nanoagent/store/internal/record"
)

// Sessions is a [nanoagent.SessionStore].
type Sessions struct {
	holders keylock.Locks[nanoagent.Key]

	mu   sync.Mutex
	logs map[nanoagent.Key]log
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
	unlock, err := s.holders.Lock(ctx, key)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	return &lease{store: s, key: key, ctx: ctx, cancel: cancel, unlock: unlock}, nil
}

// Tail implements [nanoagent.SessionStore].
func (s *Sessions) Tail(_ context.Context, key nanoagent.Key) ([]nanoagent.Record, error) {
	l := s.log(key)
	var tail []nanoagent.Record
	for _, data := range l.records[l.checkpoint:] {
		rec, err := record.Decode(data)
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
			if rec, err := record.Decode(data); !yield(rec, err) || err != nil {
				return
			}
		}
	}
}

// List implements [nanoagent.SessionStore].
func (s *Sessions) List(_ context.Context, owner string) ([]nanoagent.SessionInfo, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var list []nanoagent.SessionInfo
	for key, l := range s.logs {
		if key.Owner == owner {
			list = append(list, nanoagent.SessionInfo{Key: key, Updated: l.updated})
		}
	}
	slices.SortFunc(list, func(a, b nanoagent.SessionInfo) int { return cmp.Compare(a.Key.ID, b.Key.ID) })
	return list, nil
}

// Owners implements [nanoagent.SessionStore].
func (s *Sessions) Owners(context.Context) ([]string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var owners []string
	for key := range s.logs {
		owners = append(owners, key.Owner)
	}
	slices.Sort(owners)
	return slices.Compact(owners), nil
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
	return nil
}

type lease struct {
	store  *Sessions
	key    nanoagent.Key
	ctx    context.Context
	cancel context.CancelFunc
	unlock func() // nil once released
}

func (l *lease) Context() context.Context { return l.ctx }

func (l *lease) Append(_ context.Context, records ...nanoagent.Record) error {
	if l.unlock == nil {
		return nanoagent.ErrConflict
	}
	if len(records) == 0 {
		return nil
	}
	s := l.store
	kept := s.log(l.key)
	lines, err := record.Encode(int64(len(kept.records)), records)
	if err != nil {
		return err
	}
	for i := range records {
		if records[i].Checkpoint != nil {
			kept.checkpoint = len(kept.records) + i
		}
	}
	kept.records = append(kept.records, lines...)
	kept.updated = time.Now()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.logs == nil {
		s.logs = map[nanoagent.Key]log{}
	}
	s.logs[l.key] = kept
	return nil
}

func (l *lease) Release() error {
	if l.unlock != nil {
		l.cancel()
		l.unlock()
		l.unlock = nil
	}
	return nil
}
