// Package ownstore shows how to write a [nanoagent.SessionStore] and a
// [nanoagent.Memory], here on bbolt. Its test checks both with storetest.
//
// Only one process can open a bbolt file, so a lock in memory is enough to hold
// a session, and it dies with its holder. A shared database needs leases that expire.
package ownstore

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"sync"
	"time"

	"github.com/nanoagent/nanoagent"
	bolt "go.etcd.io/bbolt"
)

// A Store keeps sessions and memory in one file, in these buckets:
//
//	sessions/OWNER      "name", and a bucket for each session
//	sessions/OWNER/ID   "name", "updated", and the records, numbered from 1
//	memory/OWNER        "name", "facts", and the history, numbered from 1
type Store struct {
	db   *bolt.DB
	held sync.Map // from a Key to a channel that closes on its release
}

var (
	_ nanoagent.SessionStore = (*Store)(nil)
	_ nanoagent.Memory       = (*Store)(nil)
)

// Open opens or makes the file at path. It fails if another process has it open.
func Open(path string) (*Store, error) {
	db, err := bolt.Open(path, 0o600, &bolt.Options{Timeout: time.Second})
	if err != nil {
		return nil, err
	}
	return &Store{db: db}, nil
}

// Close closes the file.
func (s *Store) Close() error { return s.db.Close() }

// hashed makes a bucket's name. Any string can be an owner or an id, but bbolt
// takes neither empty keys nor very long ones.
func hashed(name string) []byte {
	sum := sha256.Sum256([]byte(name))
	return sum[:]
}

// number makes a key that sorts as n does.
func number(n uint64) []byte { return binary.BigEndian.AppendUint64(nil, n) }

// find returns the bucket at path, or nil.
func find(tx *bolt.Tx, path ...string) *bolt.Bucket {
	b := tx.Bucket(hashed(path[0]))
	for _, name := range path[1:] {
		if b != nil {
			b = b.Bucket(hashed(name))
		}
	}
	return b
}

// create returns the bucket at path. Each that it makes keeps its own name.
func create(tx *bolt.Tx, path ...string) (*bolt.Bucket, error) {
	b, err := tx.CreateBucketIfNotExists(hashed(path[0]))
	for _, name := range path[1:] {
		if err != nil {
			break
		}
		if next := b.Bucket(hashed(name)); next != nil {
			b = next
		} else if b, err = b.CreateBucket(hashed(name)); err == nil {
			err = b.Put([]byte("name"), []byte(name))
		}
	}
	return b, err
}

// remove deletes the bucket of that name in parent, if both exist.
func remove(parent *bolt.Bucket, name string) error {
	if parent == nil || parent.Bucket(hashed(name)) == nil {
		return nil
	}
	return parent.DeleteBucket(hashed(name))
}

// push stores v under the bucket's next number.
func push[T any](b *bolt.Bucket, v T) error {
	data, err := json.Marshal(v)
	if err != nil {
		return err
	}
	n, err := b.NextSequence()
	if err != nil {
		return err
	}
	return b.Put(number(n), data)
}

// backward visits what was pushed to the bucket at path, last first, until visit returns false.
func backward[T any](db *bolt.DB, visit func(T) bool, path ...string) error {
	return db.View(func(tx *bolt.Tx) error {
		b := find(tx, path...)
		if b == nil {
			return nil
		}
		for n := b.Sequence(); n > 0; n-- {
			var v T
			if err := json.Unmarshal(b.Get(number(n)), &v); err != nil || !visit(v) {
				return err
			}
		}
		return nil
	})
}
