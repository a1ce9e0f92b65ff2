package cron_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/assistant/bus"
	"github.com/nanoagent/nanoagent/assistant/cron"
	"github.com/nanoagent/nanoagent/assistant/cron/internal/crontest"
	"github.com/nanoagent/nanoagent/internal/fsutil"
)

func jobsPath(t testing.TB) string { return filepath.Join(t.TempDir(), "cron", "jobs.json") }

func TestFileStore(t *testing.T) {
	crontest.Run(t, func(t *testing.T) func() cron.Store {
		path := jobsPath(t)
		return func() cron.Store { return cron.NewFileStore(path) }
	})
}

func check[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("(-want +got):\n%s", diff)
	}
}

// A recorder notes when runs begin, in seconds from the start of the test.
type recorder struct {
	began time.Time
	takes time.Duration
	fail  error

	mu    sync.Mutex
	times []int
	ids   []string
}

func (r *recorder) fire(ctx context.Context, _ cron.Job, id string) error {
	r.mu.Lock()
	r.times, r.ids = append(r.times, int(time.Since(r.began).Seconds())), append(r.ids, id)
	r.mu.Unlock()
	select {
	case <-time.After(r.takes):
		return r.fail
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (r *recorder) runFor(t *testing.T, store cron.Store, d time.Duration) {
	ctx, cancel := context.WithTimeout(t.Context(), d)
	defer cancel()
	check(t, (&cron.Scheduler{Store: store, Fire: r.fire}).Run(ctx), nil)
}

func withJob(t *testing.T, s cron.Schedule, test func(*testing.T, cron.Store, *recorder)) {
	synctest.Test(t, func(t *testing.T) {
		store := cron.NewFileStore(jobsPath(t))
		crontest.Add(t, store, "a", s)
		test(t, store, &recorder{began: time.Now()})
	})
}

func TestMissedRunsBecomeOne(t *testing.T) {
	withJob(t, cron.Schedule{Every: 10 * time.Second}, func(t *testing.T, store cron.Store, r *recorder) {
		r.runFor(t, store, 25*time.Second)
		time.Sleep(80 * time.Second)
		r.runFor(t, store, 10*time.Second)
		check(t, r.times, []int{10, 20, 105, 110})
	})
}

func TestSlowJobDoesNotOverlapItself(t *testing.T) {
	withJob(t, cron.Schedule{Expr: "* * * * *", TZ: "UTC"}, func(t *testing.T, store cron.Store, r *recorder) {
		r.takes = 150 * time.Second
		r.runFor(t, store, 430*time.Second)
		check(t, r.times, []int{60, 240, 420})
	})
}

func TestInterruptedRunKeepsItsID(t *testing.T) {
	withJob(t, cron.Schedule{At: time.Unix(1, 0)}, func(t *testing.T, store cron.Store, r *recorder) {
		r.takes = time.Minute
		r.runFor(t, store, time.Second)
		r.runFor(t, store, time.Hour)
		check(t, r.ids, []string{"cron:a:1000", "cron:a:1000"})
		check(t, crontest.List(t, store), []cron.Job{})
	})
}

func TestFailedOneOffIsKeptButNotRepeated(t *testing.T) {
	withJob(t, cron.Schedule{At: time.Unix(1, 0)}, func(t *testing.T, store cron.Store, r *recorder) {
		r.fail = errors.New("no luck")
		r.runFor(t, store, time.Minute)
		check(t, r.times, []int{0})
		check(t, crontest.List(t, store)[0].LastError, "no luck")
	})
}

func TestUnreadableFileIsNeverOverwritten(t *testing.T) {
	for _, content := range []string{
		`{"version":1,"jobs":[`, `{"version":2,"jobs":[]}`, `{"jobs":[]}`, `null`, `{"version":1} x`, "\xff\x00",
		`{"version":1,"jobs":[{"id":"a","payload":{"message":"nanobot's"}}]}`, `{"version":1,"jobs":[{"id":"a"},{"id":"a"}]}`,
	} {
		synctest.Test(t, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "jobs.json")
			check(t, os.WriteFile(path, []byte(content), 0o600), nil)
			store := cron.NewFileStore(path)
			new(recorder).runFor(t, store, 3*time.Second)
			for _, err := range []error{store.Insert(t.Context(), cron.Job{ID: "b"}), cron.Remove(t.Context(), store, "a")} {
				if !strings.Contains(fmt.Sprint(err), path+" cannot be read") {
					t.Errorf("%s: got %v", content, err)
				}
			}
			after, _ := os.ReadFile(path)
			check(t, string(after), content)
		})
	}
}

