package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/riverqueue/river"
	"go.opentelemetry.io/otel/propagation"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/service"
	"github.com/nanoagent/nanoagent/service/internal/engine"
)

// Only the oldest job of a session is available to workers. The others wait in
// River's state "pending" until the one before them is finished. Jobs are added
// and finished under the session's lock, so ids are in the order of commits.

const (
	jobVersion = 1 // of turnArgs and scheduleArgs

	// maxJobBytes stays under jsonb's limit of 256 MiB, after base64.
	maxJobBytes = 64 << 20

	// deletePatience is how long later turns wait for a Delete whose replica may have died.
	deletePatience = time.Minute

	lockSQL   = `SELECT pg_advisory_xact_lock(hashtextextended($1::text, 7))`
	notifySQL = `SELECT pg_notify($1::text, $2::text)`
)

// turnArgs are bytes, which JSON makes base64, because jsonb cannot hold NUL.
type turnArgs struct {
	V       int    `json:"v"`
	Owner   []byte `json:"owner"`
	Session []byte `json:"session"`
	Request []byte `json:"request"` // an engine.Request, as JSON

	Trace propagation.MapCarrier `json:"trace,omitempty"` // the sender's W3C trace context
}

func (turnArgs) Kind() string { return "nanoagent_turn" }

func (a turnArgs) key() nanoagent.Key {
	return nanoagent.Key{Owner: string(a.Owner), ID: string(a.Session)}
}

// turnMeta is what can be read of a job without fetching its messages.
type turnMeta struct {
	Session string   `json:"session"` // its engine.Name
	Owner   string   `json:"owner"`   // its engine.Digest
	Turn    []byte   `json:"turn"`
	Claims  []string `json:"claims"`
	Failure string   `json:"failure,omitempty"` // the code, once given up

	Deleting bool `json:"deleting,omitempty"` // it holds later turns behind a Delete
}

func (c *Cluster) submit(ctx context.Context, key nanoagent.Key, req *engine.Request) error {
	if c.life.Err() != nil {
		return service.ErrClosed
	}
	defer c.wakeIfDeaf(engine.Name(key))
	return c.transact(ctx, func(tx pgx.Tx) error {
		_, err := c.enqueue(ctx, tx, key, req)
		return err
	})
}

// enqueue returns the id of the job, if it adds one.
func (c *Cluster) enqueue(ctx context.Context, tx pgx.Tx, key nanoagent.Key, req *engine.Request) (int64, error) {
	name, owner := engine.Name(key), engine.Digest(key.Owner)
	payload, err := json.Marshal(req)
	if err != nil || len(payload) > maxJobBytes {
		return 0, fmt.Errorf("%w: a turn must be JSON of at most %d bytes", service.ErrInvalid, maxJobBytes)
	}
	meta, err := json.Marshal(turnMeta{Session: name, Owner: owner, Turn: []byte(req.TurnID), Claims: req.Claims(), Deleting: req.Delete})
	if err != nil {
		return 0, err
	}
	var backlog engine.Backlog
	var owned int
	b := c.lockQueue(name, req, &backlog)
	b.Queue(c.sql(ownerJobsSQL), owner, c.opts.MaxQueued).QueryRow(func(row pgx.Row) error { return row.Scan(&owned) })
	err = tx.SendBatch(ctx, b).Close()
	if err != nil {
		return 0, fmt.Errorf("cluster: reading the session's queue: %w", err)
	}
	if ok, err := req.Admit(backlog); !ok {
		return 0, err
	}
	opts := &river.InsertOpts{Queue: turnQueue, Metadata: meta, Pending: backlog.Queued > 0}
	switch {
	case req.Delete:
		opts.ScheduledAt = time.Now().Add(deletePatience)
	case len(req.Messages) == 0: // it adds no turn
	case owned >= c.opts.MaxQueued:
		return 0, fmt.Errorf("%w: %d of this owner", service.ErrFull, owned)
	case owned >= c.opts.Workers: // one owner's burst must not keep the others waiting
		opts.Priority = river.PriorityDefault + 1
	}
	args := turnArgs{V: jobVersion, Owner: []byte(key.Owner), Session: []byte(key.ID), Request: payload, Trace: propagation.MapCarrier{}}
	propagation.TraceContext{}.Inject(ctx, args.Trace)
	inserted, err := c.river.InsertTx(ctx, tx, args, opts)
	if err != nil {
		return 0, fmt.Errorf("cluster: queueing the turn: %w", err)
	}
	return inserted.Job.ID, nil
}

// ownerJobsSQL takes no lock, so senders at the same moment can each pass the limit by one.
const ownerJobsSQL = `SELECT count(*) FROM (
	SELECT FROM {schema}.river_job WHERE metadata->>'owner' = $1::text AND finalized_at IS NULL LIMIT $2::bigint) jobs`

const ownerSessionsSQL = `SELECT DISTINCT decode(args->>'session', 'base64') FROM {schema}.river_job
	WHERE metadata->>'owner' = $1::text AND args->>'request' IS NOT NULL`

