// Package cluster runs turns on a fleet of replicas that share PostgreSQL.
//
// Each turn is a River job, and any worker may take it. Turns of one session
// run one at a time, in the order in which they were committed. When a worker
// dies, another resumes its turns from their logs. A paused turn has no job,
// but for one that wakes it if a wait has a time-out.
// The agent's Store and Memory must be shared too: see package pgstore.
//
// A [Cluster] is a [service.Runner]. Give it to package httpapi, or call it yourself.
package cluster

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/service"
	"github.com/nanoagent/nanoagent/service/internal/engine"
)

// A Cluster is one replica's part of the fleet.
type Cluster struct {
	opts    Options
	pool    *pgxpool.Pool
	river   *river.Client[pgx.Tx]
	engine  engine.Engine
	id      string // of this replica
	channel string // on which replicas tell each other of updates
	outbox  outbox
	check   chan struct{} // asks for a heartbeat now

	erasures erasures

	closePool func() // if pool is our own

	life       context.Context // of the background goroutines
	end        context.CancelFunc
	background sync.WaitGroup

	lifecycle sync.Mutex // held by Start and Shutdown
	started   bool

	mu      sync.Mutex
	running map[*attempt]bool
}

var _ service.Runner = (*Cluster)(nil)

// Open migrates the schema, which several replicas may do at once, and joins
// the fleet. The replica can then send and follow turns; [Cluster.Start] makes
// it run them too. Call [Cluster.Shutdown] before closing pool.
func Open(ctx context.Context, pool *pgxpool.Pool, opts Options) (*Cluster, error) {
	c := &Cluster{opts: opts.withDefaults(), pool: pool, id: rand.Text(),
		check: make(chan struct{}, 1), running: map[*attempt]bool{}, closePool: func() {}}
	c.erasures.asked = make(chan struct{}, 1)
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
	c.engine = engine.Engine{Agents: agents, Backlog: c.backlog, Wake: c.wake, Grace: c.opts.Grace, Poll: time.Second}
	c.engine.Consolidations.Claim = c.claimConsolidation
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

// Start makes this replica run turns and schedules, until [Cluster.Shutdown].
// They get ctx's values, but do not end with it.
func (c *Cluster) Start(ctx context.Context) error {
	c.lifecycle.Lock()
	defer c.lifecycle.Unlock()
	if c.life.Err() != nil {
		return service.ErrClosed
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
// to return, and returns ctx's error. Consolidations are stopped, followers end, and no goroutine is left
// but those of turns that outlasted [Options.Grace].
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
	c.engine.Close()
	c.end()
	c.background.Wait()
	c.checkOut(ctx)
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

// Agent implements [service.Runner].
func (c *Cluster) Agent(ctx context.Context, owner string) (*nanoagent.Agent, error) {
	return c.engine.Agents(ctx, owner)
}

// Send implements [service.Runner]. Once it returns, the turn survives any crash.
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
	_, err = c.enqueue(ctx, tx, key, req)
	return req.TurnID, err
}

// SendTyped implements [service.Runner].
func (c *Cluster) SendTyped(ctx context.Context, key nanoagent.Key, msgs []nanoagent.Message, answerSchema json.RawMessage) (turnID string, err error) {
	req, err := engine.NewTypedTurn(msgs, answerSchema)
	if err != nil {
		return "", err
	}
	return req.TurnID, c.submit(ctx, key, req)
}

// Steer implements [service.Runner], for a turn on any replica.
func (c *Cluster) Steer(ctx context.Context, key nanoagent.Key, msgs []nanoagent.Message) (id string, err error) {
	req, err := engine.NewSteer(msgs)
	if err != nil {
		return "", err
	}
	return req.TurnID, c.submit(ctx, key, req)
}

// Resume implements [service.Runner].
func (c *Cluster) Resume(ctx context.Context, key nanoagent.Key, decisions ...nanoagent.Decision) error {
	req, err := c.engine.NewResume(ctx, key, decisions)
	if err != nil {
		return err
	}
	return c.submit(ctx, key, req)
}

// Cancel implements [service.Runner], for a turn on any replica.
func (c *Cluster) Cancel(ctx context.Context, key nanoagent.Key) error {
	defer engine.Signal(c.check)
	return c.submit(ctx, key, &engine.Request{Stop: true})
}

// Rewind implements [service.Runner]. It returns once the rewind is queued.
func (c *Cluster) Rewind(ctx context.Context, key nanoagent.Key, turnID string) error {
	req, err := c.engine.NewRewind(ctx, key, turnID)
	if err != nil {
		return err
	}
	defer engine.Signal(c.check)
	return c.submit(ctx, key, req)
}

// Reset implements [service.Runner]. It returns once the reset is queued.
func (c *Cluster) Reset(ctx context.Context, key nanoagent.Key) error {
	defer engine.Signal(c.check)
	return c.submit(ctx, key, &engine.Request{Stop: true, Reset: true})
}

// Fork implements [service.Runner]. This replica makes the copy itself.
func (c *Cluster) Fork(ctx context.Context, key, to nanoagent.Key, turnID string) error {
	return c.engine.Fork(ctx, key, to, turnID, c.life.Done())
}

// SetMeta implements [service.Runner]. It returns once the change is queued.
func (c *Cluster) SetMeta(ctx context.Context, key nanoagent.Key, changes map[string]string) error {
	if len(changes) == 0 {
		return nil
	}
	return c.submit(ctx, key, &engine.Request{Meta: changes})
}

// Delete implements [service.Runner].
func (c *Cluster) Delete(ctx context.Context, key nanoagent.Key) error {
	if c.life.Err() != nil {
		return service.ErrClosed
	}
	// A stop that is not due yet heads the queue, so that no later turn passes the
	// delete. If this replica dies, a worker takes it, and the session moves on.
	var barrier int64
	err := c.transact(ctx, func(tx pgx.Tx) (err error) {
		barrier, err = c.enqueue(ctx, tx, key, &engine.Request{Stop: true, Delete: true})
		return err
	})
	if err != nil {
		return fmt.Errorf("cluster: dropping the session's queue: %w", err)
	}
	engine.Signal(c.check)
	defer c.engine.Changed(key)
	if err := c.engine.Delete(ctx, key); err != nil { // the stop must still close the cancelled turn
		return errors.Join(err, c.hasten(ctx, barrier, engine.Name(key)))
	}
	return c.finish(ctx, barrier, key, jobFailure{}, new(time.Time))
}

// Status implements [service.Runner].
func (c *Cluster) Status(ctx context.Context, key nanoagent.Key) (service.Status, error) {
	return c.engine.Status(ctx, key)
}

// Follow implements [service.Runner], for a turn on any replica.
func (c *Cluster) Follow(ctx context.Context, key nanoagent.Key, after string) iter.Seq2[service.Event, error] {
	return c.engine.Follow(ctx, key, after, c.life.Done())
}
