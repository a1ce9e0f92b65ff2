package cron

import (
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/google/go-cmp/cmp"
)

const minute = "2006-01-02T15:04Z07:00"

func TestNext(t *testing.T) {
	for name, c := range map[string]struct {
		expr, tz string
		times    []string // a start, then the runs that follow
	}{
		"zone":              {"0 8 * * 1,4", "Asia/Shanghai", []string{"2026-03-05T00:00Z", "2026-03-09T08:00+08:00", "2026-03-12T08:00+08:00"}},
		"gap":               {"30 2 * * *", "America/New_York", []string{"2026-03-07T02:30-05:00", "2026-03-08T03:00-04:00", "2026-03-09T02:30-04:00"}},
		"several in a gap":  {"0,30 2,3 * * *", "Europe/Berlin", []string{"2026-03-29T00:00+01:00", "2026-03-29T03:00+02:00", "2026-03-29T03:30+02:00"}},
		"overlap":           {"30 1 * * *", "America/New_York", []string{"2026-10-31T12:00-04:00", "2026-11-01T01:30-04:00", "2026-11-02T01:30-05:00"}},
		"from an overlap":   {"30 1,2 * * *", "America/New_York", []string{"2026-11-01T01:10-05:00", "2026-11-01T02:30-05:00"}},
		"hourly, overlap":   {"30 * * * *", "America/New_York", []string{"2026-11-01T01:00-04:00", "2026-11-01T01:30-04:00", "2026-11-01T01:30-05:00", "2026-11-01T02:30-05:00"}},
		"hourly, gap":       {"30 * * * *", "America/New_York", []string{"2026-03-08T01:30-05:00", "2026-03-08T03:30-04:00"}},
		"no midnight":       {"@daily", "America/Santiago", []string{"2026-09-05T00:00-04:00", "2026-09-06T01:00-03:00", "2026-09-07T00:00-03:00"}},
		"half-hour change":  {"15 2 * * *", "Australia/Lord_Howe", []string{"2026-10-03T02:15+10:30", "2026-10-04T02:30+11:00"}},
		"leap day":          {"0 9 29 2 *", "Europe/Berlin", []string{"2036-03-01T00:00Z", "2040-02-29T09:00+01:00", "2044-02-29T09:00+01:00"}},
		"sunday as 7":       {"0 9 * * 6-7", "UTC", []string{"2026-01-01T00:00Z", "2026-01-03T09:00Z", "2026-01-04T09:00Z", "2026-01-10T09:00Z"}},
		"either day counts": {"0 0 6 * mon,7", "UTC", []string{"2026-01-01T00:00Z", "2026-01-04T00:00Z", "2026-01-05T00:00Z", "2026-01-06T00:00Z"}},
	} {
		at, err := time.Parse(minute, c.times[0])
		var got []string
		for err == nil && len(got) < len(c.times)-1 {
			at, err = Schedule{Expr: c.expr, TZ: c.tz}.Next(at)
			got = append(got, at.Format(minute))
		}
		if diff := cmp.Diff(c.times[1:], got); diff != "" || err != nil {
			t.Errorf("%s: %v (-want +got):\n%s", name, err, diff)
		}
	}
}

func TestDailyJobRunsOnceEveryDay(t *testing.T) {
	for _, tz := range []string{"America/New_York", "Europe/London", "Europe/Dublin", "America/Havana", "Australia/Lord_Howe", "Africa/Casablanca", "Pacific/Chatham"} {
		loc, _ := location(tz)
		for _, expr := range []string{"0 0 * * *", "30 0 * * *", "45 1 * * *", "0 2 * * *", "15 2 * * *", "0 3 * * *"} {
			at := time.Date(2039, 12, 31, 12, 0, 0, 0, loc)
			for day := 1; day <= 800; day++ {
				at, _ = Schedule{Expr: expr, TZ: tz}.Next(at)
				if want := time.Date(2040, 1, day, 0, 0, 0, 0, time.UTC).Format(time.DateOnly); at.Format(time.DateOnly) != want {
					t.Fatalf("%s in %s: the run of %s is at %v", expr, tz, want, at)
				}
			}
		}
	}
}

func TestParseTime(t *testing.T) {
	berlin, _ := location("Europe/Berlin")
	for in, want := range map[string]string{
		"2026-07-01 09:00":          "2026-07-01T09:00+02:00",
		"2026-07-01T09:00:00.5Z":    "2026-07-01T09:00Z",
		"2026-07-01T09:00:00+08:00": "2026-07-01T09:00+08:00",
		"2026-03-29T02:30:00":       "2026-03-29T03:00+02:00",
		"2026-10-25T02:30:00":       "2026-10-25T02:30+02:00",
	} {
		if got, err := parseTime(in, berlin); err != nil || got.Format(minute) != want {
			t.Errorf("%s: got %v, %v; want %s", in, got, err, want)
		}
	}
}

func FuzzSchedule(f *testing.F) {
	for _, s := range []string{"*/5 1-3 * jan 5-7/2", "TZ=x", "@every 1s", ", * * * *", "0 0 30 2 *", "* * * * 7,", "2026-03-29 02:30"} {
		f.Add(s, uint32(1_800_000_000))
	}
	f.Fuzz(func(t *testing.T, s string, unix uint32) {
		after := time.Unix(int64(unix), 1)
		if next, _ := (Schedule{Expr: s, TZ: "America/Havana"}).Next(after); !next.IsZero() && !next.After(after) {
			t.Errorf("%v is not after %v", next, after)
		}
		_, _ = parseTime(s, time.UTC)
	})
}
