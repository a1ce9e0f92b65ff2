package engine

import (
	"context"
	"fmt"
	"iter"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/service/turns"
)

// A request weighs its content plus taskBytes, so these bound their number too.
const (
	taskBytes     = 64 << 10
	maxOwnerBytes = 256 << 20
	maxTotalBytes = 1 << 30

	maxFailedSessions = 10_000
)

// Local is the [turns.Runner] of one process. Its queue is in memory.
type Local struct {
	engine  Engine
	workers sync.WaitGroup
	done    chan struct{} // closed once nothing runs
	finish  func()

	mu     sync.Mutex
	closed bool
	queues map[nanoagent.Key][]*task // the first is running
	failed map[nanoagent.Key][]turns.Failure
	owners map[string]int // weight queued
	total  int
}

type task struct {
	*Request
	claims []string
	weight int
	ctx    context.Context
	cancel context.CancelFunc
}

// NewLocal returns a runner that has a goroutine for each busy session, and no other.
func NewLocal(agents AgentFunc, logger *slog.Logger) *Local {
	l := &Local{done: make(chan struct{}), queues: map[nanoagent.Key][]*task{},
		failed: map[nanoagent.Key][]turns.Failure{}, owners: map[string]int{}}
	l.finish = sync.OnceFunc(func() { close(l.done) })
	l.engine = Engine{Agents: agents, Backlog: l.backlog, Poll: 15 * time.Second, Logger: logger}
	return l
}

// Agent implements [turns.Runner].
func (l *Local) Agent(ctx context.Context, owner string) (*nanoagent.Agent, error) {
	return l.engine.Agents(ctx, owner)
}

// Send implements [turns.Runner].
func (l *Local) Send(ctx context.Context, key nanoagent.Key, msgs []nanoagent.Message) (string, error) {
	req, err := NewTurn(msgs)
	if err != nil {
		return "", err
	}
	return req.TurnID, l.submit(ctx, key, req)
}

// Resume implements [turns.Runner].
func (l *Local) Resume(ctx context.Context, key nanoagent.Key, decisions ...nanoagent.Decision) error {
	req, err := l.engine.NewResume(ctx, key, decisions)
	if err != nil {
		return err
	}
	return l.submit(ctx, key, req)
}

// Cancel implements [turns.Runner].
func (l *Local) Cancel(ctx context.Context, key nanoagent.Key) error {
	return l.submit(ctx, key, &Request{Stop: true})
}

// Status implements [turns.Runner].
func (l *Local) Status(ctx context.Context, key nanoagent.Key) (turns.Status, error) {
	return l.engine.Status(ctx, key)
}

// Follow implements [turns.Runner].
func (l *Local) Follow(ctx context.Context, key nanoagent.Key, after string) iter.Seq2[turns.Event, error] {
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
			l.abandon(key)
		}
	})
	l.workers.Wait()
	l.finish()
	if !stop() {
		return ctx.Err()
	}
	return nil
}

func (l *Local) submit(ctx context.Context, key nanoagent.Key, req *Request) error {
	t := &task{Request: req, claims: req.Claims(), weight: weigh(req)}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return turns.ErrClosed
	}
	if req.Stop && len(l.queues[key]) > 0 {
		l.abandon(key)
	} else if ok, err := l.admit(key, t); !ok {
		return err
	}
	t.ctx, t.cancel = context.WithCancel(context.WithoutCancel(ctx))
	l.charge(key.Owner, t.weight)
	delete(l.failed, key)
	if l.queues[key] = append(l.queues[key], t); len(l.queues[key]) == 1 {
		l.workers.Go(func() { l.work(key, t) })
	}
	l.engine.Publish(Update{Session: Name(key), Kind: QueueChanged})
	return nil
}

func (l *Local) admit(key nanoagent.Key, t *task) (bool, error) {
	ok, err := t.Admit(l.describe(key))
	if ok && (l.owners[key.Owner]+t.weight > maxOwnerBytes || l.total+t.weight > maxTotalBytes) {
		return false, fmt.Errorf("%w in this process", turns.ErrFull)
	}
	return ok, err
}

func weigh(req *Request) int {
	n := taskBytes
	for _, m := range req.Messages {
		for _, p := range m.Parts {
			n += len(p.Text) + len(p.Data)
		}
	}
	for _, d := range req.Decisions {
		n += len(d.Note)
	}
	return n
}

func (l *Local) charge(owner string, weight int) {
	l.total += weight
	if l.owners[owner] += weight; l.owners[owner] == 0 {
		delete(l.owners, owner)
	}
}

// abandon cancels the session's running task and drops the others.
func (l *Local) abandon(key nanoagent.Key) {
	queue := l.queues[key]
	for i, t := range queue {
		if t.cancel(); i > 0 {
			l.charge(key.Owner, -t.weight)
		}
	}
	l.queues[key] = slices.Delete(queue, 1, len(queue))
}

func (l *Local) work(key nanoagent.Key, t *task) {
	for t != nil {
		err := l.engine.Run(t.ctx, key, t.Request, nil)
		if err != nil && t.ctx.Err() == nil {
			l.engine.Logger.ErrorContext(t.ctx, "turn failed", "owner", key.Owner, "session", key.ID, "turn", t.TurnID, "error", err)
		}
		t = l.next(key, t, err)
	}
}

// next retires t, and returns the task after it.
func (l *Local) next(key nanoagent.Key, t *task, err error) *task {
	l.mu.Lock()
	defer l.mu.Unlock()
	defer l.engine.Publish(Update{Session: Name(key), Kind: QueueChanged})
	if err != nil && t.ctx.Err() == nil {
		for other := range l.failed {
			if len(l.failed) < maxFailedSessions {
				break
			}
			delete(l.failed, other)
		}
		l.failed[key] = append(l.failed[key], Failure(t.TurnID, Code(err)))
	}
	t.cancel()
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
