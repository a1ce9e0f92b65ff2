package engine

import (
	"context"
	"encoding/json"
	"iter"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/service"
)

// A request weighs its content plus taskBytes, so these bound their number too.
const (
	taskBytes     = 64 << 10
	maxOwnerBytes = 256 << 20
	maxTotalBytes = 1 << 30

	maxFailedSessions = 10_000

	// The log does not tell a crash from a failure that the client has heard of.
	// An old request may no longer be wanted, so it waits to be resumed.
	reviveWithin = time.Hour

	// wakeRetry is how soon a session is tried again if it could not be woken.
	wakeRetry = 30 * time.Second
)

// Local is the [service.Runner] of one process. Its queue is in memory, so a call
// returns only once its request is in the session's log, after those before it.
// A turn that an earlier process has just left open goes on when its session is next used,
// and so does one whose wait has timed out meanwhile.
type Local struct {
	engine  Engine
	logger  *slog.Logger
	workers sync.WaitGroup
	done    chan struct{} // closed once nothing runs
	finish  func()
	onErase EraseHooks

	mu     sync.Mutex
	closed bool
	queues map[nanoagent.Key][]*task           // the first is running
	failed map[nanoagent.Key][]service.Failure // an entry, even empty, keeps an open turn from being revived
	timers map[nanoagent.Key]*time.Timer       // each wakes its session when a wait times out
	owners map[string]int                      // weight queued
	total  int
}

type task struct {
	*Request
	claims []string
	weight int
	ctx    context.Context
	cancel context.CancelCauseFunc

	receipt *receipt   // guarded by the runner's mu
	wakeAt  *time.Time // see [Hooks.WakeAt]; nil until the run has said
}

// A receipt tells whoever made a request what became of it.
type receipt struct {
	settled chan struct{} // closed once the request is stored, or never will be
	err     error         // why not
}

func newReceipt() *receipt { return &receipt{settled: make(chan struct{})} }

func (r *receipt) isSettled() bool {
	select {
	case <-r.settled:
		return true
	default:
		return false
	}
}

// settle needs the runner's mu. Only its first call counts.
func (t *task) settle(err error) {
	if !t.receipt.isSettled() {
		t.receipt.err = err
		close(t.receipt.settled)
	}
}

// NewLocal returns a runner that has a goroutine for each busy session, and no other.
func NewLocal(agents AgentFunc, logger *slog.Logger) *Local {
	l := &Local{logger: logger, done: make(chan struct{}), queues: map[nanoagent.Key][]*task{},
		failed: map[nanoagent.Key][]service.Failure{}, timers: map[nanoagent.Key]*time.Timer{}, owners: map[string]int{}}
	l.finish = sync.OnceFunc(func() { close(l.done) })
	l.engine = Engine{Agents: agents, Backlog: l.backlog, Revive: l.revive, Wake: l.wake, WakeAt: l.wakeAt, Poll: 15 * time.Second}
	return l
}

// SetGrace replaces [DefaultGrace]. Call it before any other method.
func (l *Local) SetGrace(grace time.Duration) { l.engine.Grace = grace }

// Agent implements [service.Runner].
func (l *Local) Agent(ctx context.Context, owner string) (*nanoagent.Agent, error) {
	return l.engine.Agents(ctx, owner)
}

// Send implements [service.Runner].
func (l *Local) Send(ctx context.Context, key nanoagent.Key, msgs []nanoagent.Message) (string, error) {
	req, err := NewTurn(msgs)
	if err != nil {
		return "", err
	}
	return l.send(ctx, key, req)
}

// SendTyped implements [service.Runner].
func (l *Local) SendTyped(ctx context.Context, key nanoagent.Key, msgs []nanoagent.Message, answerSchema json.RawMessage) (string, error) {
	req, err := NewTypedTurn(msgs, answerSchema)
	if err != nil {
		return "", err
	}
	return l.send(ctx, key, req)
}

// Steer implements [service.Runner].
func (l *Local) Steer(ctx context.Context, key nanoagent.Key, msgs []nanoagent.Message) (string, error) {
	req, err := NewSteer(msgs)
	if err != nil {
		return "", err
	}
	return l.send(ctx, key, req)
}

