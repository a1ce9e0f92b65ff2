package ownstore

import (
	"context"
	"encoding/json"
	"iter"
	"slices"
	"strings"

	"github.com/nanoagent/nanoagent"
	bolt "go.etcd.io/bbolt"
)

// Tail implements [nanoagent.SessionStore].
func (s *Store) Tail(_ context.Context, key nanoagent.Key) (tail []nanoagent.Record, err error) {
	err = backward(s.db, func(r nanoagent.Record) bool {
		tail = append(tail, r)
		return r.Checkpoint == nil
	}, "sessions", key.Owner, key.ID)
	slices.Reverse(tail)
	return tail, err
}

// Records implements [nanoagent.SessionStore]. It yields outside any
// transaction, since the caller may write to the store meanwhile.
func (s *Store) Records(_ context.Context, key nanoagent.Key, after int64) iter.Seq2[nanoagent.Record, error] {
	return func(yield func(nanoagent.Record, error) bool) {
		for n := uint64(max(after, 0)) + 1; ; n++ {
			var r nanoagent.Record
			found := false
			err := s.db.View(func(tx *bolt.Tx) error {
				log := find(tx, "sessions", key.Owner, key.ID)
				if found = log != nil && n <= log.Sequence(); !found {
					return nil
				}
				return json.Unmarshal(log.Get(number(n)), &r)
			})
			if !found && err == nil || !yield(r, err) || err != nil {
				return
			}
		}
	}
}

// List implements [nanoagent.SessionStore].
func (s *Store) List(_ context.Context, owner string) (list []nanoagent.SessionInfo, err error) {
	err = s.children(func(id string, log *bolt.Bucket) error {
		list = append(list, nanoagent.SessionInfo{Key: nanoagent.Key{Owner: owner, ID: id}})
		return json.Unmarshal(log.Get([]byte("updated")), &list[len(list)-1].Updated)
	}, "sessions", owner)
	slices.SortFunc(list, func(a, b nanoagent.SessionInfo) int { return strings.Compare(a.Key.ID, b.Key.ID) })
	return list, err
}

// Owners implements [nanoagent.SessionStore].
func (s *Store) Owners(context.Context) (owners []string, err error) {
	err = s.children(func(owner string, _ *bolt.Bucket) error {
		owners = append(owners, owner)
		return nil
	}, "sessions")
	slices.Sort(owners)
	return owners, err
}

func (s *Store) children(visit func(name string, b *bolt.Bucket) error, path ...string) error {
	return s.db.View(func(tx *bolt.Tx) error {
		parent := find(tx, path...)
		if parent == nil {
			return nil
		}
		return parent.ForEachBucket(func(k []byte) error {
			b := parent.Bucket(k)
			return visit(string(b.Get([]byte("name"))), b)
		})
	})
}

// Delete implements [nanoagent.SessionStore]. An owner goes with their last session.
func (s *Store) Delete(ctx context.Context, key nanoagent.Key) error {
	held, err := s.Hold(ctx, key)
	if err != nil {
		return err
	}
	defer held.Release() //nolint:errcheck // it cannot fail
	return s.db.Update(func(tx *bolt.Tx) error {
		owner := find(tx, "sessions", key.Owner)
		if err := remove(owner, key.ID); err != nil || owner == nil {
			return err
		}
		keys := owner.Cursor()
		keys.First()
		if second, _ := keys.Next(); second != nil { // more than "name" is left
			return nil
		}
		return remove(find(tx, "sessions"), key.Owner)
	})
}
