package storetest

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nanoagent/nanoagent"
)

func (t test) expectError(what string, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("%s: got error %v, want %q", what, err, want)
	}
}

func (t test) expectDone(what string, ctx context.Context) {
	t.Helper()
	select {
	case <-ctx.Done():
	case <-t.ctx.Done():
	}
	if t.ctx.Err() != nil {
		t.Fatalf("the lease's context did not end %s", what)
	}
}

func (t sessionTest) numbers() {
	lease := t.hold(someKey())
	refuse := func(seqs ...int64) {
		t.Helper()
		var records []nanoagent.Record
		for _, seq := range seqs {
			records = append(records, message(seq, "wrong"))
		}
		t.expectError(fmt.Sprint("Append of records ", seqs), lease.Append(t.ctx, records...), nanoagent.ErrConflict)
	}
	refuse(0)
	refuse(2)
	t.must("Append", lease.Append(t.ctx, message(1, "a")))
	t.expectError("Append of the same record again", lease.Append(t.ctx, message(1, "a")), nanoagent.ErrConflict)
	refuse(1, 2)
	refuse(3)
	refuse(2, 4)
	refuse(2, 2)
	t.must("Append after refusals", lease.Append(t.ctx, message(2, "b")))
	t.expect(someKey(), message(1, "a"), message(2, "b"))
}

func (t sessionTest) released() {
	old := t.hold(someKey())
	t.must("the lease's context", old.Context().Err())
	t.must("Release", old.Release())
	t.expectDone("on Release", old.Context())
	t.expectError("Append after Release", old.Append(t.ctx, message(1, "late")), nanoagent.ErrConflict)

	next := t.hold(someKey())
	t.must("a second Release", old.Release())
	t.expectHeld(someKey())
	t.must("Append by the next holder", next.Append(t.ctx, message(1, "next")))
	t.expect(someKey(), message(1, "next"))
}

func (t sessionTest) cancelled() {
	type valueKey struct{}
	ctx, cancel := context.WithCancel(context.WithValue(t.ctx, valueKey{}, true))
	defer cancel()
	lease, err := t.store.Hold(ctx, someKey())
	t.must("Hold", err)
	t.Cleanup(func() { _ = lease.Release() })
	if lease.Context().Value(valueKey{}) == nil {
		t.Errorf("the lease's context lacks the values of the one given to Hold")
	}
	cancel()
	t.expectDone("with the one given to Hold", lease.Context())
	t.expectHeld(someKey())
	t.must("Append after a cancel", lease.Append(t.ctx, message(1, "last words")))
	t.must("Release after a cancel", lease.Release())
	t.add(someKey(), message(2, "next"))
	t.expect(someKey(), message(1, "last words"), message(2, "next"))
}

func (t sessionTest) expectHeld(key nanoagent.Key) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.ctx, moment)
	defer cancel()
	lease, err := t.store.Hold(ctx, key)
	if err == nil {
		_ = lease.Release()
	}
	t.expectError("Hold of a held session", err, context.DeadlineExceeded)
}

func (t sessionTest) waits() {
	key := someKey()
	lease := t.hold(key)
	t.must("Append", lease.Append(t.ctx, message(1, "a")))
	t.expectHeld(key)
	ctx, cancel := context.WithTimeout(t.ctx, moment)
	defer cancel()
	t.expectError("Delete of a held session", t.store.Delete(ctx, key), context.DeadlineExceeded)
	t.expect(key, message(1, "a"))

	for i := range 40 { // more than a pool has connections, or a table stripes
		t.hold(nanoagent.Key{Owner: key.Owner, ID: fmt.Sprint(i)})
	}
	t.hold(nanoagent.Key{Owner: "other", ID: key.ID})

	var wg sync.WaitGroup
	wg.Go(func() {
		time.Sleep(moment)
		_ = lease.Release()
	})
	defer wg.Wait()
	t.add(key, message(2, "b"))
}

// turn appends a record to a log with no checkpoint, and returns its number.
func (t sessionTest) turn(key nanoagent.Key, holders *atomic.Int32) (seq int64, err error) {
	lease, err := t.store.Hold(t.ctx, key)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, lease.Release()) }()
	defer holders.Add(-1)
	if holders.Add(1) > 1 {
		return 0, errors.New("two hold the session at once")
	}
	tail, err := t.store.Tail(t.ctx, key)
	if err != nil {
		return 0, err
	}
	seq = int64(len(tail)) + 1
	return seq, lease.Append(t.ctx, message(seq, fmt.Sprint(seq)))
}

// together runs each job on so many goroutines, so many times on each.
func (t test) together(goroutines, times int, jobs ...func() error) {
	var wg sync.WaitGroup
	for i := range goroutines * len(jobs) {
		wg.Go(func() {
			for range times {
				if err := jobs[i%len(jobs)](); err != nil {
					t.Errorf("beside other calls: %v", err)
					return
				}
			}
		})
	}
	wg.Wait()
}

func (t sessionTest) turns() {
	const goroutines, times = 5, 8
	var holders atomic.Int32
	var acknowledged atomic.Int64
	t.together(goroutines, times, func() error {
		seq, err := t.turn(someKey(), &holders)
		if err == nil {
			acknowledged.Store(seq)
		}
		return err
	}, func() error {
		atLeast, seen := acknowledged.Load(), int64(0)
		for rec, err := range t.store.Records(t.ctx, someKey(), 0) {
			if seen++; err != nil || rec.Seq != seen {
				return errors.Join(fmt.Errorf("a reader did not get record %d", seen), err)
			}
		}
		if seen < atLeast {
			return fmt.Errorf("a reader got %d records after %d were acknowledged", seen, atLeast)
		}
		time.Sleep(time.Millisecond)
		return nil
	})
	var want []nanoagent.Record
	for i := range int64(goroutines * times) {
		want = append(want, message(i+1, fmt.Sprint(i+1)))
	}
	t.expect(someKey(), want...)
}

func (t sessionTest) deleteRace() {
	var jobs []func() error
	for _, id := range []string{"a", "b"} {
		key, holders := nanoagent.Key{Owner: "owner", ID: id}, new(atomic.Int32)
		jobs = append(jobs,
			func() error { _, err := t.turn(key, holders); return err },
			func() error { return t.store.Delete(t.ctx, key) },
			func() error { _, err := t.store.List(t.ctx, key.Owner); return err })
	}
	t.together(2, 10, jobs...)
	t.must("Agent.Erase", (&nanoagent.Agent{Store: t.store}).Erase(t.ctx, "owner"))
	t.expectOwners()
}