// lockQueue's batch clears the session's failures, or for a stop all its jobs, and describes
// the rest. A worker whose job is gone cancels the turn. The stop of a Delete gives
// way only to another's, and stands for any Cancel that comes meanwhile.
func (c *Cluster) lockQueue(name string, req *engine.Request, backlog *engine.Backlog) *pgx.Batch {
	b := c.locked(name)
	b.Queue(c.sql(`DELETE FROM {schema}.river_job WHERE metadata->>'session' = $1::text
		AND (finalized_at IS NOT NULL OR $2::boolean AND ($3::boolean OR metadata->'deleting' IS NULL))`), name, req.Stop, req.Delete)
	b.Queue(c.sql(sessionJobsSQL), name).Query(func(rows pgx.Rows) (err error) {
		*backlog, err = readBacklog(rows)
		return err
	})
	c.announce(b, name, req.Stop)
	return b
}

func (c *Cluster) locked(name string) *pgx.Batch {
	b := &pgx.Batch{}
	b.Queue(lockSQL, c.opts.Schema+name)
	return b
}

// announce wakes River's workers and the session's followers, on commit.
func (c *Cluster) announce(b *pgx.Batch, name string, cancelled bool) {
	b.Queue(notifySQL, c.opts.Schema+".river_insert", `{"queue":"`+turnQueue+`"}`)
	b.Queue(notifySQL, c.channel, notice{Cancelled: cancelled, Updates: []json.RawMessage{
		encode(engine.Update{Session: name, Kind: engine.QueueChanged})}}.String())
}

// wakeIfDeaf stands in for the notification that this replica cannot hear.
func (c *Cluster) wakeIfDeaf(name string) {
	if c.opts.Direct == nil {
		c.engine.Hub.Apply(engine.Update{Session: name, Kind: engine.QueueChanged})
	}
}

const sessionJobsSQL = `SELECT metadata::text, finalized_at IS NOT NULL FROM {schema}.river_job WHERE metadata->>'session' = $1::text ORDER BY id`

func (c *Cluster) backlog(ctx context.Context, key nanoagent.Key) (engine.Backlog, error) {
	rows, err := c.pool.Query(ctx, c.sql(sessionJobsSQL), engine.Name(key))
	if err != nil {
		return engine.Backlog{}, err
	}
	return readBacklog(rows)
}

func readBacklog(rows pgx.Rows) (b engine.Backlog, err error) {
	var data string
	var finalized bool
	_, err = pgx.ForEachRow(rows, []any{&data, &finalized}, func() error {
		var meta turnMeta
		err := json.Unmarshal([]byte(data), &meta)
		if !finalized {
			b.Add(string(meta.Turn), meta.Claims)
		} else if meta.Failure != "" {
			b.Failed = append(b.Failed, engine.Failure(string(meta.Turn), meta.Failure))
		}
		return err
	})
	return b, err
}

// amend changes a session's jobs even if ctx has ended, in one round trip so that
// a frozen process holds no lock.
func (c *Cluster) amend(ctx context.Context, name string, change func(*pgx.Batch)) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), queryTimeout)
	defer cancel()
	defer c.wakeIfDeaf(name)
	b := c.locked(name)
	change(b)
	c.announce(b, name, false)
	return c.pool.SendBatch(ctx, b).Close()
}

// finish retires a job and releases the next. A done job is deleted. One that failed
// stays to be reported, but without the user's words if the log has them: they must
// not outlast the session's erasure.
func (c *Cluster) finish(ctx context.Context, id int64, name, failure string, logged bool) error {
	return c.amend(ctx, name, func(b *pgx.Batch) {
		if failure == "" {
			b.Queue(c.sql(`DELETE FROM {schema}.river_job WHERE id = $1::bigint`), id)
		} else {
			b.Queue(c.sql(`UPDATE {schema}.river_job SET state = 'discarded', finalized_at = now(),
				metadata = metadata || jsonb_build_object('failure', $2::text),
				args = CASE WHEN $3::boolean THEN jsonb_build_object('v', args->'v') ELSE args END
				WHERE id = $1::bigint`), id, failure, logged)
		}
		b.Queue(c.sql(`UPDATE {schema}.river_job SET state = 'available', scheduled_at = now() WHERE state = 'pending' AND id = (`+headSQL+`)`), name)
	})
}

// hasten makes a job due now.
func (c *Cluster) hasten(ctx context.Context, id int64, name string) error {
	return c.amend(ctx, name, func(b *pgx.Batch) {
		b.Queue(c.sql(`UPDATE {schema}.river_job SET state = 'available', scheduled_at = now() WHERE id = $1::bigint AND state = 'scheduled'`), id)
	})
}

// headSQL is written so that the planner cannot walk the primary key instead of the session's index.
const headSQL = `SELECT min(id + 0) FROM {schema}.river_job WHERE metadata->>'session' = $1::text AND finalized_at IS NULL`

// releaseStranded frees a job whose predecessor went some other way than by
// finish: an operator removed it, or the host's snapshot was too old to see it go.
func (c *Cluster) releaseStranded(ctx context.Context) error {
	_, err := c.pool.Exec(ctx, c.sql(`UPDATE {schema}.river_job SET state = 'available' WHERE id IN (
		SELECT id FROM {schema}.river_job j WHERE state = 'pending' AND NOT EXISTS (
			SELECT FROM {schema}.river_job e WHERE e.metadata->>'session' = j.metadata->>'session' AND e.id < j.id AND e.finalized_at IS NULL)
		FOR UPDATE SKIP LOCKED)`))
	return err
}
