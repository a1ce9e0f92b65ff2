package ownstore

import (
	"context"
	"encoding/json"
	"strings"

	bolt "go.etcd.io/bbolt"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/store"
)

// An owner's bucket holds their history by number, and "facts".
func memory(owner string) []byte { return bucket("memory", owner) }

// Facts implements [nanoagent.Memory].
func (s *Store) Facts(_ context.Context, owner string) (page string, err error) {
	err = s.view(memory(owner), func(b *bolt.Bucket) error {
		page = string(b.Get([]byte("facts")))
		return nil
	})
	return page, err
}

// EditFacts implements [nanoagent.Memory].
func (s *Store) EditFacts(_ context.Context, owner string, edit func(page string) string) error {
	return s.update(memory(owner), func(b *bolt.Bucket) error {
		return b.Put([]byte("facts"), []byte(edit(string(b.Get([]byte("facts"))))))
	})
}

// AddHistory implements [nanoagent.Memory].
func (s *Store) AddHistory(_ context.Context, owner string, entry nanoagent.HistoryEntry) error {
	entry.Text = strings.TrimSpace(entry.Text)
	data, err := json.Marshal(entry)
	if err != nil {
		return err
	}
	return s.update(memory(owner), func(b *bolt.Bucket) error { return push(b, data) })
}

// SearchHistory implements [nanoagent.Memory].
func (s *Store) SearchHistory(_ context.Context, owner, query string, limit int) (found []nanoagent.HistoryEntry, err error) {
	err = s.view(memory(owner), func(b *bolt.Bucket) error {
		for n := b.Sequence(); n > 0 && len(found) < limit; n-- {
			var entry nanoagent.HistoryEntry
			if err := json.Unmarshal(b.Get(number(n)), &entry); err != nil {
				return err
			}
			if store.Matches(entry.Text, query) {
				found = append(found, entry)
			}
		}
		return nil
	})
	return found, err
}

// Erase implements [nanoagent.Memory].
func (s *Store) Erase(_ context.Context, owner string) error { return s.remove(memory(owner)) }