func (l *Local) send(ctx context.Context, key nanoagent.Key, req *Request) (string, error) {
	if _, err := l.Status(ctx, key); err != nil { // so that an interrupted turn comes first
		return "", err
	}
	return req.TurnID, l.submit(ctx, key, req)
}

// Resume implements [service.Runner].
func (l *Local) Resume(ctx context.Context, key nanoagent.Key, decisions ...nanoagent.Decision) error {
	req, err := l.engine.NewResume(ctx, key, decisions)
	if err != nil {
		return err
	}
	return l.submit(ctx, key, req)
}

// Cancel implements [service.Runner].
func (l *Local) Cancel(ctx context.Context, key nanoagent.Key) error {
	return l.submit(ctx, key, &Request{Stop: true})
}

// Rewind implements [service.Runner].
func (l *Local) Rewind(ctx context.Context, key nanoagent.Key, turnID string) error {
	req, err := l.engine.NewRewind(ctx, key, turnID)
	if err != nil {
		return err
	}
	return l.submit(ctx, key, req)
}

// Reset implements [service.Runner].
func (l *Local) Reset(ctx context.Context, key nanoagent.Key) error {
	return l.submit(ctx, key, &Request{Stop: true, Reset: true})
}

// Fork implements [service.Runner].
func (l *Local) Fork(ctx context.Context, key, to nanoagent.Key, turnID string) error {
	return l.engine.Fork(ctx, key, to, turnID, l.done)
}

// SetMeta implements [service.Runner].
func (l *Local) SetMeta(ctx context.Context, key nanoagent.Key, changes map[string]string) error {
	if len(changes) == 0 {
		return nil
	}
	return l.submit(ctx, key, &Request{Meta: maps.Clone(changes)})
}

// Delete implements [service.Runner]. It has a place in the queue, so that no later turn passes it.
func (l *Local) Delete(ctx context.Context, key nanoagent.Key) error {
	return l.submit(ctx, key, &Request{Stop: true, Delete: true})
}

// OnErase implements [service.Runner].
func (l *Local) OnErase(hook service.EraseHook) (remove func()) { return l.onErase.Add(hook) }

// Erase implements [service.Runner].
func (l *Local) Erase(ctx context.Context, owner string) error {
	if err := l.onErase.Run(ctx, Digest(owner)); err != nil {
		return err
	}
	return Erase(ctx, l, owner, func() (ids []string, _ error) {
		l.mu.Lock()
		defer l.mu.Unlock()
		for _, key := range slices.AppendSeq(slices.Collect(maps.Keys(l.queues)), maps.Keys(l.failed)) {
			if key.Owner == owner {
				ids = append(ids, key.ID)
			}
		}
		return ids, nil
	})
}

// Status implements [service.Runner].
func (l *Local) Status(ctx context.Context, key nanoagent.Key) (service.Status, error) {
	return l.engine.Status(ctx, key)
}

// Follow implements [service.Runner].
func (l *Local) Follow(ctx context.Context, key nanoagent.Key, after string) iter.Seq2[service.Event, error] {
	return l.engine.Follow(ctx, key, after, l.done)
}

// Shutdown takes no more requests and waits for those it has. If ctx ends
// first it cancels them, waits for them to return or for the grace, and returns ctx's error.
// Then it stops the consolidations that are left.
func (l *Local) Shutdown(ctx context.Context) error {
	l.mu.Lock()
	l.closed = true
	for key := range l.timers {
		l.setTimer(key, time.Time{})
	}
	l.mu.Unlock()
	stop := context.AfterFunc(ctx, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		for key := range l.queues {
			l.drop(key, service.ErrClosed, func(*task) bool { return true })
		}
	})
	l.workers.Wait()
	l.engine.Close()
	l.finish()
	if !stop() {
		return ctx.Err()
	}
	return nil
}

// submit waits until req is stored. If ctx ends first, req keeps its place.
func (l *Local) submit(ctx context.Context, key nanoagent.Key, req *Request) error {
	l.mu.Lock()
	receipt, err := l.enqueue(ctx, key, req)
	l.mu.Unlock()
	if err != nil {
		return err
	}
	select {
	case <-receipt.settled:
		return receipt.err
	case <-ctx.Done():
		return ctx.Err()
	}
}
