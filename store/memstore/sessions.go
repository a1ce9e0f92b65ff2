// Package memstore keeps sessions and memory in the process, for tests and for
// hosts that may forget them at exit. The zero values are ready to use.
package memstore

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"slices"
	"sync"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/keylock"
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
func (s *Sessions) Tail(ctx context.Context, key nanoagent.Key) ([]nanoagent.Record, error) {
	var tail []nanoagent.Record
	for rec, err := range s.Records(ctx, key, int64(s.log(key).checkpoint)) {
		if err != nil {
			return nil, err
		}
		if rec.Kind == nanoagent.RecordCheckpoint {
			tail = nil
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
			var rec nanoagent.Record
			if err := json.Unmarshal(data, &rec); !yield(rec, err) || err != nil {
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
	log := s.log(l.key)
	for _, rec := range records {
		if rec.Seq != int64(len(log.records))+1 {
			return fmt.Errorf("%w: record %d cannot follow %d", nanoagent.ErrConflict, rec.Seq, len(log.records))
		}
		data, err := json.Marshal(rec)
		if err != nil {
			return err
		}
		if rec.Kind == nanoagent.RecordCheckpoint {
			log.checkpoint = len(log.records)
		}
		log.records = append(log.records, data)
	}
	log.updated = time.Now()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.logs == nil {
		s.logs = make(logs)
	}
	s.logs[l.key] = log
	return nil
}

type logs = map[nanoagent.Key]log

func (l *lease) Release() error {
	if l.unlock != nil {
		l.cancel()
		l.unlock()
		l.unlock = nil
	}
	return nil
}
