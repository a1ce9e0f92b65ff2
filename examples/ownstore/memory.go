package ownstore

import (
	"context"
	"slices"
	"strings"

	"github.com/nanoagent/nanoagent"
	bolt "go.etcd.io/bbolt"
)

// Facts implements [nanoagent.Memory].
func (s *Store) Facts(_ context.Context, owner string) (page string, err error) {
	err = s.db.View(func(tx *bolt.Tx) error {
		if b := find(tx, "memory", owner); b != nil {
			page = string(b.Get([]byte("facts")))
		}
		return nil
	})
	return page, err
}

// EditFacts implements [nanoagent.Memory]. Writes to bbolt take turns, so none is lost.
func (s *Store) EditFacts(_ context.Context, owner string, edit func(page string) string) error {
	return s.db.Update(func(tx *bolt.Tx) error {
		b, err := create(tx, "memory", owner)
		if err != nil {
			return err
		}
		return b.Put([]byte("facts"), []byte(edit(string(b.Get([]byte("facts"))))))
	})
}

// AddHistory implements [nanoagent.Memory].
func (s *Store) AddHistory(_ context.Context, owner string, entry nanoagent.HistoryEntry) error {
	entry.Text = strings.TrimSpace(entry.Text)
	return s.db.Update(func(tx *bolt.Tx) error {
		b, err := create(tx, "memory", owner)
		if err != nil {
			return err
		}
		return push(b, entry)
	})
}

// SearchHistory implements [nanoagent.Memory].
func (s *Store) SearchHistory(_ context.Context, owner, query string, limit int) (found []nanoagent.HistoryEntry, err error) {
	words := strings.Fields(strings.ToLower(query))
	err = backward(s.db, func(e nanoagent.HistoryEntry) bool {
		text := strings.ToLower(e.Text)
		if len(found) < limit && !slices.ContainsFunc(words, func(w string) bool { return !strings.Contains(text, w) }) {
			found = append(found, e)
		}
		return len(found) < limit
	}, "memory", owner)
	return found, err
}

// Erase implements [nanoagent.Memory].
func (s *Store) Erase(_ context.Context, owner string) error {
	return s.db.Update(func(tx *bolt.Tx) error { return remove(find(tx, "memory"), owner) })
}
