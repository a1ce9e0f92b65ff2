package cluster

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/nanoagent/nanoagent/internal/retry"
	"github.com/nanoagent/nanoagent/service"
	"github.com/nanoagent/nanoagent/service/internal/engine"
)

// Some of an owner's work has no job, such as a chat completion, and only its own replica can end
// it. So each replica that has hooks keeps a row alive. Erase adds an entry to every row, and a replica
// takes it out once its hooks have returned. An entry is the owner's digest, a space, and a random text.

const (
	replicasSQL = `CREATE TABLE {schema}.nanoagent_replicas (
		id text PRIMARY KEY, expires timestamptz NOT NULL, erasing text[] NOT NULL DEFAULT '{}')`

	// A row outlasts its time, so that a replica which was only cut off still learns what it has missed.
	checkInSQL = `WITH dead AS (DELETE FROM {schema}.nanoagent_replicas WHERE id IN (
			SELECT id FROM {schema}.nanoagent_replicas WHERE id <> $1::text AND expires < now() - interval '1 hour' FOR UPDATE SKIP LOCKED))
		INSERT INTO {schema}.nanoagent_replicas (id, expires) VALUES ($1::text, now() + make_interval(secs => $2::float8))
		ON CONFLICT (id) DO UPDATE SET expires = excluded.expires RETURNING erasing`

	// The rows are locked in order, so that two calls cannot deadlock.
	askReplicasSQL = `UPDATE {schema}.nanoagent_replicas SET erasing = array_append(erasing, $1::text) WHERE id IN (
		SELECT id FROM {schema}.nanoagent_replicas WHERE id <> $2::text ORDER BY id FOR UPDATE)`

	confirmSQL     = `UPDATE {schema}.nanoagent_replicas SET erasing = array_remove(erasing, $1::text) WHERE id = $2::text`
	unconfirmedSQL = `SELECT count(*) FROM {schema}.nanoagent_replicas WHERE $1::text = ANY(erasing) AND expires > now()`
	checkOutSQL    = `DELETE FROM {schema}.nanoagent_replicas WHERE id = $1::text`

	maxConfirmPoll = 250 * time.Millisecond
)

// erasures is a replica's part in the Erase of any other.
type erasures struct {
	hooks    engine.EraseHooks
	asked    chan struct{} // asks for a check-in now
	underWay sync.Map      // of the entries whose hooks are running
	joined   bool          // the replica has a row; guarded by Cluster.lifecycle
}

// OnErase implements [service.Runner], for an Erase on any replica.
func (c *Cluster) OnErase(hook service.EraseHook) (remove func()) {
	defer c.join()
	return c.erasures.hooks.Add(hook)
}

// Erase implements [service.Runner]. One call on any replica is enough. It waits
// for the hooks of each other replica, or until one has been silent for [Options.Takeover].
func (c *Cluster) Erase(ctx context.Context, owner string) error {
	if c.life.Err() != nil {
		return service.ErrClosed
	}
	if err := c.runHooksEverywhere(ctx, engine.Digest(owner)); err != nil {
		return fmt.Errorf("cluster: ending the owner's requests: %w", err)
	}
	return engine.Erase(ctx, c, owner, func() ([]string, error) {
		rows, _ := c.pool.Query(ctx, c.sql(ownerSessionsSQL), engine.Digest(owner)) // rows has the error
		ids, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (string, error) {
			id, err := pgx.RowTo[[]byte](row)
			return string(id), err
		})
		if err != nil {
			return nil, fmt.Errorf("cluster: reading the owner's queues: %w", err)
		}
		return ids, nil
	})
}

func (c *Cluster) runHooksEverywhere(ctx context.Context, ownerDigest string) error {
	entry := ownerDigest + " " + rand.Text()
	err := c.transact(ctx, func(tx pgx.Tx) error {
		b := &pgx.Batch{}
		b.Queue(c.sql(askReplicasSQL), entry, c.id)
		b.Queue(notifySQL, c.channel, notice{From: c.id, Erasing: true}.String())
		return tx.SendBatch(ctx, b).Close()
	})
	if err == nil {
		err = c.erasures.hooks.Run(ctx, ownerDigest)
	}
	for wait := 2 * time.Millisecond; err == nil; wait = min(2*wait, maxConfirmPoll) {
		var unconfirmed int
		if err = c.pool.QueryRow(ctx, c.sql(unconfirmedSQL), entry).Scan(&unconfirmed); unconfirmed == 0 {
			break
		}
		if !retry.Sleep(ctx, wait) {
			return fmt.Errorf("waiting for %d other replicas: %w", unconfirmed, ctx.Err())
		}
	}
	return err
}

// join gives the replica its row. If the database is out of reach, a later check-in does.
func (c *Cluster) join() {
	c.lifecycle.Lock()
	defer c.lifecycle.Unlock()
	if c.erasures.joined || c.life.Err() != nil {
		return
	}
	c.erasures.joined = true
	ctx, cancel := context.WithTimeout(c.life, queryTimeout)
	defer cancel()
	c.warn("checking in", c.checkIn(ctx))
	c.background.Go(func() { c.every(c.opts.Takeover/5, c.erasures.asked, "checking in", c.checkIn) })
}

// checkIn keeps the replica's row alive. Hooks run apart, so that a slow one does not make the replica look dead.
func (c *Cluster) checkIn(ctx context.Context) error {
	var entries []string
	err := c.pool.QueryRow(ctx, c.sql(checkInSQL), c.id, c.opts.Takeover.Seconds()).Scan(&entries)
	for _, entry := range entries {
		if _, running := c.erasures.underWay.LoadOrStore(entry, true); !running {
			c.background.Go(func() {
				defer c.erasures.underWay.Delete(entry) // after a failure, the next check-in tries again
				c.warn("ending an erased owner's requests", c.confirm(entry))
			})
		}
	}
	return err
}

func (c *Cluster) confirm(entry string) error {
	ownerDigest, _, _ := strings.Cut(entry, " ")
	if err := c.erasures.hooks.Run(c.life, ownerDigest); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(c.life, queryTimeout)
	defer cancel()
	_, err := c.pool.Exec(ctx, c.sql(confirmSQL), entry, c.id)
	return err
}

// checkOut spares a later Erase the wait for this replica's row to expire.
func (c *Cluster) checkOut(ctx context.Context) {
	if !c.erasures.joined {
		return
	}
	c.erasures.joined = false
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_, _ = c.pool.Exec(ctx, c.sql(checkOutSQL), c.id) // or else it expires
}
