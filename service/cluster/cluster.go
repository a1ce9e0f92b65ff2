// Package cluster runs turns on a fleet of replicas that share PostgreSQL.
//
// Each turn is a River job, and any worker may take it. Turns of one session
// run one at a time, in the order in which they were committed. When a worker
// dies, another resumes its turns from their logs. A paused turn has no job.
// The agent's Store and Memory must be shared too: see package pgstore.
package cluster

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"regexp"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/service/internal/engine"
	"github.com/nanoagent/nanoagent/service/turns"
)

// Options configure a [Cluster]. Set one of Agent and AgentFor, alike on every replica.
type Options struct {
	Agent *nanoagent.Agent // serves every owner

	// AgentFor is Agent by owner. It is called for every request and turn, so it should be cheap.
	AgentFor func(ctx context.Context, owner string) (*nanoagent.Agent, error)

	Workers   int        // turns at once on this replica; 0 means 100
	Schedules []Schedule // the same on every replica that is started

	// MaxQueued is how many turns one owner may have unfinished, across the fleet.
	// Past it, Send fails with [turns.ErrFull]. Those sent while the owner has as
	// many as Workers wait until other owners' turns have a worker. 0 means 1,000.
	MaxQueued int

	// Takeover is how long a worker may be silent before its turns go to
	// another, which then waits for the store's lease to run out too. A turn
	// itself may take far longer. 0 means 15 seconds; the least is 1.
	Takeover time.Duration

	// Attempts is how often a turn is begun, counting deaths of its worker and
	// passing faults of the vendor or the database, before it is given up and
	// the session moves on. The waits double from 1 to 30 seconds. 0 means 8.
	Attempts int

	TurnTimeout time.Duration // gives up a turn whose attempt runs this long; 0 means 1 hour

	// Direct reaches PostgreSQL without a pooler, for two connections that
	// LISTEN. Behind PgBouncer and without it, replicas poll instead: all works,
	// but a follower on another replica gets whole messages and no live text.
	Direct *pgxpool.Pool

	// Schema holds River's tables. Do not share it with another River client,
	// which would discard these jobs. "" means "nanoagent_cluster".
	Schema string

	Logger *slog.Logger // gets failures and River's warnings; nil means Agent.Logger, or none
}

// A Cluster is one replica's part of the fleet.
type Cluster struct {
	opts   Options
	pool   *pgxpool.Pool
	river  *river.Client[pgx.Tx]
	engine engine.Engine
	id     string // of this replica
	outbox outbox
	check  chan struct{} // asks for a heartbeat now

	closePool func() // if pool is our own

	life       context.Context // of the background goroutines
	end        context.CancelFunc
	background sync.WaitGroup

	lifecycle sync.Mutex // held by Start and Shutdown
	started   bool

	mu      sync.Mutex
	running map[*attempt]bool
}

var _ turns.Runner = (*Cluster)(nil)

// Open migrates the schema, which several replicas may do at once, and joins
// the fleet. The replica can then send and follow turns; [Cluster.Start] makes
// it run them too. Call [Cluster.Shutdown] before closing pool.
func Open(ctx context.Context, pool *pgxpool.Pool, opts Options) (*Cluster, error) {
	c := &Cluster{opts: opts.withDefaults(), pool: pool, id: rand.Text(),
		check: make(chan struct{}, 1), running: map[*attempt]bool{}, closePool: func() {}}
	c.life, c.end = context.WithCancel(context.Background())
	if err := c.open(ctx); err != nil {
		_ = c.Shutdown(ctx) // nothing runs yet, so it cannot fail
		return nil, fmt.Errorf("cluster: %w", err)
	}
	return c, nil
}

func (c *Cluster) open(ctx context.Context) error {
	agents, err := engine.Agents(c.opts.Agent, c.opts.AgentFor)
	if err = errors.Join(err, c.opts.check()); err != nil {
		return err
	}
	if c.pool == nil {
		return errors.New("the pool is nil")
	}
	if err := c.connect(ctx); err != nil {
		return err
	}
	if c.river, err = c.newRiver(); err != nil {
		return err
	}
	if err := c.migrate(ctx); err != nil {
		return fmt.Errorf("migrating schema %s: %w", c.opts.Schema, err)
	}
	c.engine = engine.Engine{Agents: agents, Backlog: c.backlog, Poll: time.Second, Logger: c.opts.Logger}
	if c.opts.Direct == nil {
		return nil
	}
	conn, err := c.subscribe(ctx)
	if err != nil {
		return fmt.Errorf("listening: %w", err)
	}
	c.outbox.filled = make(chan struct{}, 1)
	c.engine.Relay, c.engine.Poll = c.outbox.add, 15*time.Second
	c.background.Go(func() { c.listen(conn) })
	c.background.Go(c.broadcast)
	return nil
}

func (o Options) withDefaults() Options {
	o.Workers = cmp.Or(o.Workers, 100)
	o.MaxQueued = cmp.Or(o.MaxQueued, 1000)
	o.Takeover = cmp.Or(o.Takeover, 15*time.Second)
	o.Attempts = cmp.Or(o.Attempts, 8)
	o.TurnTimeout = cmp.Or(o.TurnTimeout, time.Hour)
	o.Schema = cmp.Or(o.Schema, "nanoagent_cluster")
	if o.Logger == nil && o.Agent != nil {
		o.Logger = o.Agent.Logger
	}
	o.Logger = cmp.Or(o.Logger, slog.New(slog.DiscardHandler))
	return o
}

