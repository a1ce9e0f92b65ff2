package cron_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nanoagent/nanoagent/assistant/bus"
	"github.com/nanoagent/nanoagent/assistant/cron"
	"github.com/nanoagent/nanoagent/assistant/cron/internal/crontest"
)

// edit replaces what a pattern matches, as a person would in an editor.
func edit(t *testing.T, path, pattern, with string) {
	t.Helper()
	data, err := os.ReadFile(path)
	check(t, err, nil)
	re := regexp.MustCompile(pattern)
	if !re.Match(data) {
		t.Fatalf("no %s in %s", pattern, data)
	}
	check(t, os.WriteFile(path, re.ReplaceAllLiteral(data, []byte(with)), 0o600), nil)
	check(t, os.Chtimes(path, time.Now(), time.Now()), nil) // by the test's clock
}

func copyOfSample(t *testing.T, name string) string {
	dir := t.TempDir()
	check(t, os.CopyFS(dir, os.DirFS("testdata/v1")), nil)
	return filepath.Join(dir, name)
}

func TestHandEditsCount(t *testing.T) {
	midnight := time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC) // when a test's clock starts
	once, daily := cron.Schedule{At: midnight.Add(time.Minute)}, cron.Schedule{Expr: "1 0 * * *", TZ: "UTC"}
	for name, c := range map[string]struct {
		schedule      cron.Schedule
		pattern, with string
		want          []int
	}{
		"later":        {once, `"at": ".*"`, `"at": "2000-01-01 01:02:00+01:00"`, []int{120}},
		"earlier":      {once, `"at": ".*"`, `"at": "2000-01-01T00:00:30Z"`, []int{30}},
		"another kind": {once, `"at": ".*"`, `"expr": "*/2 * * * *"`, []int{120}},
		"expr":         {daily, `1 0 \*`, `2 0 *`, []int{120}},
		"more often":   {cron.Schedule{Expr: "2 0 * * *", TZ: "UTC"}, `2 0 \*`, `* * *`, []int{60, 120}},
		"zone":         {daily, `UTC`, `Asia/Tokyo`, nil},
		"interval":     {cron.Schedule{Every: time.Minute}, `60000000000`, `100000000000`, []int{110}},
		"only next":    {daily, `"next": ".*"`, `"next": "2000-01-01T00:00:30Z"`, []int{30, 60}},
		"only message": {daily, `"message": ".*"`, `"message": "Feed"`, []int{60}},
		"a new job": {cron.Schedule{Every: time.Hour}, `"jobs": \[`,
			`"jobs": [{"id": "b", "chat": {"channel": "cli", "chat": "direct"}, "message": "m", "schedule": {"expr": "*/2 * * * *"}},`, []int{120}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				path, r := jobsPath(t), &recorder{began: time.Now()}
				store := cron.NewFileStore(path)
				crontest.Add(t, store, "a", c.schedule)
				time.AfterFunc(10*time.Second+time.Millisecond, func() { edit(t, path, c.pattern, c.with) })
				r.runFor(t, store, 150*time.Second)
				check(t, r.times, c.want)
			})
		})
	}
}

func TestARunMissedSinceAnEditIsMadeUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path, r := jobsPath(t), &recorder{began: time.Now()}
		crontest.Add(t, cron.NewFileStore(path), "a", cron.Schedule{Expr: "0 9 * * *", TZ: "UTC"})
		edit(t, path, `0 9 `, `1 0 `)
		time.Sleep(time.Hour)
		r.runFor(t, cron.NewFileStore(path), 5*time.Second)
		check(t, r.times, []int{3600})
	})
}

func TestAnEditDuringARunIsKept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path, r := jobsPath(t), &recorder{began: time.Now(), takes: 20 * time.Second}
		store := cron.NewFileStore(path)
		crontest.Add(t, store, "a", cron.Schedule{At: time.Now()})
		time.AfterFunc(5500*time.Millisecond, func() { edit(t, path, `"at": ".*"`, `"at": "2000-01-01T00:01:00Z"`) })
		r.runFor(t, store, 100*time.Second)
		check(t, r.times, []int{0, 60})
	})
}

func TestATimeThatTheHostChoseIsKept(t *testing.T) {
	store, next := cron.NewFileStore(jobsPath(t)), time.Date(2099, 1, 1, 1, 1, 1, 0, time.UTC)
	_, err := cron.Add(context.Background(), store, cron.Job{
		Message: "m", Chat: bus.Chat{Address: bus.Address{Channel: "im", Chat: "1"}}, Schedule: cron.Schedule{Expr: "@daily"}, Next: next,
	})
	check(t, err, nil)
	check(t, crontest.List(t, store)[0].Next, next)
}

func TestHandEditsCountInAFileWithoutHashes(t *testing.T) {
	path := copyOfSample(t, "jobs.json")
	edit(t, path, `"at": "[^"]*"`, `"at": "2099-01-01T00:00:00Z"`)
	edit(t, path, `0 8 `, `30 9 `)
	jobs := crontest.List(t, cron.NewFileStore(path))
	check(t, jobs[0].Next.UTC().Format("15:04"), "01:30")
	check(t, jobs[2].Next.Year(), 2099)
}

func TestOpensVersion1WithHashes(t *testing.T) {
	// The time is not one that the schedule gives, so it survives only if the hash is recognised.
	jobs := crontest.List(t, cron.NewFileStore("testdata/v1/jobs-with-hashes.json"))
	check(t, jobs[0].Next, time.Date(2026, 3, 4, 5, 6, 7, 0, time.UTC))
}

func TestADamagedFileNamesTheLine(t *testing.T) {
	for _, c := range []struct{ pattern, with, want string }{
		{`"Check the soil",`, `"Check the soil"`, "line 18: not valid JSON"},
		{`"disabled"`, `"paused"`, `line 19: unknown key "paused"`},
		{`true`, `"yes"`, `line 19: "disabled" has the wrong type`},
		{`"disabled": true`, `"disabled": true, "disabled": false`, "line 19"},
		{`"at": "[^"]*"`, `"at": "2030-01-01 10:00"`, `line 28: "at" must be a time with its offset`},
		{`0 8 `, `0 25 `, "line 9: cron expression"},
		{`Asia/Shanghai`, `China`, "line 9: unknown time zone"},
		{`3600000000000},[^}]*`, `3600}`, "line 18: the interval"},
		{`"once"`, `"soil"`, "line 25: the job id"},
		{`"id": "once",`, ``, "line 24: the job id"},
	} {
		path := copyOfSample(t, "jobs.json")
		edit(t, path, c.pattern, c.with)
		if _, err := cron.NewFileStore(path).List(t.Context()); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("with %s: got %v, want %s", c.with, err, c.want)
		}
	}
}
