package cron

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	robfig "github.com/robfig/cron/v3"

	"github.com/nanoagent/nanoagent/internal/text"
)

// A Schedule says when a job runs. Set exactly one of At, Every and Expr.
type Schedule struct {
	At    time.Time     `json:"at,omitzero"`        // once
	Every time.Duration `json:"every_ns,omitempty"` // of elapsed time; at least a second

	// Expr has five fields (minute, hour, day of month, month, day of week), or is
	// a word such as @daily. When the clocks change, a time that is skipped runs at
	// the change, and one that is repeated runs the first time. An expression for
	// every hour just follows elapsed time.
	Expr string `json:"expr,omitempty"`

	TZ string `json:"tz,omitempty"` // such as "Asia/Shanghai"; empty means the machine's zone
}

// String describes the schedule to a person.
func (s Schedule) String() string {
	switch {
	case s.Expr != "":
		return strings.TrimSpace("cron " + s.Expr + " " + s.TZ)
	case s.Every != 0:
		return "every " + s.Every.String()
	default:
		return "once at " + s.format(s.At)
	}
}

func (s Schedule) format(t time.Time) string {
	if loc, err := location(s.TZ); err == nil {
		t = t.In(loc)
	}
	return t.Format(time.RFC3339)
}

// Next returns the first run later than after, or the zero time if there is none.
func (s Schedule) Next(after time.Time) (time.Time, error) {
	loc, err := location(s.TZ)
	if err != nil {
		return time.Time{}, err
	}
	switch at, every, expr := !s.At.IsZero(), s.Every != 0, s.Expr != ""; {
	case at && every, at && expr, every && expr, !at && !every && !expr:
		return time.Time{}, errors.New("a schedule needs exactly one of a time, an interval and a cron expression")
	case at && s.At.After(after):
		return s.At, nil
	case at:
		return time.Time{}, nil
	case every && s.Every < time.Second:
		return time.Time{}, errors.New("the interval must be at least a second")
	case every:
		return after.Add(s.Every), nil
	}
	spec, err := parse(s.Expr)
	if err != nil {
		return time.Time{}, fmt.Errorf("cron expression %q: %w", text.Short(s.Expr, 100), err)
	}
	return nextMatch(spec, after, loc), nil
}

// firstRun returns when a job that got this schedule at t is due. A single time that
// has passed is due at once.
func (s Schedule) firstRun(t time.Time) (time.Time, error) {
	next, err := s.Next(t)
	switch {
	case err != nil || !next.IsZero():
		return next, err
	case s.At.IsZero():
		return next, fmt.Errorf("no date matches %q", s.Expr)
	}
	return s.At, nil
}

// ParseAt reads a time to come, such as "2030-02-12 10:30", for [Schedule.At]. One
// without an offset is on the clocks of the zone tz, by the rules of [Schedule.Expr].
func ParseAt(s, tz string) (time.Time, error) {
	loc, err := location(tz)
	if err != nil {
		return time.Time{}, err
	}
	at, err := parseTime(s, loc)
	if now := time.Now(); err == nil && at.Before(now.Add(-time.Minute)) { // allowing for a model's own delay
		return time.Time{}, fmt.Errorf("%s has passed: it is now %s", at.In(loc).Format(time.RFC3339), now.In(loc).Format(time.RFC3339))
	}
	return at, err
}

func parseTime(s string, loc *time.Location) (time.Time, error) {
	iso := strings.Replace(strings.TrimSpace(s), " ", "T", 1)
	for _, layout := range []string{"2006-01-02T15:04:05", "2006-01-02T15:04"} {
		if t, err := time.Parse(layout+"Z07:00", iso); err == nil {
			return t, nil
		}
		wall, err := time.Parse(layout, iso)
		if err != nil {
			continue
		}
		before, after := offset(wall.Add(-24*time.Hour).In(loc)), offset(wall.Add(24*time.Hour).In(loc))
		for _, shift := range []time.Duration{before, after} {
			if t := wall.Add(-shift).In(loc); offset(t) == shift {
				return t, nil
			}
		}
		change, _ := wall.Add(-before).In(loc).ZoneBounds()
		return change, nil
	}
	return time.Time{}, fmt.Errorf("%q is not a time such as 2030-02-12T10:30:00", text.Short(s, 100))
}

func location(name string) (*time.Location, error) {
	if name == "" {
		return time.Local, nil
	}
	loc, err := time.LoadLocation(name)
	if err != nil {
		return nil, fmt.Errorf("unknown time zone %q: use a name such as Europe/Berlin", text.Short(name, 100))
	}
	return loc, nil
}

// parse returns a matcher of wall-clock times, written as UTC.
func parse(expr string) (*robfig.SpecSchedule, error) {
	if len(expr) > 1000 || strings.Contains(expr, "=") || strings.Contains(expr, "@every") {
		return nil, errors.New("give only five fields; the time zone and intervals are set apart")
	}
	fields := strings.Fields(expr)
	if len(fields) == 5 && strings.Contains(fields[4], "7") {
		fields[4] = sundayAsZero(fields[4])
	}
	parsed, err := robfig.ParseStandard(strings.Join(fields, " "))
	if err != nil {
		return nil, err
	}
	spec, ok := parsed.(*robfig.SpecSchedule)
	if !ok || min(spec.Minute, spec.Hour, spec.Dom, spec.Month, spec.Dow) == 0 {
		return nil, errors.New("a field is empty")
	}
	spec.Location = time.UTC
	return spec, nil
}

// sundayAsZero rewrites a day of the week, since cron allows 7 and the parser does not.
func sundayAsZero(field string) string {
	var days []string
	for item := range strings.SplitSeq(field, ",") {
		parsed, _ := robfig.ParseStandard(item + " * * * *") // as minutes, where 7 is in range
		spec, ok := parsed.(*robfig.SpecSchedule)
		if !ok || spec.Minute >= 1<<8 {
			days = append(days, item)
			continue
		}
		for day := range 8 {
			if spec.Minute&(1<<day) != 0 {
				days = append(days, strconv.Itoa(day%7))
			}
		}
	}
	return strings.Join(days, ",")
}

// nextMatch walks through loc's spans of constant offset. The parser's own
// handling of zones loses a skipped time and runs a repeated one twice.
func nextMatch(spec *robfig.SpecSchedule, after time.Time, loc *time.Location) time.Time {
	const allHours = 1<<24 - 1
	hourly := spec.Hour&allHours == allHours
	for inside := after.In(loc); ; {
		start, end := inside.ZoneBounds()
		if !end.IsZero() && !end.After(inside) { // as it says on the last day of a leap year
			end = inside.Add(24 * time.Hour)
		}
		shift := offset(inside)
		if repeated := offset(start.Add(-time.Second).In(loc)) - shift; !hourly && !start.IsZero() && repeated > 0 {
			if last := start.Add(repeated - time.Second); last.After(after) {
				after = last
			}
		}
		wall := spec.Next(after.UTC().Add(shift))
		if wall.IsZero() {
			return wall
		}
		next := wall.Add(-shift).In(loc)
		if end.IsZero() || next.Before(end) {
			return next
		}
		if skipped := offset(end) - shift; !hourly && next.Before(end.Add(skipped)) {
			return end
		}
		after, inside = end.Add(-time.Second), end
	}
}

func offset(t time.Time) time.Duration {
	_, seconds := t.Zone()
	return time.Duration(seconds) * time.Second
}
