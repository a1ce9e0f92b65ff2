package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/rivertype"

	"github.com/nanoagent/nanoagent/service/internal/engine"
)

// planAhead is twice the interval of River's scheduler, which then releases each job on time.
const planAhead = 10 * time.Second

// A Schedule is work that one replica does at each of its times. The next time
// is always stored ahead, so it is late, and not lost, if the fleet is down.
type Schedule struct {
	Name string // unique, and the same across releases

	// Next returns the first time after the given one, or the zero time if there
	// is none. Every replica must get the same times, at least a second apart:
	// use [Every], or the Next method of a parsed cron expression with a time zone.
	Next func(after time.Time) time.Time

	// Run does the work that was due at the given time. What it does in tx, such
	// as [Cluster.SendTx], is committed exactly once. After an error or a crash
	// it is called again, so anything else that it does may happen twice.
	Run func(ctx context.Context, tx pgx.Tx, due time.Time) error
}

// Every returns a [Schedule.Next] for multiples of d, counted in UTC.
func Every(d time.Duration) func(time.Time) time.Time {
	return func(after time.Time) time.Time { return after.Truncate(d).Add(d) }
}

func checkSchedules(schedules []Schedule) error {
	names := map[string]bool{}
	for _, s := range schedules {
		if s.Name == "" || names[s.Name] || s.Next == nil || s.Run == nil {
			return fmt.Errorf("schedule %q needs a Name of its own, Next and Run", s.Name)
		}
		names[s.Name] = true
		now := time.Now()
		if due := s.Next(now); !due.IsZero() && (!due.After(now) || !s.has(due) || s.crowded(due)) {
			return fmt.Errorf("schedule %q: Next must give fixed times, a second or more apart, and not count from when it is called; use cluster.Every", s.Name)
		}
	}
	return nil
}

func (s *Schedule) has(due time.Time) bool { return s.Next(due.Add(-time.Millisecond)).Equal(due) }

func (s *Schedule) crowded(due time.Time) bool {
	next := s.Next(due)
	return !next.IsZero() && next.Sub(due) < time.Second
}

// scheduleArgs are unique without V, or two releases would each fire the same time.
type scheduleArgs struct {
	V    int       `json:"v"`
	Name string    `json:"name" river:"unique"`
	Due  time.Time `json:"due" river:"unique"`
}

func (scheduleArgs) Kind() string { return "nanoagent_schedule" }

// planner returns a function that gives River each coming time as a unique job.
// River's periodic jobs would skip a time that falls between two leaders.
func (c *Cluster) planner() func(context.Context) error {
	planned := map[string]time.Time{}
	return func(ctx context.Context) error {
		for _, s := range c.opts.Schedules {
			for now := time.Now(); planned[s.Name].Before(now.Add(planAhead)); {
				from := slices.MaxFunc([]time.Time{now, planned[s.Name]}, time.Time.Compare)
				due := s.Next(from.Local())
				if !due.After(from) {
					break
				}
				_, err := c.river.Insert(ctx, scheduleArgs{scheduleVersion, s.Name, due.UTC()}, &river.InsertOpts{Queue: scheduleQueue, ScheduledAt: due,
					UniqueOpts: river.UniqueOpts{ByArgs: true, ByState: rivertype.JobStates()}})
				if err != nil {
					return err
				}
				planned[s.Name] = due
			}
		}
		return nil
	}
}

func (c *Cluster) workSchedule(ctx context.Context, job *river.Job[scheduleArgs]) error {
	if job.Args.V > scheduleVersion {
		return c.leave(ctx, job.JobRow, job.Args.V)
	}
	err := c.attempt(ctx, job.JobRow, func(ctx context.Context) error { return c.fire(ctx, job) })
	switch {
	case err == nil || errors.Is(err, errGone):
		return nil
	case ctx.Err() != nil:
		return river.JobSnooze(0)
	}
	c.opts.Logger.ErrorContext(ctx, "cluster: schedule failed", "schedule", job.Args.Name, "due", job.Args.Due, "attempt", job.Attempt, "error", err)
	if job.Attempt >= c.opts.Attempts {
		return river.JobCancel(errors.New("given up; the replica's log has the cause"))
	}
	return errAgain
}

func (c *Cluster) fire(ctx context.Context, job *river.Job[scheduleArgs]) (err error) {
	defer engine.Recover(&err)
	due := job.Args.Due.Local()
	i := slices.IndexFunc(c.opts.Schedules, func(s Schedule) bool { return s.Name == job.Args.Name && s.has(due) })
	if i < 0 { // on a later attempt, a replica of another release may have it
		return errors.New("this replica has no such schedule at that time")
	}
	return pgx.BeginFunc(ctx, c.pool, func(tx pgx.Tx) error {
		if err := c.opts.Schedules[i].Run(ctx, tx, due); err != nil {
			return err
		}
		// Of two workers that both got this far, only one commits.
		tag, err := tx.Exec(ctx, c.sql(`UPDATE {schema}.river_job SET state = 'completed', finalized_at = now() WHERE id = $1::bigint AND finalized_at IS NULL`), job.ID)
		if err == nil && tag.RowsAffected() == 0 {
			return errGone
		}
		return err
	})
}
