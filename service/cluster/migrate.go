package cluster

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"

	"github.com/jackc/pgx/v5"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"
)

// schemaVersion is that of what schemaSQL adds to River's tables.
const schemaVersion = 1

// Any role may LISTEN and NOTIFY. Live text is private because only those
// who can read nanoagent_fleet know the name of its channel.
const schemaSQL = `
	CREATE INDEX river_job_session ON {schema}.river_job ((metadata->>'session'), id);
	CREATE INDEX river_job_owner ON {schema}.river_job ((metadata->>'owner')) WHERE finalized_at IS NULL;
	CREATE TABLE {schema}.nanoagent_fleet (version integer NOT NULL, channel text NOT NULL)`

// migrate changes nothing, and needs no right to, if the schema is current.
func (c *Cluster) migrate(ctx context.Context) error {
	migrator, err := rivermigrate.New(riverpgxv5.New(c.pool), &rivermigrate.Config{Schema: c.opts.Schema, Logger: slog.New(slog.DiscardHandler)})
	// Some of River's steps must be committed before the next, so each has its own transaction.
	for done := false; !done && err == nil; {
		err = c.transact(ctx, func(tx pgx.Tx) (err error) {
			done, err = c.migrateStep(ctx, tx, migrator)
			return err
		})
	}
	if err != nil {
		return err
	}
	var version int
	err = c.pool.QueryRow(ctx, c.sql(`SELECT version, channel FROM {schema}.nanoagent_fleet`)).Scan(&version, &c.channel)
	if version > schemaVersion {
		return fmt.Errorf("it has format version %d, and this release reads up to %d: upgrade nanoagent", version, schemaVersion)
	}
	return err
}

func (c *Cluster) migrateStep(ctx context.Context, tx pgx.Tx, migrator *rivermigrate.Migrator[pgx.Tx]) (done bool, err error) {
	if _, err := tx.Exec(ctx, lockSQL, c.opts.Schema); err != nil {
		return false, err
	}
	var hasSchema, hasFleet, hasReplicas bool
	err = tx.QueryRow(ctx, `SELECT EXISTS (SELECT FROM pg_namespace WHERE nspname = $1::text),
		EXISTS (SELECT FROM pg_tables WHERE schemaname = $1::text AND tablename = 'nanoagent_fleet'),
		EXISTS (SELECT FROM pg_tables WHERE schemaname = $1::text AND tablename = 'nanoagent_replicas')`, c.opts.Schema).Scan(&hasSchema, &hasFleet, &hasReplicas)
	if err != nil {
		return false, err
	}
	if !hasSchema {
		_, err := tx.Exec(ctx, c.sql("CREATE SCHEMA {schema}"))
		return false, err
	}
	//nolint:staticcheck // Migrate cannot run under our lock; one step at a time avoids what MigrateTx is deprecated for
	res, err := migrator.MigrateTx(ctx, tx, rivermigrate.DirectionUp, &rivermigrate.MigrateOpts{MaxSteps: 1})
	if err != nil || len(res.Versions) > 0 {
		return false, err
	}
	if !hasReplicas { // an older release works beside it, so it needs no new version
		_, err := tx.Exec(ctx, c.sql(replicasSQL))
		return false, err
	}
	if hasFleet {
		return true, nil
	}
	if _, err := tx.Exec(ctx, c.sql(schemaSQL)); err != nil {
		return false, err
	}
	_, err = tx.Exec(ctx, c.sql(`INSERT INTO {schema}.nanoagent_fleet VALUES ($1::integer, $2::text)`), schemaVersion, "nanoagent_"+rand.Text())
	return true, err
}
