package cluster

import (
	"context"
	"encoding/json"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/riverqueue/river"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/service/internal/engine"
)

// wakeArgs are those of a session's timer. It stands outside the session's queue, where it would hold turns back.
type wakeArgs struct {
	V       int    `json:"v"`
	Owner   []byte `json:"owner"`
	Session []byte `json:"session"`
}

func (wakeArgs) Kind() string { return "nanoagent_wake" }

// replaceWake adds to b the replacement of the session's timer, or for the zero time its removal.
// It does nothing if the job that asks is gone, since a later job may have set the timer by then.
//
// The timer is "available" with a time ahead, which River's workers respect. As
// "scheduled" it would wait for River's scheduler, and could be 5 seconds late.
func (c *Cluster) replaceWake(b *pgx.Batch, jobID int64, key nanoagent.Key, at time.Time) {
	const jobExists = `EXISTS (SELECT FROM {schema}.river_job WHERE id = $2::bigint AND finalized_at IS NULL)`
	name := "wake:" + engine.Name(key) // so that the index of sessions finds it
	b.Queue(c.sql(`DELETE FROM {schema}.river_job WHERE metadata->>'session' = $1::text AND `+jobExists), name, jobID)
	if at.IsZero() {
		return
	}
	args, _ := json.Marshal(wakeArgs{V: wakeVersion, Owner: []byte(key.Owner), Session: []byte(key.ID)}) // this type always encodes
	b.Queue(c.sql(`INSERT INTO {schema}.river_job (kind, queue, state, max_attempts, scheduled_at, args, metadata)
		SELECT $3::text, $4::text, 'available', $5::integer, $6::timestamptz, $7::text::jsonb, jsonb_build_object('session', $1::text) WHERE `+jobExists),
		name, jobID, wakeArgs{}.Kind(), wakeQueue, maxAttempts, at, string(args))
}

func (c *Cluster) workWake(ctx context.Context, job *river.Job[wakeArgs]) error {
	if job.Args.V > wakeVersion {
		return c.leave(ctx, job.JobRow, job.Args.V)
	}
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	key := nanoagent.Key{Owner: string(job.Args.Owner), ID: string(job.Args.Session)}
	again, err := c.engine.WakeIfReady(ctx, key)
	if err == nil && !again.IsZero() { // as when the database's clock is ahead of this one
		return river.JobSnooze(max(time.Until(again), 0))
	}
	if err == nil { // River would keep a completed job, and the owner's name with it, for a day
		_, err = c.pool.Exec(ctx, c.sql(`DELETE FROM {schema}.river_job WHERE id = $1::bigint`), job.ID)
	}
	if err != nil {
		c.opts.Logger.WarnContext(ctx, "cluster: waking a session failed", "owner", key.Owner, "session", key.ID, "error", err)
		return errAgain
	}
	return nil
}

// wake is [engine.Engine.Wake].
func (c *Cluster) wake(ctx context.Context, key nanoagent.Key) bool {
	err := c.submit(ctx, key, &engine.Request{Wake: true})
	if ctx.Err() == nil {
		c.warn("queueing a session's resume", err)
	}
	return err == nil
}
