package memstore

import (
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/keylock"
	"github.com/nanoagent/nanoagent/internal/text"
)

// Memory is a [nanoagent.Memory].
type Memory struct {
	editors keylock.Locks[string]

	mu      sync.Mutex
	facts   map[string]string
	history map[string][]nanoagent.HistoryEntry
}

func (m *Memory) lock() {
	m.mu.Lock()
	if m.facts == nil {
		m.facts, m.history = map[string]string{}, map[string][]nanoagent.HistoryEntry{}
	}
}

// Facts implements [nanoagent.Memory].
func (m *Memory) Facts(_ context.Context, owner string) (string, error) {
	m.lock()
	defer m.mu.Unlock()
	return m.facts[owner], nil
}

// EditFacts implements [nanoagent.Memory].
func (m *Memory) EditFacts(ctx context.Context, owner string, edit func(string) string) error {
	unlock, err := m.editors.Lock(ctx, owner)
	if err != nil {
		return err
	}
	defer unlock()
	page, _ := m.Facts(ctx, owner)
	page = text.Valid(edit(page))
	m.lock()
	defer m.mu.Unlock()
	m.facts[owner] = page
	return nil
}

// AddHistory implements [nanoagent.Memory].
func (m *Memory) AddHistory(_ context.Context, owner string, entry nanoagent.HistoryEntry) error {
	m.lock()
	defer m.mu.Unlock()
	entry.Text = text.Valid(strings.TrimSpace(entry.Text))
	m.history[owner] = append(m.history[owner], entry)
	return nil
}

// SearchHistory implements [nanoagent.Memory].
func (m *Memory) SearchHistory(_ context.Context, owner, query string, limit int) ([]nanoagent.HistoryEntry, error) {
	m.lock()
	defer m.mu.Unlock()
	var found []nanoagent.HistoryEntry
	for _, e := range slices.Backward(m.history[owner]) {
		if len(found) >= limit {
			break
		}
		if text.Matches(e.Text, query) {
			found = append(found, e)
		}
	}
	return found, nil
}

// Erase implements [nanoagent.Memory].
func (m *Memory) Erase(ctx context.Context, owner string) error {
	unlock, err := m.editors.Lock(ctx, owner)
	if err != nil {
		return err
	}
	defer unlock()
	m.lock()
	defer m.mu.Unlock()
	delete(m.facts, owner)
	delete(m.history, owner)
	return nil
}
