package cluster

import (
	"cmp"
	"context"
	"log/slog"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
)

const (
	turnQueue     = "turns"
	wakeQueue     = "wakes"
	scheduleQueue = "schedules" // apart, so that a backlog of turns delays no schedule

	maxAttempts  = 1000
	queryTimeout = 10 * time.Second
)

func (c *Cluster) newRiver() (*river.Client[pgx.Tx], error) {
	workers := river.NewWorkers()
	river.AddWorker(workers, river.WorkFunc(c.workTurn))
	river.AddWorker(workers, river.WorkFunc(c.workWake))
	river.AddWorker(workers, river.WorkFunc(c.workSchedule))
	config := &river.Config{
		Schema:  c.opts.Schema,
		Workers: workers,
		Queues: map[string]river.QueueConfig{
			turnQueue: {MaxWorkers: c.opts.Workers},
			wakeQueue: {MaxWorkers: c.opts.Workers, FetchPollInterval: time.Second},
			// Each holds a connection while it runs.
			scheduleQueue: {MaxWorkers: max(1, int(c.pool.Config().MaxConns)/4), FetchPollInterval: time.Second},
		},
		FetchCooldown: 10 * time.Millisecond,
		// River's rescuer goes by a job's age, so it would either wait an hour or
		// take long turns for dead. This turns it off; heartbeats take its place.
		JobTimeout:  -1,
		MaxAttempts: 2 * maxAttempts, // workers give up first, and release the session
		RetryPolicy: backoff{},
		Logger:      slog.New(warnings{c.opts.Logger.Handler()}),
	}
	if c.opts.Direct == nil {
		config.PollOnly, config.FetchPollInterval = true, 100*time.Millisecond
	}
	return river.NewClient[pgx.Tx](driver{riverpgxv5.New(c.pool), c.opts.Direct}, config)
}

// A driver listens on a pool of its own.
type driver struct {
	*riverpgxv5.Driver
	direct *pgxpool.Pool
}

func (d driver) GetListener(params *riverdriver.GetListenenerParams) riverdriver.Listener {
	return riverpgxv5.New(d.direct).GetListener(params)
}

// warnings keeps River's periodic counts out of the host's log.
type warnings struct{ slog.Handler }

func (w warnings) Enabled(ctx context.Context, level slog.Level) bool {
	return level >= slog.LevelWarn && w.Handler.Enabled(ctx, level)
}

// connect finds out whether a pooler is in the way. Through one, LISTEN seems to
// work and hears nothing; but it also makes up each connection's process id.
func (c *Cluster) connect(ctx context.Context) error {
	var pooled bool
	err := c.pool.AcquireFunc(ctx, func(conn *pgxpool.Conn) error {
		var pid int64
		err := conn.QueryRow(ctx, "SELECT pg_backend_pid()", pgx.QueryExecModeExec).Scan(&pid)
		pooled = pid != int64(conn.Conn().PgConn().PID())
		return err
	})
	if err != nil {
		return err
	}
	if !pooled {
		c.opts.Direct = cmp.Or(c.opts.Direct, c.pool)
		return nil
	}
	// River's statements go as the pool says, and older poolers lose named ones.
	if config := c.pool.Config(); config.ConnConfig.DefaultQueryExecMode == pgx.QueryExecModeCacheStatement {
		config.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
		if c.pool, err = pgxpool.NewWithConfig(c.life, config); err != nil {
			return err
		}
		c.closePool = c.pool.Close
	}
	return nil
}

// sql puts the schema's name in a statement.
func (c *Cluster) sql(statement string) string {
	return strings.ReplaceAll(statement, "{schema}", pgx.Identifier{c.opts.Schema}.Sanitize())
}

// transact runs f in a transaction whose locks do not outlast a frozen process.
func (c *Cluster) transact(ctx context.Context, f func(pgx.Tx) error) error {
	begin := "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '15s'"
	return pgx.BeginTxFunc(ctx, c.pool, pgx.TxOptions{BeginQuery: begin}, f)
}
