package cron

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/nanoagent/nanoagent/internal/text"
)

const (
	pollEvery     = time.Second
	announceEvery = 10 * time.Second
	storeTimeout  = 30 * time.Second
)

// A Scheduler fires the jobs of a store. Any number may share one.
type Scheduler struct {
	Store Store

	// Fire runs a job and returns when it is over. Its error is noted on the job,
	// and the run is not repeated. But after a crash, or an error once ctx has
	// ended, the run is fired again with the same runID: use that as the
	// [nanoagent.Message.ID], and the turn is resumed rather than repeated.
	Fire func(ctx context.Context, job Job, runID string) error

	Channels []string     // whose jobs to fire; none means all
	Parallel int          // runs at once; 0 means 64
	Logger   *slog.Logger // nil logs nothing
}

type scheduledKey struct{}

// Unattended marks a context as that of a turn which nobody asked for just now,
// so that the tool refuses to add jobs. The context given to Fire is marked.
func Unattended(ctx context.Context) context.Context {
	return context.WithValue(ctx, scheduledKey{}, true)
}

// A shift is one call of Run. Only that goroutine uses its fields.
type shift struct {
	*Scheduler
	self     Runner
	log      *slog.Logger
	running  map[string]bool
	ended    chan outcome
	unsaved  map[string]outcome
	lastFail string
	failedAt time.Time
}

type outcome struct {
	job         Job
	began       time.Time
	err         error
	interrupted bool
}

// Run fires jobs until ctx ends, then waits for those that are running. While the
// store fails, it logs why and keeps trying.
func (s *Scheduler) Run(ctx context.Context) error {
	if s.Store == nil || s.Fire == nil {
		return errors.New("a Scheduler needs a Store and a Fire function")
	}
	sh := &shift{Scheduler: s, self: Runner{rand.Text(), s.Channels}, log: cmp.Or(s.Logger, slog.New(slog.DiscardHandler)),
		running: map[string]bool{}, ended: make(chan outcome), unsaved: map[string]outcome{}}
	var runs sync.WaitGroup
	defer runs.Wait()
	var announced time.Time
	for done := ctx.Done(); done != nil || len(sh.running) > 0; {
		wait := pollEvery
		sh.report(detached(ctx, func(storeCtx context.Context) (err error) {
			if time.Since(announced) >= announceEvery {
				if err := s.Store.Announce(storeCtx, sh.self); err != nil {
					return err
				}
				announced = time.Now()
			}
			if err := sh.save(storeCtx); err != nil || ctx.Err() != nil {
				return err
			}
			var jobs []Job
			jobs, wait, err = sh.claim(storeCtx)
			for _, job := range jobs {
				sh.running[job.ID] = true
				runs.Go(func() { sh.ended <- sh.fire(ctx, job) })
			}
			return err
		}))
		select {
		case <-done:
			done = nil
		case <-time.After(wait):
		case o := <-sh.ended:
			sh.collect(o)
		}
	}
	return detached(ctx, func(ctx context.Context) error { return errors.Join(sh.save(ctx), s.Store.Withdraw(ctx, sh.self.ID)) })
}

// detached lets store calls go ahead during a shutdown.
func detached(ctx context.Context, f func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), storeTimeout)
	defer cancel()
	return f(ctx)
}

// report logs a failure once, not every second.
func (s *shift) report(err error) {
	failure := ""
	if err != nil {
		s.failedAt = time.Now()
		if failure = err.Error(); failure != s.lastFail {
			s.log.Error("scheduled jobs cannot run", "error", err)
		}
	}
	s.lastFail = failure
}

// collect takes o and every other outcome that is ready, to store them together.
func (s *shift) collect(o outcome) {
	for {
		delete(s.running, o.job.ID)
		s.unsaved[o.job.ID] = o
		select {
		case o = <-s.ended:
		default:
			return
		}
	}
}

