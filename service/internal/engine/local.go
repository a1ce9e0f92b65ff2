package engine

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/service"
	"github.com/nanoagent/nanoagent/service/internal/errcode"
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
)

// Local is the [service.Runner] of one process. Its queue is in memory, so a call
// returns only once its request is in the session's log, after those before it.
// A turn that an earlier process has just left open goes on when its session is next used.
type Local struct {
	engine  Engine
	logger  *slog.Logger
	workers sync.WaitGroup
	done    chan struct{} // closed once nothing runs
	finish  func()

	mu     sync.Mutex
	closed bool
	queues map[nanoagent.Key][]*task           // the first is running
	failed map[nanoagent.Key][]service.Failure // an entry, even empty, keeps an open turn from being revived
	owners map[string]int                      // weight queued
	total  int
}

type task struct {
	*Request
	claims []string
	weight int
	ctx    context.Context
	cancel context.CancelCauseFunc

	once    sync.Once
	settled chan struct{} // closed once the request is stored, or never will be
	err     error         // why not
}

func (t *task) settle(err error) {
	t.once.Do(func() {
		t.err = err
		close(t.settled)
	})
}

// NewLocal returns a runner that has a goroutine for each busy session, and no other.
func NewLocal(agents AgentFunc, logger *slog.Logger) *Local {
	l := &Local{logger: logger, done: make(chan struct{}), queues: map[nanoagent.Key][]*task{},
		failed: map[nanoagent.Key][]service.Failure{}, owners: map[string]int{}}
	l.finish = sync.OnceFunc(func() { close(l.done) })
	l.engine = Engine{Agents: agents, Backlog: l.backlog, Revive: l.revive, Poll: 15 * time.Second}
	return l
}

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

// Delete implements [service.Runner]. It has a place in the queue, so that no later turn passes it.
func (l *Local) Delete(ctx context.Context, key nanoagent.Key) error {
	return l.submit(ctx, key, &Request{Stop: true, Delete: true})
}

// Erase implements [service.Runner].
func (l *Local) Erase(ctx context.Context, owner string) error {
	var ids []string
	l.mu.Lock()
	for _, key := range slices.AppendSeq(slices.Collect(maps.Keys(l.queues)), maps.Keys(l.failed)) {
		if key.Owner == owner {
			ids = append(ids, key.ID)
		}
	}
	l.mu.Unlock()
	return Erase(ctx, l, owner, ids)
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
// first it cancels them, waits for them to return, and returns ctx's error.
func (l *Local) Shutdown(ctx context.Context) error {
	l.mu.Lock()
	l.closed = true
	l.mu.Unlock()
	stop := context.AfterFunc(ctx, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		for key := range l.queues {
			l.abandon(key, service.ErrClosed)
		}
	})
	l.workers.Wait()
	l.finish()
	if !stop() {
		return ctx.Err()
	}
	return nil
}

