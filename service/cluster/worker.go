package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/rivertype"
	"go.opentelemetry.io/otel/propagation"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/retry"
	"github.com/nanoagent/nanoagent/service/internal/engine"
	"github.com/nanoagent/nanoagent/service/internal/errcode"
)

var (
	errGone    = errors.New("the turn was cancelled, or finished elsewhere")
	errTooSoon = errors.New("an earlier turn is unfinished")

	// River stores a job's error in jsonb, and a vendor's words may hold anything.
	errAgain = errors.New("to be tried again; the replica's log has the cause")
)

// workTurn returns nil only when the job is already retired. River would apply
// a late "completed" from a worker that was frozen to the attempt that replaced it.
func (c *Cluster) workTurn(ctx context.Context, job *river.Job[turnArgs]) error {
	key := job.Args.key()
	name := engine.Name(key)
	log := c.opts.Logger.With("owner", key.Owner, "session", key.ID, "job", job.ID, "attempt", job.Attempt)
	if job.Args.V > turnVersion {
		return c.leave(ctx, job.JobRow, job.Args.V)
	}
	c.wakeIfDeaf(name)
	var wakeAt *time.Time
	var logged atomic.Bool
	err := c.attempt(ctx, job.JobRow, func(ctx context.Context) error {
		var meta turnMeta
		req, err := decodeRequest(job.Args.Request)
		if err = errors.Join(err, json.Unmarshal(job.Metadata, &meta)); err != nil {
			return err
		}
		ctx = propagation.TraceContext{}.Extract(ctx, job.Args.Trace)
		return c.engine.Run(ctx, key, req, engine.Hooks{
			Offered:  meta.Offers > 0,
			Held:     func(ctx context.Context) error { return c.checkHead(ctx, job.ID, name) },
			Stored:   func([]string) { logged.Store(true) },
			Steering: (&inbox{cluster: c, session: name, last: job.ID}).read,
			Results:  func(ctx context.Context) ([]nanoagent.Decision, error) { return c.queuedResults(ctx, name) },
			WakeAt:   func(at time.Time) { wakeAt = &at },
		})
	})
	var failure jobFailure
	switch {
	case err == nil:
	case errors.Is(err, errGone):
		return nil
	case errors.Is(err, errTooSoon):
		return river.JobSnooze(time.Second)
	case ctx.Err() != nil: // this replica is stopping
		return river.JobSnooze(0)
	case errors.Is(err, nanoagent.ErrToolUnavailable) && c.offerAgain(ctx, job.ID):
		log.InfoContext(ctx, "cluster: leaving a call to another replica", "error", err)
		return river.JobSnooze(0)
	case passing(err) && job.Attempt < c.opts.Attempts:
		log.WarnContext(ctx, "cluster: turn will be tried again", "error", err)
		return errAgain
	case errors.Is(err, nanoagent.ErrConflict) && job.Attempt <= c.opts.Attempts: // the worker that took over decides
		return errAgain
	default:
		log.ErrorContext(ctx, "turn failed", "error", err)
		outOfAttempts := passing(err) || job.Attempt > c.opts.Attempts
		failure = jobFailure{code: errcode.ForClient(err), keepRequest: outOfAttempts && !logged.Load()}
	}
	if err := c.finish(ctx, job.ID, key, failure, wakeAt); err != nil {
		log.WarnContext(ctx, "cluster: finishing the turn failed", "error", err)
		return river.JobSnooze(time.Second)
	}
	return nil
}

// leave puts back a job that a newer release wrote, for a replica of that release.
func (c *Cluster) leave(ctx context.Context, job *rivertype.JobRow, version int) error {
	c.opts.Logger.WarnContext(ctx, "cluster: leaving a job to a newer release", "job", job.ID, "kind", job.Kind, "version", version)
	return river.JobSnooze(4 * time.Second)
}

// maxOffers is how often a job is put back for a replica that has its tool. Replicas poll
// in turn, so it goes round the fleet. That uses none of its attempts.
const maxOffers = 15

// offerAgain counts a replica that lacks the job's tool, and reports whether another should try.
func (c *Cluster) offerAgain(ctx context.Context, id int64) bool {
	var offers int
	err := c.pool.QueryRow(ctx, c.sql(`UPDATE {schema}.river_job
		SET metadata = metadata || jsonb_build_object('offers', coalesce((metadata->>'offers')::integer, 0) + 1)
		WHERE id = $1::bigint RETURNING (metadata->>'offers')::integer`), id).Scan(&offers)
	return err == nil && offers <= maxOffers
}