// claim takes the jobs that are due, and says how soon to look again.
func (s *shift) claim(ctx context.Context) (claimed []Job, wait time.Duration, err error) {
	now := time.Now()
	soon, err := s.Store.Due(ctx, now.Add(pollEvery))
	wait = pollEvery
	soon = slices.DeleteFunc(soon, func(job Job) bool {
		if !job.DueBy(now) {
			wait = min(wait, job.Next.Sub(now))
		}
		return !job.DueBy(now) || !s.self.serves(job) || s.running[job.ID]
	})
	room := cmp.Or(max(s.Parallel, 0), 64) - len(s.running)
	if err != nil || len(soon) == 0 || room <= 0 {
		return nil, wait, err
	}
	// Read after the jobs, so that a claim by someone missing here is a dead one's.
	runners, err := s.Store.Runners(ctx)
	if err != nil {
		return nil, wait, err
	}
	slices.SortStableFunc(soon, func(a, b Job) int { return a.Next.Compare(b.Next) })
	free := map[string]Job{}
	for _, job := range soon {
		if !s.taken(job, runners) && len(free) < room {
			free[job.ID] = job
		}
	}
	if len(free) == 0 {
		return nil, wait, nil
	}
	err = s.Store.Update(ctx, slices.Collect(maps.Keys(free)), func(job *Job) bool {
		if job.DueBy(now) && job.ClaimedBy == free[job.ID].ClaimedBy {
			job.ClaimedBy = s.self.ID
			claimed = append(claimed, *job)
		}
		return true
	})
	if err != nil {
		return nil, wait, err
	}
	return claimed, wait, nil
}

// taken reports whether another scheduler is running job. Just after an outage of
// the store, one that is alive may not have announced itself again yet.
func (s *shift) taken(job Job, runners []Runner) bool {
	if job.ClaimedBy == "" || job.ClaimedBy == s.self.ID {
		return false
	}
	return time.Since(s.failedAt) < 2*announceEvery || slices.ContainsFunc(runners, func(r Runner) bool { return r.ID == job.ClaimedBy })
}

func (s *shift) fire(ctx context.Context, job Job) outcome {
	o := outcome{job: job, began: time.Now().Round(0)}
	o.err = s.Fire(Unattended(ctx), job, fmt.Sprintf("cron:%s:%d", job.ID, job.Next.UnixMilli()))
	if o.interrupted = o.err != nil && ctx.Err() != nil; o.err != nil && !o.interrupted {
		s.log.ErrorContext(ctx, "a scheduled job failed", "job", job.ID, "error", o.err)
	}
	return o
}

// save stores the outcomes of the runs that have ended.
func (s *shift) save(ctx context.Context) error {
	if len(s.unsaved) == 0 {
		return nil
	}
	err := s.Store.Update(ctx, slices.Collect(maps.Keys(s.unsaved)), func(job *Job) bool {
		return job.ClaimedBy != s.self.ID || s.unsaved[job.ID].apply(job, time.Now().Round(0))
	})
	if err == nil {
		clear(s.unsaved)
	}
	return err
}

// apply moves job past now, however many runs it missed, and reports whether to keep it.
func (o outcome) apply(job *Job, now time.Time) (keep bool) {
	job.ClaimedBy = ""
	if o.interrupted {
		return true
	}
	next, err := job.Next, error(nil)
	if next.Equal(o.job.Next) { // Otherwise the job was given a new time while it ran.
		next, err = job.runAfter(now)
	}
	job.Next, job.LastRun, job.LastError = next, o.began, ""
	if err = errors.Join(o.err, err); err != nil {
		job.LastError = text.Short(err.Error(), 500)
	}
	return !next.IsZero() || err != nil
}

// runAfter returns the run that follows the one at j.Next, which ended at now.
func (j Job) runAfter(now time.Time) (time.Time, error) {
	after := now
	if j.Next.After(now) { // the clock was set back
		after = j.Next
	}
	if every := j.Schedule.Every; every > 0 { // keep the beat
		after = after.Add(-(after.Sub(j.Next) % every))
	}
	return j.Schedule.Next(after)
}
