package storetest

import (
	"context"
	"iter"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/store/memstore"
)

// A spy notes a failure instead of reporting it.
type spy struct {
	testing.TB
	failed atomic.Bool
}

func (s *spy) Errorf(string, ...any) { s.failed.Store(true) }
func (s *spy) Fatalf(string, ...any) { s.failed.Store(true); runtime.Goexit() }

// fails runs the named check on a fake clock, so that a store that hangs costs no time.
func fails[T any](t *testing.T, checks []check[T], name string, with func(test) T) bool {
	s := &spy{}
	synctest.Test(t, func(t *testing.T) {
		s.TB = t
		c := checks[slices.IndexFunc(checks, func(c check[T]) bool { return c.name == name })]
		var wg sync.WaitGroup
		wg.Go(func() { c.run(with(start(s))) })
		wg.Wait()
	})
	return s.failed.Load()
}

type brokenSessions struct {
	memstore.Sessions
	fault string
}

func (b *brokenSessions) key(key nanoagent.Key) nanoagent.Key {
	if b.fault == "folds case" {
		key.ID = strings.ToLower(key.ID)
	}
	return key
}

func (b *brokenSessions) Hold(ctx context.Context, key nanoagent.Key) (nanoagent.Lease, error) {
	switch b.fault {
	case "has one lock for each owner":
		if key.ID != someKey().ID {
			key = someKey()
		}
	case "ignores the caller's context":
		ctx = context.WithoutCancel(ctx)
	}
	l, err := b.Sessions.Hold(ctx, b.key(key))
	if err != nil {
		return nil, err
	}
	if b.fault == "does not lock" {
		_ = l.Release()
	}
	return brokenLease{l, b, key}, nil
}

func (b *brokenSessions) Tail(ctx context.Context, key nanoagent.Key) (tail []nanoagent.Record, err error) {
	if b.fault == "always leaves files out" {
		return b.WithoutFiles().Tail(ctx, key)
	}
	if b.fault != "ignores checkpoints" {
		return b.Sessions.Tail(ctx, b.key(key))
	}
	for rec, err := range b.Records(ctx, key, 0) {
		if err != nil {
			return nil, err
		}
		tail = append(tail, rec)
	}
	return tail, nil
}

func (b *brokenSessions) Records(ctx context.Context, key nanoagent.Key, after int64) iter.Seq2[nanoagent.Record, error] {
	if b.fault == "is off by one" {
		after--
	}
	return b.Sessions.Records(ctx, b.key(key), after)
}

func (b *brokenSessions) WithoutFiles() nanoagent.SessionStore {
	if b.fault == "skips in another store" {
		return new(memstore.Sessions).WithoutFiles()
	}
	return b.Sessions.WithoutFiles()
}

func (b *brokenSessions) Delete(ctx context.Context, key nanoagent.Key) error {
	if b.fault == "does not delete" {
		return nil
	}
	return b.Sessions.Delete(ctx, key)
}

type brokenLease struct {
	nanoagent.Lease
	store *brokenSessions
	key   nanoagent.Key
}

func (l brokenLease) Append(ctx context.Context, records ...nanoagent.Record) error {
	switch l.store.fault {
	case "does not lock":
		inner, err := l.store.Sessions.Hold(ctx, l.key)
		if err != nil {
			return err
		}
		defer func() { _ = inner.Release() }()
		return inner.Append(ctx, records...)
	case "hides conflicts":
		_ = l.Lease.Append(ctx, records...)
		return nil
	case "drops NUL":
		records = slices.Clone(records)
		records[0].Decisions = []nanoagent.Decision{{ID: "p", Approve: true, Note: strings.ReplaceAll(awkwardText, "\x00", "")}}
	}
	return l.Lease.Append(ctx, records...)
}

func TestCatchesBrokenSessions(t *testing.T) {
	for fault, name := range map[string]string{
		"folds case":                   "keys share nothing",
		"has one lock for each owner":  "a held session makes others wait",
		"does not lock":                "a held session makes others wait",
		"ignores the caller's context": "a lease outlives its context",
		"ignores checkpoints":          "Tail starts at the last checkpoint",
		"is off by one":                "Records starts after a number",
		"does not delete":              "Delete removes one session",
		"hides conflicts":              "Append refuses wrong numbers",
		"drops NUL":                    "records survive whole",
		"always leaves files out":      "files survive whole",
		"skips in another store":       "WithoutFiles leaves out only the bytes of files",
	} {
		for _, fault := range []string{"", fault} {
			failed := fails(t, sessionChecks, name, func(t test) sessionTest { return sessionTest{t, &brokenSessions{fault: fault}} })
			if failed != (fault != "") {
				t.Errorf("on a store with the fault %q, %q failed: %v", fault, name, failed)
			}
		}
	}
}

type brokenMemory struct {
	memstore.Memory
	fault string
}

func (b *brokenMemory) EditFacts(ctx context.Context, owner string, edit func(string) string) error {
	page, _ := b.Facts(ctx, owner)
	switch b.fault {
	case "loses edits":
		page = edit(page)
	case "trims the page":
		page = strings.TrimSpace(edit(page))
	default:
		return b.Memory.EditFacts(ctx, owner, edit)
	}
	return b.Memory.EditFacts(ctx, owner, func(string) string { return page })
}

func (b *brokenMemory) SearchHistory(ctx context.Context, owner, query string, limit int) ([]nanoagent.HistoryEntry, error) {
	if b.fault == "obeys wildcards" {
		query = strings.ReplaceAll(query, "%", " ")
	}
	found, err := b.Memory.SearchHistory(ctx, owner, query, limit)
	if b.fault == "puts the oldest first" {
		slices.Reverse(found)
	}
	return found, err
}

func (b *brokenMemory) Erase(ctx context.Context, owner string) error {
	if b.fault == "erases others" {
		_ = b.Memory.Erase(ctx, "a")
	}
	return b.Memory.Erase(ctx, owner)
}

func TestCatchesBrokenMemory(t *testing.T) {
	for fault, name := range map[string]string{
		"loses edits":           "no edit or entry is lost",
		"trims the page":        "facts survive whole",
		"obeys wildcards":       "search finds every word",
		"puts the oldest first": "entries survive whole",
		"erases others":         "owners share nothing",
	} {
		for _, fault := range []string{"", fault} {
			failed := fails(t, memoryChecks, name, func(t test) memoryTest { return memoryTest{t, &brokenMemory{fault: fault}} })
			if failed != (fault != "") {
				t.Errorf("on a memory with the fault %q, %q failed: %v", fault, name, failed)
			}
		}
	}
}
