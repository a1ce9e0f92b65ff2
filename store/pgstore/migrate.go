package pgstore

import (
	"context"
	"embed"
	"fmt"

	"github.com/jackc/pgx/v5"
)

//go:embed migrations/*.sql
var migrations embed.FS

const (
	schemaVersion = 3
	migrationLock = 0x6e616e6f6167656e // "nanoagen"
)

func (s *Store) migrate(ctx context.Context) error {
	return persist(ctx, patience, func() error {
		return s.inTx(ctx, func(tx pgx.Tx) error {
			// A lock that ends with the transaction is one that PgBouncer can keep.
			if _, err := s.exec(ctx, tx, `SELECT pg_advisory_xact_lock($1)`, int64(migrationLock)); err != nil {
				return err
			}
			version, err := s.version(ctx, tx)
			if version > schemaVersion {
				return fmt.Errorf("they have format version %d, and this release reads up to %d: upgrade nanoagent", version, schemaVersion)
			}
			for ; err == nil && version < schemaVersion; version++ {
				err = s.upgrade(ctx, tx, version+1)
			}
			return err
		})
	})
}

// inTx runs fn in a transaction whose statements see what others have committed meanwhile.
func (s *Store) inTx(ctx context.Context, fn func(pgx.Tx) error) error {
	return pgx.BeginTxFunc(ctx, s.pool, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, fn)
}

func (s *Store) version(ctx context.Context, tx pgx.Tx) (int, error) {
	// Not to_regclass, whose cache may be from before the wait for the lock.
	tables, err := s.exec(ctx, tx, `
		SELECT FROM pg_tables WHERE tablename = 'nanoagent_migrations' AND schemaname = current_schema()`)
	if err != nil || tables == 0 {
		return 0, err
	}
	versions, err := query(ctx, s, tx, pgx.RowTo[int], `SELECT coalesce(max(version), 0) FROM nanoagent_migrations`)
	if err != nil {
		return 0, err
	}
	return versions[0], nil
}

func (s *Store) upgrade(ctx context.Context, tx pgx.Tx, to int) error {
	script, err := migrations.ReadFile(fmt.Sprintf("migrations/%03d.sql", to))
	if err != nil {
		return err
	}
	if _, err := tx.Exec(ctx, string(script)); err != nil {
		return fmt.Errorf("version %d: %w", to, err)
	}
	_, err = s.exec(ctx, tx, `INSERT INTO nanoagent_migrations (version) VALUES ($1)`, to)
	return err
}
