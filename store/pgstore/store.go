// Package pgstore keeps sessions and memory in PostgreSQL, so that any number of
// replicas can serve the same conversations.
//
// A turn holds a lease, which is a row that it renews, and no connection. A small
// pool therefore serves many turns, directly or through PgBouncer in transaction
// mode. The tables are named nanoagent_* and need no extension.
package pgstore

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/keylock"
	"github.com/nanoagent/nanoagent/internal/retry"
)

const (
	defaultLease = 30 * time.Second
	minLease     = 100 * time.Millisecond

	// patience is how long a call that holds no lease bears with a failing database.
	patience = 2 * time.Second
)

// Options tune a [Store]. The zero value is ready to use.
type Options struct {
	// Lease is how long a session stays held after its holder was last heard from,
	// and so how long it waits for a replica that has died. A turn that cannot
	// reach the database for over half of it may be cancelled. 0 means 30 seconds.
	Lease time.Duration
}

// A Store is both a [nanoagent.SessionStore] and a [nanoagent.Memory].
// Between calls and leases it runs nothing, so there is nothing to close.
type Store struct {
	pool  *pgxpool.Pool
	lease time.Duration
	mode  pgx.QueryExecMode

	// Goroutines queue here, so that only one for each key asks the database.
	holders keylock.Locks[nanoagent.Key]
	editors keylock.Locks[string]
}

// Open returns the store on the host's pool, after making or upgrading its tables
// in the first schema of the search path. Replicas may call it at once. If the
// tables are up to date, it needs no right to change them.
func Open(ctx context.Context, pool *pgxpool.Pool, opts Options) (*Store, error) {
	if pool == nil {
		return nil, errors.New("pgstore: the pool is nil")
	}
	s := &Store{pool: pool, lease: cmp.Or(opts.Lease, defaultLease), mode: pgx.QueryExecModeCacheDescribe}
	if s.lease < minLease {
		return nil, fmt.Errorf("pgstore: Options.Lease is %v, and must be at least %v", s.lease, minLease)
	}
	// Neither mode names its statements, which PgBouncer would lose.
	if pool.Config().ConnConfig.DescriptionCacheCapacity == 0 {
		s.mode = pgx.QueryExecModeExec
	}
	if err := s.migrate(ctx); err != nil {
		return nil, fmt.Errorf("pgstore: preparing the tables: %w", err)
	}
	return s, nil
}

// A db is the pool or a transaction.
type db interface {
	Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error)
	Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error)
}

// exec runs a statement once, and returns how many rows it changed.
func (s *Store) exec(ctx context.Context, db db, sql string, args ...any) (int64, error) {
	tag, err := db.Exec(ctx, sql, append([]any{s.mode}, args...)...)
	return tag.RowsAffected(), err
}

// query runs a statement once, and returns its rows with the connection freed.
func query[T any](ctx context.Context, s *Store, db db, to pgx.RowToFunc[T], sql string, args ...any) ([]T, error) {
	rows, err := db.Query(ctx, sql, append([]any{s.mode}, args...)...)
	if err != nil {
		return nil, err
	}
	return pgx.CollectRows(rows, to)
}

// read is query for a statement that can safely be sent again.
func read[T any](ctx context.Context, s *Store, to pgx.RowToFunc[T], sql string, args ...any) (rows []T, err error) {
	err = persist(ctx, patience, func() (err error) {
		rows, err = query(ctx, s, s.pool, to, sql, args...)
		return err
	})
	return rows, err
}

// write is exec for a statement that can safely be sent again.
func (s *Store) write(ctx context.Context, sql string, args ...any) (changed int64, err error) {
	err = persist(ctx, patience, func() (err error) {
		changed, err = s.exec(ctx, s.pool, sql, args...)
		return err
	})
	return changed, err
}

// persist calls try until its error is not transient, ctx ends, or it has failed for limit.
func persist(ctx context.Context, limit time.Duration, try func() error) error {
	var since time.Time
	for wait := 2 * time.Millisecond; ; wait = min(2*wait, 200*time.Millisecond) {
		err := try()
		if !transient(err) || ctx.Err() != nil {
			return err
		}
		if since.IsZero() {
			since = time.Now()
		} else if time.Since(since) > limit {
			return err
		}
		if !retry.Sleep(ctx, wait) {
			return errors.Join(ctx.Err(), err)
		}
	}
}

// transient reports whether err is that of a restart, a failover or a broken network.
func transient(err error) bool {
	if e, ok := errors.AsType[*pgconn.PgError](err); ok {
		const connection, shutdown, tooManyClients, readOnly = "08", "57P", "53300", "25006"
		return rolledBack(err) || slices.ContainsFunc([]string{connection, shutdown, tooManyClients, readOnly},
			func(code string) bool { return strings.HasPrefix(e.Code, code) })
	}
	_, network := errors.AsType[net.Error](err)
	return network || pgconn.SafeToRetry(err) || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
}

// rolledBack reports whether a statement lost a race, as it can where the
// database's default isolation is stricter than read committed.
func rolledBack(err error) bool {
	e, ok := errors.AsType[*pgconn.PgError](err)
	return ok && (e.Code == "40001" || e.Code == "40P01")
}

// hash is unique to a list of strings, wherever their boundaries fall.
func hash(parts ...string) []byte {
	h := sha256.New()
	for _, p := range parts {
		h.Write(binary.BigEndian.AppendUint64(nil, uint64(len(p))))
		h.Write([]byte(p))
	}
	return h.Sum(nil)
}

func keyHash(key nanoagent.Key) []byte { return hash(key.Owner, key.ID) }
