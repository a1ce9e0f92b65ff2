// Package pgcron keeps scheduled jobs in PostgreSQL, so that each fires once
// across any number of replicas.
//
// There is no leader. A replica claims a due job by updating its row, and the
// claim lasts for as long as that replica keeps announcing itself.
package pgcron

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/nanoagent/nanoagent/assistant/cron"
)

const (
	version       = 1
	migrationLock = 0x6e616e6f63726f6e // "nanocron"

	// unprepared works through PgBouncer, however the pool is set up.
	unprepared = pgx.QueryExecModeExec
)

// Jobs are text rather than jsonb, and ids are bytes, so that NUL survives.
const schema = `
CREATE TABLE nanoagent_cron_jobs (
	id  bytea PRIMARY KEY,
	seq bigint GENERATED ALWAYS AS IDENTITY,
	due timestamptz,
	job text NOT NULL
);
CREATE INDEX ON nanoagent_cron_jobs (due) WHERE due IS NOT NULL;
CREATE TABLE nanoagent_cron_runners (
	id      text PRIMARY KEY,
	expires timestamptz NOT NULL,
	runner  text NOT NULL
);
INSERT INTO nanoagent_cron_version VALUES (1)`

// A Store is a [cron.Store] on the host's pool.
type Store struct{ pool *pgxpool.Pool }

// Open makes the tables if they are missing. Several replicas may call it at once.
func Open(ctx context.Context, pool *pgxpool.Pool) (*Store, error) {
	s := &Store{pool}
	err := s.inTx(ctx, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, `SELECT pg_advisory_xact_lock($1)`, unprepared, int64(migrationLock)); err != nil {
			return err
		}
		var found int
		_, err := tx.Exec(ctx, `CREATE TABLE IF NOT EXISTS nanoagent_cron_version (version int NOT NULL)`)
		if err == nil {
			err = tx.QueryRow(ctx, `SELECT coalesce(max(version), 0) FROM nanoagent_cron_version`, unprepared).Scan(&found)
		}
		if err == nil && found == 0 {
			_, err = tx.Exec(ctx, schema)
		} else if found > version {
			err = fmt.Errorf("they have format version %d, and this release reads up to %d: upgrade nanoagent", found, version)
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("preparing the tables for scheduled jobs: %w", err)
	}
	return s, nil
}

// inTx keeps a replica that freezes in the middle from holding its locks for ever.
func (s *Store) inTx(ctx context.Context, f func(pgx.Tx) error) error {
	const begin = `BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '20s'`
	return pgx.BeginTxFunc(ctx, s.pool, pgx.TxOptions{BeginQuery: begin}, f)
}

// Insert implements [cron.Store].
func (s *Store) Insert(ctx context.Context, job cron.Job) error {
	data, err := json.Marshal(job)
	if err != nil {
		return err
	}
	tag, err := s.pool.Exec(ctx, `INSERT INTO nanoagent_cron_jobs (id, due, job) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING`,
		unprepared, []byte(job.ID), due(job), string(data))
	if err == nil && tag.RowsAffected() == 0 {
		return cron.ErrExists
	}
	return err
}

func due(job cron.Job) *time.Time {
	if !job.DueBy(job.Next) {
		return nil
	}
	return &job.Next
}

// List implements [cron.Store].
func (s *Store) List(ctx context.Context) ([]cron.Job, error) {
	return decode[cron.Job](s.pool.Query(ctx, `SELECT job FROM nanoagent_cron_jobs ORDER BY seq`, unprepared))
}

// Due implements [cron.Store].
func (s *Store) Due(ctx context.Context, t time.Time) ([]cron.Job, error) {
	return decode[cron.Job](s.pool.Query(ctx, `SELECT job FROM nanoagent_cron_jobs WHERE due <= $1 ORDER BY seq`, unprepared, t))
}

// Update implements [cron.Store].
func (s *Store) Update(ctx context.Context, ids []string, change func(*cron.Job) bool) error {
	keys := make([][]byte, len(ids))
	for i, id := range ids {
		keys[i] = []byte(id)
	}
	return s.inTx(ctx, func(tx pgx.Tx) error {
		// In one order, so that two updates cannot deadlock.
		jobs, err := decode[cron.Job](tx.Query(ctx, `SELECT job FROM nanoagent_cron_jobs WHERE id = ANY($1) ORDER BY id FOR UPDATE`, unprepared, keys))
		for i := 0; err == nil && i < len(jobs); i++ {
			err = write(ctx, tx, &jobs[i], change(&jobs[i]))
		}
		return err
	})
}

func write(ctx context.Context, tx pgx.Tx, job *cron.Job, keep bool) error {
	if !keep {
		_, err := tx.Exec(ctx, `DELETE FROM nanoagent_cron_jobs WHERE id = $1`, unprepared, []byte(job.ID))
		return err
	}
	data, err := json.Marshal(job)
	if err == nil {
		_, err = tx.Exec(ctx, `UPDATE nanoagent_cron_jobs SET due = $2, job = $3 WHERE id = $1`, unprepared, []byte(job.ID), due(*job), string(data))
	}
	return err
}

// Announce implements [cron.Store]. It counts for 40 seconds of the database's clock.
func (s *Store) Announce(ctx context.Context, r cron.Runner) error {
	data, err := json.Marshal(r)
	if err == nil {
		_, err = s.pool.Exec(ctx, `
			INSERT INTO nanoagent_cron_runners VALUES ($1, now() + interval '40 seconds', $2)
			ON CONFLICT (id) DO UPDATE SET expires = excluded.expires`, unprepared, r.ID, string(data))
	}
	return err
}

// Withdraw implements [cron.Store]. It also clears away runners that died long ago.
func (s *Store) Withdraw(ctx context.Context, id string) error {
	_, err := s.pool.Exec(ctx, `DELETE FROM nanoagent_cron_runners WHERE id = $1 OR expires < now() - interval '1 hour'`, unprepared, id)
	return err
}

// Runners implements [cron.Store].
func (s *Store) Runners(ctx context.Context) ([]cron.Runner, error) {
	return decode[cron.Runner](s.pool.Query(ctx, `SELECT runner FROM nanoagent_cron_runners WHERE expires > now()`, unprepared))
}

func decode[T any](rows pgx.Rows, err error) ([]T, error) {
	if err != nil {
		return nil, err
	}
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (v T, err error) {
		var data string
		if err = row.Scan(&data); err == nil {
			err = json.Unmarshal([]byte(data), &v)
		}
		return v, err
	})
}
