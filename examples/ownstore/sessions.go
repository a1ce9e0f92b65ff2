package ownstore

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"iter"
	"slices"
	"strings"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/store"
)

// A session's bucket holds its records by number, and "info".
func session(key nanoagent.Key) []byte { return bucket("session", key.Owner, key.ID) }

// Hold implements [nanoagent.SessionStore].
func (s *Store) Hold(ctx context.Context, key nanoagent.Key) (nanoagent.Lease, error) {
	return s.locks.Hold(ctx, key, func(_ context.Context, records []nanoagent.Record) error {
		return s.update(session(key), func(log *bolt.Bucket) error {
			lines, err := store.Encode(int64(log.Sequence()), records) // which checks the numbers
			for _, line := range lines {
				err = errors.Join(err, push(log, line))
			}
			var info bytes.Buffer // gob, since a key need not be UTF-8
			err = errors.Join(err, gob.NewEncoder(&info).Encode(nanoagent.SessionInfo{Key: key, Updated: time.Now()}))
			return errors.Join(err, log.Put([]byte("info"), info.Bytes()))
		})
	})
}

// Tail implements [nanoagent.SessionStore].
func (s *Store) Tail(_ context.Context, key nanoagent.Key) (tail []nanoagent.Record, err error) {
	err = s.view(session(key), func(log *bolt.Bucket) error {
		for n := log.Sequence(); n > 0; n-- {
			rec, err := store.Decode(log.Get(number(n)))
			if tail = append(tail, rec); err != nil || rec.Checkpoint != nil {
				return err
			}
		}
		return nil
	})
	slices.Reverse(tail)
	return tail, err
}

// Records implements [nanoagent.SessionStore]. It yields outside any
// transaction, since the caller may write to the store meanwhile.
func (s *Store) Records(_ context.Context, key nanoagent.Key, after int64) iter.Seq2[nanoagent.Record, error] {
	return store.Records(func(visit func(nanoagent.Record) bool) error {
		for n := uint64(max(after, 0)) + 1; ; n++ {
			var rec nanoagent.Record
			err := s.view(session(key), func(log *bolt.Bucket) (err error) {
				if n <= log.Sequence() {
					rec, err = store.Decode(log.Get(number(n)))
				}
				return err
			})
			if err != nil || rec.Seq == 0 || !visit(rec) {
				return err
			}
		}
	})
}

// List implements [nanoagent.SessionStore].
func (s *Store) List(_ context.Context, owner string) ([]nanoagent.SessionInfo, error) {
	list, err := s.sessions(bucket("session", owner))
	slices.SortFunc(list, func(a, b nanoagent.SessionInfo) int { return strings.Compare(a.Key.ID, b.Key.ID) })
	return list, err
}

// Owners implements [nanoagent.SessionStore].
func (s *Store) Owners(context.Context) (owners []string, err error) {
	list, err := s.sessions(bucket("session"))
	for _, info := range list {
		owners = append(owners, info.Key.Owner)
	}
	slices.Sort(owners)
	return slices.Compact(owners), err
}

func (s *Store) sessions(prefix []byte) (list []nanoagent.SessionInfo, err error) {
	err = s.db.View(func(tx *bolt.Tx) error {
		names := tx.Cursor()
		for name, _ := names.Seek(prefix); bytes.HasPrefix(name, prefix); name, _ = names.Next() {
			var info nanoagent.SessionInfo
			if err := gob.NewDecoder(bytes.NewReader(tx.Bucket(name).Get([]byte("info")))).Decode(&info); err != nil {
				return err
			}
			list = append(list, info)
		}
		return nil
	})
	return list, err
}

// Delete implements [nanoagent.SessionStore].
func (s *Store) Delete(ctx context.Context, key nanoagent.Key) error {
	unlock, err := s.locks.Lock(ctx, key)
	if err != nil {
		return err
	}
	defer unlock()
	return s.remove(session(key))
}
