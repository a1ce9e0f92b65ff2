// Package crontest checks the contract of a [cron.Store].
package crontest

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/nanoagent/nanoagent/assistant/bus"
	"github.com/nanoagent/nanoagent/assistant/cron"
)

// Run checks a store. fresh makes an empty one, and returns how each process would open it.
func Run(t *testing.T, fresh func(*testing.T) (open func() cron.Store)) {
	for name, test := range map[string]func(*testing.T, func() cron.Store){
		"jobs": jobs, "concurrent updates": updates, "runners": runners, "each job fires once": firesOnce,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, fresh(t))
		})
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Add adds a job for a chat on the channel "im".
func Add(t *testing.T, store cron.Store, id string, s cron.Schedule) cron.Job {
	t.Helper()
	job, err := cron.Add(t.Context(), store, cron.Job{ID: id, Message: "浇水 \x00", Schedule: s, Chat: bus.Chat{Address: bus.Address{Channel: "im", Chat: "1"}}})
	must(t, err)
	return job
}

// List returns the store's jobs.
func List(t *testing.T, store cron.Store) []cron.Job {
	t.Helper()
	all, err := store.List(t.Context())
	must(t, err)
	return all
}

func jobs(t *testing.T, open func() cron.Store) {
	store, ctx := open(), t.Context()
	want := []cron.Job{Add(t, store, "z\x00'", cron.Schedule{Every: time.Hour}), Add(t, store, "a", cron.Schedule{Every: time.Minute})}
	if diff := cmp.Diff(want, List(t, open())); diff != "" {
		t.Errorf("List (-want +got):\n%s", diff)
	}
	if err := open().Insert(ctx, want[0]); !errors.Is(err, cron.ErrExists) {
		t.Errorf("a second Insert: %v", err)
	}
	due := func(want int) {
		t.Helper()
		if got, err := store.Due(ctx, time.Now().Add(30*time.Minute)); len(got) != want || err != nil {
			t.Errorf("Due: %v, %v; want %d jobs", got, err, want)
		}
	}
	due(1)
	must(t, open().Update(ctx, []string{"a", "missing"}, func(job *cron.Job) bool { job.Disabled = true; return true }))
	due(0)
	must(t, cron.Remove(ctx, store, want[0].ID))
	if err := cron.Remove(ctx, store, want[0].ID); !errors.Is(err, cron.ErrNotFound) || len(List(t, store)) != 1 {
		t.Errorf("a second Remove: %v", err)
	}
}

func updates(t *testing.T, open func() cron.Store) {
	before := Add(t, open(), "a", cron.Schedule{Every: time.Hour})
	var wg sync.WaitGroup
	for range 8 {
		store := open()
		wg.Go(func() {
			if err := store.Update(t.Context(), []string{"a"}, func(job *cron.Job) bool { job.Name += "+"; return true }); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	if got := List(t, open())[0].Name; got != before.Name+"++++++++" {
		t.Errorf("updates were lost: %q", got)
	}
}

func runners(t *testing.T, open func() cron.Store) {
	store, ctx := open(), t.Context()
	job := Add(t, store, "a", cron.Schedule{Every: time.Hour})
	served := func(want bool) {
		t.Helper()
		if got, err := cron.HasScheduler(ctx, open(), job); got != want || err != nil {
			t.Errorf("HasScheduler: %v, %v; want %v", got, err, want)
		}
	}
	must(t, store.Announce(ctx, cron.Runner{ID: "A", Channels: []string{"cli"}}))
	served(false)
	for range 2 {
		must(t, store.Announce(ctx, cron.Runner{ID: "B", Channels: []string{"cli", "im"}}))
	}
	served(true)
	must(t, errors.Join(store.Withdraw(ctx, "A"), store.Withdraw(ctx, "B")))
	served(false)
}

// firesOnce has three schedulers share jobs, some of which a dead one had claimed.
func firesOnce(t *testing.T, open func() cron.Store) {
	const n = 30
	store := open()
	for i := range n {
		Add(t, store, fmt.Sprint(i), cron.Schedule{At: time.Now()})
	}
	must(t, store.Update(t.Context(), []string{"0", "1"}, func(job *cron.Job) bool { job.ClaimedBy = "dead"; return true }))

	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	var mu sync.Mutex
	fired := map[string]bool{}
	fire := func(_ context.Context, job cron.Job, _ string) error {
		time.Sleep(10 * time.Millisecond)
		mu.Lock()
		defer mu.Unlock()
		if fired[job.ID] {
			t.Errorf("job %s fired twice", job.ID)
		}
		if fired[job.ID] = true; len(fired) == n {
			cancel()
		}
		return nil
	}
	var wg sync.WaitGroup
	for range 3 {
		s := cron.Scheduler{Store: open(), Fire: fire, Parallel: 4}
		wg.Go(func() {
			if err := s.Run(ctx); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	if left := List(t, store); len(fired) != n || len(left) != 0 {
		t.Errorf("%d of %d jobs fired, and %d are left", len(fired), n, len(left))
	}
}