// submit waits until req is stored. If ctx ends first, req keeps its place.
func (l *Local) submit(ctx context.Context, key nanoagent.Key, req *Request) error {
	l.mu.Lock()
	t, err := l.enqueue(ctx, key, req)
	l.mu.Unlock()
	if err != nil {
		return err
	}
	select {
	case <-t.settled:
		return t.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// revive resumes an interrupted turn, unless this process has tried it already.
func (l *Local) revive(ctx context.Context, key nanoagent.Key, turnID string) bool {
	if !l.recent(ctx, key) {
		return false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if _, tried := l.failed[key]; tried || len(l.queues[key]) > 0 {
		return len(l.queues[key]) > 0
	}
	if _, err := l.enqueue(ctx, key, &Request{TurnID: turnID}); err != nil {
		return false
	}
	l.remember(key)
	return true
}

func (l *Local) recent(ctx context.Context, key nanoagent.Key) bool {
	agent, err := l.Agent(ctx, key.Owner)
	if err != nil {
		return false
	}
	tail, err := agent.Store.Tail(ctx, key)
	return err == nil && len(tail) > 0 && time.Since(tail[len(tail)-1].Time) < reviveWithin
}

// enqueue returns the task that stores req, which may be an earlier one.
func (l *Local) enqueue(ctx context.Context, key nanoagent.Key, req *Request) (*task, error) {
	if l.closed {
		return nil, service.ErrClosed
	}
	if req.Stop {
		l.abandon(key, nanoagent.ErrStopped)
	}
	for _, t := range l.queues[key] {
		if t.ctx.Err() == nil && (req.Stop && (t.Delete || !req.Delete) || len(req.Messages) > 0 && t.TurnID == req.TurnID) {
			return t, nil
		}
	}
	t := &task{Request: req, claims: req.Claims(), weight: weigh(req), settled: make(chan struct{})}
	if !req.Stop && len(req.Messages)+len(req.Decisions) == 0 { // its turn is in the log already
		t.settle(nil)
	}
	if !req.Stop || !req.Delete && len(l.queues[key]) == 0 { // a stop is never refused while there is work to stop
		if ok, err := l.admit(key, t); !ok {
			t.settle(err)
			return t, err
		}
	}
	t.ctx, t.cancel = context.WithCancelCause(context.WithoutCancel(ctx))
	l.charge(key.Owner, t.weight)
	delete(l.failed, key)
	if l.queues[key] = append(l.queues[key], t); len(l.queues[key]) == 1 {
		l.workers.Go(func() { l.work(key, t) })
	}
	l.engine.Changed(key)
	return t, nil
}

func (l *Local) admit(key nanoagent.Key, t *task) (bool, error) {
	ok, err := t.Admit(l.describe(key))
	if ok && (l.owners[key.Owner]+t.weight > maxOwnerBytes || l.total+t.weight > maxTotalBytes) {
		return false, fmt.Errorf("%w in this process", service.ErrFull)
	}
	return ok, err
}

func weigh(req *Request) int {
	return taskBytes + messageBytes(req.Messages) + decisionBytes(req.Decisions)
}

func (l *Local) charge(owner string, weight int) {
	l.total += weight
	if l.owners[owner] += weight; l.owners[owner] == 0 {
		delete(l.owners, owner)
	}
}

// abandon cancels the session's running task and drops the others. One stop spares another.
func (l *Local) abandon(key nanoagent.Key, cause error) {
	queue := l.queues[key]
	if len(queue) == 0 {
		return
	}
	running := queue[0]
	l.queues[key] = slices.DeleteFunc(queue, func(t *task) bool {
		if t.Stop && errors.Is(cause, nanoagent.ErrStopped) {
			return false
		}
		if t.cancel(cause); t == running {
			return false
		}
		t.settle(cause)
		l.charge(key.Owner, -t.weight)
		return true
	})
}

func (l *Local) work(key nanoagent.Key, t *task) {
	for t != nil {
		err := l.engine.Run(t.ctx, key, t.Request, Hooks{Stored: func() {
			if !t.Stop { // which is done only when Run is
				t.settle(nil)
			}
		}})
		if t.Delete { // even if a damaged log or a full disk failed the stop
			err = l.engine.Delete(t.ctx, key)
		}
		if err != nil && t.ctx.Err() == nil {
			l.logger.ErrorContext(t.ctx, "turn failed", "owner", key.Owner, "session", key.ID, "turn", t.TurnID, "error", err)
		}
		t = l.next(key, t, err)
	}
}

// remember adds to the session's failures, at the cost of another's if need be.
func (l *Local) remember(key nanoagent.Key, failures ...service.Failure) {
	for other := range l.failed {
		if len(l.failed) < maxFailedSessions {
			break
		}
		delete(l.failed, other)
	}
	l.failed[key] = append(l.failed[key], failures...)
}

// next retires t, and returns the task after it.
func (l *Local) next(key nanoagent.Key, t *task, err error) *task {
	l.mu.Lock()
	defer l.mu.Unlock()
	defer l.engine.Changed(key)
	switch {
	case err != nil && t.ctx.Err() != nil:
		err = context.Cause(t.ctx)
	case err != nil && t.Delete: // no turn failed, but none may be revived
		l.remember(key)
	case err != nil:
		l.remember(key, Failure(t.TurnID, errcode.ForClient(err)))
	case t.Delete:
		delete(l.failed, key)
	}
	t.settle(err)
	t.cancel(nil)
	l.charge(key.Owner, -t.weight)
	if l.queues[key] = slices.Delete(l.queues[key], 0, 1); len(l.queues[key]) > 0 {
		return l.queues[key][0]
	}
	delete(l.queues, key)
	return nil
}

func (l *Local) backlog(_ context.Context, key nanoagent.Key) (Backlog, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.describe(key), nil
}

func (l *Local) describe(key nanoagent.Key) Backlog {
	b := Backlog{Failed: slices.Clone(l.failed[key])}
	for _, t := range l.queues[key] {
		if t.ctx.Err() == nil { // a cancelled task has a stop behind it
			b.Add(t.TurnID, t.claims)
		}
	}
	return b
}