func TestOpensVersion1(t *testing.T) {
	created := time.Date(2026, 3, 2, 1, 0, 0, 0, time.UTC)
	want := []cron.Job{
		{ID: "water", Name: "浇水", Message: "提醒我浇水", Chat: bus.Chat{Address: bus.Address{Channel: "cli", Chat: "direct"}},
			Schedule: cron.Schedule{Expr: "0 8 * * 1,4", TZ: "Asia/Shanghai"}, Created: created, Next: created.Add(71 * time.Hour), ClaimedBy: "RUNNER"},
		{ID: "soil", Message: "Check the soil", Chat: bus.Chat{Owner: "telegram:7", Address: bus.Address{Channel: "telegram", Chat: "7"}},
			Schedule: cron.Schedule{Every: time.Hour}, Disabled: true, Created: created, LastRun: created, LastError: "timed out"},
		{ID: "once", Message: "Buy feed", Chat: bus.Chat{Address: bus.Address{Channel: "cli", Chat: "direct"}},
			Schedule: cron.Schedule{At: created}, Created: created, Next: created},
	}
	check(t, crontest.List(t, cron.NewFileStore("testdata/v1/jobs.json")), want)

	data, err := os.ReadFile("testdata/v1/jobs.json")
	check(t, err, nil)
	path := filepath.Join(t.TempDir(), "jobs.json")
	check(t, os.WriteFile(path, []byte("\ufeff"+strings.ReplaceAll(string(data), "\n", "\r\n")), 0o600), nil)
	check(t, crontest.List(t, cron.NewFileStore(path)), want)
}

func TestTool(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := cron.NewFileStore(jobsPath(t))
		tools := nanoagent.NewRegistry(cron.NewTool(store, "Asia/Shanghai"))
		call := func(owner, args, want string) {
			t.Helper()
			ctx := bus.WithChat(t.Context(), bus.Chat{Owner: owner, Address: bus.Address{Channel: "im", Chat: owner}})
			out, err := tools.Call(ctx, "cron", []byte(args))
			if got := fmt.Sprint(out.Text(), err); !strings.Contains(got, want) {
				t.Fatalf("%s: got %q, want %q", args, got, want)
			}
		}
		for args, want := range map[string]string{
			`"every_seconds":5,"cron_expr":"* * * * *"`: "exactly one",
			`"tz":"UTC"`:                               "exactly one",
			`"cron_expr":"61 * * * *"`:                 "above maximum",
			`"cron_expr":"0 0 30 2 *"`:                 "no date matches",
			`"cron_expr":"* * * * *","tz":"Mars/Base"`: "unknown time zone",
			`"at":"tomorrow"`:                          "not a time",
			`"at":"2000-01-01T07:00"`:                  "has passed: it is now 2000-01-01T08:00:00+08:00",
			`"every_seconds":99999999999999`:           "invalid arguments",
		} {
			call("ann", `{"action":"add","message":"m",`+args+`}`, want)
		}
		call("ann", `{"action":"add","every_seconds":5}`, "needs a message")
		call("ann", `{"action":"list"}`, "There are no jobs.")

		call("ann", `{"action":"add","message":"secret","cron_expr":"0 9 * * *","every_seconds":0,"at":""}`, "Due 2000-01-01T09:00:00+08:00. No scheduler is running")
		remove := `{"action":"remove","job_id":"` + crontest.List(t, store)[0].ID + `"}`
		call("bob", `{"action":"list"}`, "There are no jobs.")
		call("bob", remove, "no such job")
		call("ann", `{"action":"list"}`, "secret")
		call("ann", remove, "Removed")

		for i := range 100 {
			check(t, store.Insert(t.Context(), cron.Job{ID: fmt.Sprint(i), Chat: bus.Chat{Owner: "ann"}}), nil)
		}
		call("ann", `{"action":"add","message":"m","every_seconds":5}`, "the most allowed")
		call("bob", `{"action":"add","message":"m","every_seconds":5}`, "Added")
	})
}

func TestOpensRunnerNoteVersion1(t *testing.T) {
	dir := t.TempDir()
	check(t, os.CopyFS(dir, os.DirFS("testdata/v1")), nil)
	root, err := os.OpenRoot(dir)
	check(t, err, nil)
	defer root.Close()
	note := filepath.Join("runners", "runner")
	unlock, err := fsutil.Lock(t.Context(), root, note+".lock") // as its scheduler would
	check(t, err, nil)
	store := cron.NewFileStore(filepath.Join(dir, "jobs.json"))
	runners, err := store.Runners(t.Context())
	check(t, err, nil)
	check(t, runners, []cron.Runner{{ID: "RUNNER", Channels: []string{"cli", "telegram"}}})

	check(t, root.WriteFile(note+".json", []byte(`{"version":2}`), 0o600), nil)
	if _, err := store.Runners(t.Context()); !strings.Contains(fmt.Sprint(err), "format version 2") {
		t.Errorf("got %v", err)
	}
	check(t, unlock(), nil)
	runners, err = store.Runners(t.Context())
	check(t, err, nil)
	check(t, runners, nil)
}