// checkHead runs while the session is held. It is what keeps a worker that was
// frozen, or cancelled, from acting on a session that has moved on.
func (c *Cluster) checkHead(ctx context.Context, id int64, name string) error {
	var head *int64
	switch err := c.pool.QueryRow(ctx, c.sql(headSQL), name).Scan(&head); {
	case err != nil:
		return err
	case head == nil || *head > id:
		return errGone
	case *head < id:
		return errTooSoon
	}
	return nil
}

// passing reports whether err is a fault of the vendor or the database that may go away.
func passing(err error) bool {
	if errors.Is(err, errcode.ErrTimeout) || errors.Is(err, nanoagent.ErrStopped) {
		return false
	}
	_, database := errors.AsType[*pgconn.PgError](err)
	return database || pgconn.SafeToRetry(err) || nanoagent.Retryable(err) ||
		errors.Is(err, errcode.ErrSetup) || errors.Is(err, nanoagent.ErrConflict)
}

type backoff struct{}

func (backoff) NextRetry(job *rivertype.JobRow) time.Time {
	return time.Now().Add(retry.Backoff(time.Second, 30*time.Second, max(job.Attempt-1, 0)))
}

// An attempt is a job that runs on this replica.
type attempt struct {
	id     int64
	cancel context.CancelCauseFunc
}

// attempt runs f with heartbeats, and cancels it if the job is removed.
func (c *Cluster) attempt(ctx context.Context, job *rivertype.JobRow, f func(context.Context) error) error {
	if job.Attempt > c.opts.Attempts {
		return fmt.Errorf("given up: it was begun %d times, and its last worker died or fell silent", job.Attempt-1)
	}
	ctx, stop := context.WithTimeoutCause(ctx, c.opts.TurnTimeout, errcode.ErrTimeout)
	defer stop()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer c.track(&attempt{job.ID, cancel})()
	err := f(ctx)
	if cause := context.Cause(ctx); err != nil && !errors.Is(err, cause) {
		return errors.Join(err, cause)
	}
	return err
}

// track includes a in the heartbeats until forget is called.
func (c *Cluster) track(a *attempt) (forget func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.running[a] = true
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.running, a)
	}
}

// heartbeat marks this replica's jobs as alive, and cancels those that are gone.
func (c *Cluster) heartbeat(ctx context.Context) error {
	mine := map[int64][]*attempt{}
	var ids []int64
	c.mu.Lock()
	for a := range c.running {
		mine[a.id], ids = append(mine[a.id], a), append(ids, a.id)
	}
	c.mu.Unlock()
	if len(ids) == 0 {
		return nil
	}
	rows, err := c.pool.Query(ctx, c.sql(`WITH beat AS (
			UPDATE {schema}.river_job SET attempted_at = now() WHERE id IN (
				SELECT id FROM {schema}.river_job WHERE id = ANY($1::bigint[]) AND state = 'running' FOR UPDATE SKIP LOCKED))
		SELECT id FROM unnest($1::bigint[]) mine(id)
		WHERE NOT EXISTS (SELECT FROM {schema}.river_job j WHERE j.id = mine.id AND finalized_at IS NULL)`), ids)
	if err != nil {
		return err
	}
	gone, err := pgx.CollectRows(rows, pgx.RowTo[int64])
	for _, id := range gone {
		for _, a := range mine[id] {
			a.cancel(errGone)
		}
	}
	return err
}

// takeOver hands the jobs of silent workers back to River, by the database's
// clock. From the third time on it spreads them out, so that a turn which
// kills its worker does not use up its neighbours' attempts too.
func (c *Cluster) takeOver(ctx context.Context) error {
	tag, err := c.pool.Exec(ctx, c.sql(`UPDATE {schema}.river_job SET state = 'available',
			scheduled_at = CASE WHEN attempt < 3 THEN scheduled_at ELSE now() + random() * make_interval(secs => $1::float8) END
		WHERE id IN (SELECT id FROM {schema}.river_job
			WHERE state = 'running' AND attempted_at < now() - make_interval(secs => $1::float8) FOR UPDATE SKIP LOCKED)`), c.opts.Takeover.Seconds())
	if tag.RowsAffected() > 0 {
		c.opts.Logger.WarnContext(ctx, "cluster: took over from a silent worker", "jobs", tag.RowsAffected())
	}
	return err
}
