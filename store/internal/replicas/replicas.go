// Package replicas lets storetest see two stores on the same data as one, so
// that its checks reach the locks between processes and not only those within one.
package replicas

import (
	"context"
	"sync/atomic"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/store"
)

// Sessions sends every other Hold and Delete to b.
func Sessions(a, b nanoagent.SessionStore) nanoagent.SessionStore {
	return &sessions{a, pair[nanoagent.SessionStore]{stores: [2]nanoagent.SessionStore{a, b}}}
}

// Memory sends every other write to b.
func Memory(a, b nanoagent.Memory) nanoagent.Memory {
	return &memory{a, pair[nanoagent.Memory]{stores: [2]nanoagent.Memory{a, b}}}
}

type pair[T any] struct {
	stores [2]T
	calls  atomic.Int64
}

func (p *pair[T]) next() T { return p.stores[p.calls.Add(1)%2] }

type sessions struct {
	nanoagent.SessionStore
	pair[nanoagent.SessionStore]
}

func (s *sessions) Hold(ctx context.Context, key nanoagent.Key) (nanoagent.Lease, error) {
	return s.next().Hold(ctx, key)
}

func (s *sessions) Delete(ctx context.Context, key nanoagent.Key) error {
	return s.next().Delete(ctx, key)
}

func (s *sessions) WithoutFiles() nanoagent.SessionStore {
	return Sessions(store.WithoutFiles(s.stores[0]), store.WithoutFiles(s.stores[1]))
}

type memory struct {
	nanoagent.Memory
	pair[nanoagent.Memory]
}

func (m *memory) EditFacts(ctx context.Context, owner string, edit func(string) string) error {
	return m.next().EditFacts(ctx, owner, edit)
}

func (m *memory) AddHistory(ctx context.Context, owner string, entry nanoagent.HistoryEntry) error {
	return m.next().AddHistory(ctx, owner, entry)
}
