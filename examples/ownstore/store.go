// Package ownstore shows how to write a [nanoagent.SessionStore] and a
// [nanoagent.Memory], here on bbolt. Its test checks both with storetest.
//
// Only one process can open a bbolt file, so [store.Locks] is enough to hold a
// session. A shared database needs leases that expire, as in package pgstore.
package ownstore

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/nanoagent/nanoagent/store"
)

// A Store has a bucket for each session and for each owner's memory.
type Store struct {
	db    *bolt.DB
	locks store.Locks
}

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

// bucket makes a name. Any string can be an owner or an id, and bbolt limits their length.
func bucket(kind string, parts ...string) []byte {
	name := []byte(kind)
	for _, part := range parts {
		sum := sha256.Sum256([]byte(part))
		name = append(name, sum[:]...)
	}
	return name
}

// number makes a key that sorts as n does.
func number(n uint64) []byte { return binary.BigEndian.AppendUint64(nil, n) }

// view reads a bucket, if it exists.
func (s *Store) view(name []byte, read func(*bolt.Bucket) error) error {
	return s.db.View(func(tx *bolt.Tx) error {
		if b := tx.Bucket(name); b != nil {
			return read(b)
		}
		return nil
	})
}

// update changes a bucket durably, or after an error not at all. Updates take turns.
func (s *Store) update(name []byte, change func(*bolt.Bucket) error) error {
	return s.db.Update(func(tx *bolt.Tx) error {
		b, err := tx.CreateBucketIfNotExists(name)
		if err != nil {
			return err
		}
		return change(b)
	})
}

func (s *Store) remove(name []byte) error {
	err := s.db.Update(func(tx *bolt.Tx) error { return tx.DeleteBucket(name) })
	if errors.Is(err, bolterrors.ErrBucketNotFound) {
		return nil
	}
	return err
}

// push stores data under the bucket's next number, the first being 1.
func push(b *bolt.Bucket, data []byte) error {
	n, err := b.NextSequence()
	if err != nil {
		return err
	}
	return b.Put(number(n), data)
}
