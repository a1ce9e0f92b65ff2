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
	// A worker leaves a job whose version it does not know. Even a plain message has
	// version 2, since a release that knows only version 1 cannot read the session's log.
	turnVersion     = 2
	scheduleVersion = 1
	wakeVersion     = 1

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
	Offers  int      `json:"offers,omitempty"`  // how many workers lacked a tool for it

	// Spared jobs are dropped only by a Delete. The name in JSON is one that every release's stop respects.
	Spared bool `json:"deleting,omitempty"`

	Steer    bool `json:"steer,omitempty"`    // its messages may join the turn before it
	Passable bool `json:"passable,omitempty"` // see engine.Request.Passable
	Results  bool `json:"results,omitempty"`  // see engine.Request.Results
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

// enqueue returns the id of the job, if it adds one. The results that a stop drops are queued again behind it.
func (c *Cluster) enqueue(ctx context.Context, tx pgx.Tx, key nanoagent.Key, req *engine.Request) (int64, error) {
	var dropped []*engine.Request
	if req.Stop && !req.Delete {
		b := c.locked(engine.Name(key))
		b.Queue(c.sql(resultJobsSQL), engine.Name(key)).Query(func(rows pgx.Rows) (err error) {
			dropped, err = pgx.CollectRows(rows, func(row pgx.CollectableRow) (*engine.Request, error) {
				payload, err := pgx.RowTo[[]byte](row)
				if err != nil {
					return nil, err
				}
				return decodeRequest(payload)
			})
			return err
		})
		if err := tx.SendBatch(ctx, b).Close(); err != nil {
			return 0, fmt.Errorf("cluster: reading the session's queue: %w", err)
		}
	}
	id, err := c.insert(ctx, tx, key, req)
	for i := 0; i < len(dropped) && err == nil; i++ {
		_, err = c.insert(ctx, tx, key, dropped[i].Results())
	}
	return id, err
}

const resultJobsSQL = `SELECT decode(args->>'request', 'base64') FROM {schema}.river_job
	WHERE metadata->>'session' = $1::text AND finalized_at IS NULL AND metadata->'results' IS NOT NULL ORDER BY id`

func decodeRequest(payload []byte) (*engine.Request, error) {
	req := new(engine.Request)
	return req, json.Unmarshal(payload, req)
}

func (c *Cluster) insert(ctx context.Context, tx pgx.Tx, key nanoagent.Key, req *engine.Request) (int64, error) {
	name, owner := engine.Name(key), engine.Digest(key.Owner)
	payload, err := json.Marshal(req)
	if err != nil || len(payload) > maxJobBytes {
		return 0, fmt.Errorf("%w: a turn must be JSON of at most %d bytes", service.ErrInvalid, maxJobBytes)
	}
	meta, err := json.Marshal(turnMeta{Session: name, Owner: owner, Turn: []byte(req.TurnID), Claims: req.Claims(),
		Spared: req.Delete || req.Edits(), Steer: req.Steer, Passable: req.Passable(), Results: req.Results() != nil})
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
	args := turnArgs{V: turnVersion, Owner: []byte(key.Owner), Session: []byte(key.ID), Request: payload, Trace: propagation.MapCarrier{}}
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
	WHERE metadata->>'owner' = $1::text AND args->>'session' IS NOT NULL`

// lockQueue's batch clears the session's failures, or for a stop all its jobs, and describes
// the rest. A worker whose job is gone cancels the turn. A spared job gives
// way only to a Delete, and the stop of a Delete stands for any Cancel that comes meanwhile.
func (c *Cluster) lockQueue(name string, req *engine.Request, backlog *engine.Backlog) *pgx.Batch {
	b := c.locked(name)
	b.Queue(c.sql(`DELETE FROM {schema}.river_job WHERE metadata->>'session' = $1::text
		AND (finalized_at IS NOT NULL AND $4::boolean OR $2::boolean AND ($3::boolean OR metadata->'deleting' IS NULL))`), name, req.Stop, req.Delete, req.ClearsFailures())
	if req.Discards() {
		b.Queue(c.sql(dropClaimSQL), claimName(name))
	}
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

// A jobFailure says why a job was given up. The zero value means that it is done.
type jobFailure struct {
	code string
	// keepRequest saves the only copy of a message from an outage. Any other
	// must go, since a guard may have refused or redacted it.
	keepRequest bool
}

// finish retires a job, releases the next, and sets when the session wakes unless wakeAt is nil. A done job
// is deleted. One that failed stays to be reported.
func (c *Cluster) finish(ctx context.Context, id int64, key nanoagent.Key, failure jobFailure, wakeAt *time.Time) error {
	name := engine.Name(key)
	return c.amend(ctx, name, func(b *pgx.Batch) {
		if wakeAt != nil {
			c.replaceWake(b, id, key, *wakeAt)
		}
		if failure.code == "" {
			b.Queue(c.sql(`DELETE FROM {schema}.river_job WHERE id = $1::bigint`), id)
		} else {
			b.Queue(c.sql(`UPDATE {schema}.river_job SET state = 'discarded', finalized_at = now(),
				metadata = metadata || jsonb_build_object('failure', $2::text),
				args = CASE WHEN $3::boolean THEN args ELSE args - 'request' - 'trace' END
				WHERE id = $1::bigint`), id, failure.code, failure.keepRequest)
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
