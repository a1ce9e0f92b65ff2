// Package storetest checks that a [nanoagent.SessionStore] or a [nanoagent.Memory]
// keeps its contract. Call [TestSessions] and [TestMemory] from your store's tests.
//
// The checks run in one process, so they cannot show that a store survives a
// crash, or that a dead holder frees its session.
package storetest

import (
	"context"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/nanoagent/nanoagent"
)

const (
	patience = time.Minute            // for a whole check
	moment   = 100 * time.Millisecond // in which a call that should wait must not succeed
)

// TestSessions checks a session store, in subtests. open returns an empty store for each.
func TestSessions(t *testing.T, open func(t *testing.T) nanoagent.SessionStore) {
	for _, c := range sessionChecks {
		t.Run(c.name, func(t *testing.T) { c.run(sessionTest{start(t), open(t)}) })
	}
}

// TestMemory checks a memory, in subtests. open returns an empty one for each.
func TestMemory(t *testing.T, open func(t *testing.T) nanoagent.Memory) {
	for _, c := range memoryChecks {
		t.Run(c.name, func(t *testing.T) { c.run(memoryTest{start(t), open(t)}) })
	}
}

type check[T any] struct {
	name string
	run  func(T)
}

type test struct {
	testing.TB
	ctx context.Context
}

func start(t testing.TB) test {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return test{t, ctx}
}

func (t test) must(what string, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%s: %v", what, err)
	}
}

func equal[T any](t test, what string, want, got T) {
	t.Helper()
	if reflect.DeepEqual(want, got) { // much the quicker on long logs
		return
	}
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// awkwardNames are strings that stores tend to confuse, refuse or obey.
func awkwardNames() []string {
	long := strings.Repeat("会", 120)
	var huge strings.Builder // and hard to compress
	for i := range 4000 {
		huge.WriteRune(rune(0x4e00 + i*i%20011))
	}
	return []string{
		"", " ", "a", "A", "a ", "a.", "a:b", "a_b", "a/b", `a\b`, "a%3ab", "%", ".", "..", "../a", "/", "con", "CON",
		"a\x00", "a\x00b", "a\n", "\xff", "\xfe", "\uFFFD", "\u00e9", "e\u0301", "'; --", long, long + "a", long + "\xff", huge.String(),
	}
}

const awkwardText = "NUL \x00, <b>&amp; \\u0000 \"quoted\" \u2028 \x1b[0m\r\n柠檬树 🍋"