// The name and a suffix must fit the 63 bytes of a channel's name.
var schemaName = regexp.MustCompile(`^[a-z_][a-z0-9_]{0,39}$`)

func (o Options) check() error {
	switch {
	case !schemaName.MatchString(o.Schema):
		return errors.New("Options.Schema must be up to 40 of a-z, 0-9 and _, not led by a digit")
	case o.Takeover < time.Second:
		return errors.New("Options.Takeover must be at least a second")
	case o.Workers < 0 || o.MaxQueued < 0 || o.TurnTimeout < 0:
		return errors.New("Options.Workers, Options.MaxQueued and Options.TurnTimeout cannot be negative")
	case o.Attempts < 0 || o.Attempts > maxAttempts:
		return fmt.Errorf("Options.Attempts must be from 1 to %d", maxAttempts)
	}
	return checkSchedules(o.Schedules)
}

// Start makes this replica run turns and schedules, until [Cluster.Shutdown].
// They get ctx's values, but do not end with it.
func (c *Cluster) Start(ctx context.Context) error {
	c.lifecycle.Lock()
	defer c.lifecycle.Unlock()
	if c.life.Err() != nil {
		return turns.ErrClosed
	}
	if c.started {
		return nil
	}
	if err := c.river.Start(context.WithoutCancel(ctx)); err != nil {
		return fmt.Errorf("cluster: starting River: %w", err)
	}
	c.started = true
	c.background.Go(func() { c.every(c.opts.Takeover/5, c.check, "heartbeat", c.heartbeat) })
	c.background.Go(func() { c.every(c.opts.Takeover/5, nil, "takeover", c.takeOver) })
	c.background.Go(func() { c.every(c.opts.Takeover, nil, "releasing stranded turns", c.releaseStranded) })
	if len(c.opts.Schedules) > 0 {
		c.background.Go(func() { c.every(time.Second, nil, "planning schedules", c.planner()) })
	}
	return nil
}

// Shutdown takes no more turns and waits for those that run here. If ctx ends
// first it cancels them, for another replica to resume at once, waits for them
// to return, and returns ctx's error. Followers end, and no goroutine is left.
func (c *Cluster) Shutdown(ctx context.Context) (err error) {
	c.lifecycle.Lock()
	defer c.lifecycle.Unlock()
	if c.started {
		if err = c.river.Stop(ctx); err != nil {
			_ = c.river.StopAndCancel(context.WithoutCancel(ctx)) // it fails only when its context ends
			<-c.river.Stopped()
		}
		c.started = false
	}
	c.end()
	c.background.Wait()
	c.closePool()
	return err
}

// every calls f now, at each interval and when poked, until the cluster ends.
func (c *Cluster) every(interval time.Duration, poke <-chan struct{}, what string, f func(context.Context) error) {
	for tick := time.Tick(interval); ; {
		ctx, cancel := context.WithTimeout(c.life, queryTimeout)
		c.warn(what, f(ctx))
		cancel()
		select {
		case <-tick:
		case <-poke:
		case <-c.life.Done():
			return
		}
	}
}

func (c *Cluster) warn(what string, err error) {
	if err != nil && c.life.Err() == nil {
		c.opts.Logger.Warn("cluster: "+what+" failed", "error", err)
	}
}

// Agent implements [turns.Runner].
func (c *Cluster) Agent(ctx context.Context, owner string) (*nanoagent.Agent, error) {
	return c.engine.Agents(ctx, owner)
}

// Send implements [turns.Runner]. Once it returns, the turn survives any crash.
// After an error it may still have been queued: give the message an ID, and send it again.
func (c *Cluster) Send(ctx context.Context, key nanoagent.Key, msgs []nanoagent.Message) (turnID string, err error) {
	req, err := engine.NewTurn(msgs)
	if err != nil {
		return "", err
	}
	return req.TurnID, c.submit(ctx, key, req)
}

// SendTx is [Cluster.Send] inside the host's transaction: the turn runs if and
// when tx commits. Until tx ends, the session's other turns wait, so keep it
// short. After an error, roll tx back.
func (c *Cluster) SendTx(ctx context.Context, tx pgx.Tx, key nanoagent.Key, msgs []nanoagent.Message) (turnID string, err error) {
	req, err := engine.NewTurn(msgs)
	if err != nil {
		return "", err
	}
	return req.TurnID, c.enqueue(ctx, tx, key, req)
}

// Resume implements [turns.Runner].
func (c *Cluster) Resume(ctx context.Context, key nanoagent.Key, decisions ...nanoagent.Decision) error {
	req, err := c.engine.NewResume(ctx, key, decisions)
	if err != nil {
		return err
	}
	return c.submit(ctx, key, req)
}

// Cancel implements [turns.Runner], for a turn on any replica.
func (c *Cluster) Cancel(ctx context.Context, key nanoagent.Key) error {
	defer engine.Signal(c.check)
	return c.submit(ctx, key, &engine.Request{Stop: true})
}

// Status implements [turns.Runner].
func (c *Cluster) Status(ctx context.Context, key nanoagent.Key) (turns.Status, error) {
	return c.engine.Status(ctx, key)
}

// Follow implements [turns.Runner], for a turn on any replica.
func (c *Cluster) Follow(ctx context.Context, key nanoagent.Key, after string) iter.Seq2[turns.Event, error] {
	return c.engine.Follow(ctx, key, after, c.life.Done())
}
