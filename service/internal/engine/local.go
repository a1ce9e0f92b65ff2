package engine

import (
	"context"
	"encoding/json"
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
	"github.com/nanoagent/nanoagent/store"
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
	tail, err := store.WithoutFiles(agent.Store).Tail(ctx, key)
	return err == nil && len(tail) > 0 && time.Since(tail[len(tail)-1].Time) < reviveWithin
}

// wake is [Engine.Wake].
func (l *Local) wake(ctx context.Context, key nanoagent.Key) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, err := l.enqueue(ctx, key, &Request{Wake: true})
	return err == nil
}

// wakeAt is [Engine.WakeAt]. A status that was read a moment ago must not undo what a later run has set.
func (l *Local) wakeAt(key nanoagent.Key, at time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.timers[key] == nil {
		l.setTimer(key, at)
	}
}

// setTimer replaces the session's timer. The zero time removes it.
func (l *Local) setTimer(key nanoagent.Key, at time.Time) {
	if old := l.timers[key]; old != nil {
		old.Stop()
		delete(l.timers, key)
	}
	if at.IsZero() || l.closed {
		return
	}
	var timer *time.Timer
	timer = time.AfterFunc(time.Until(at), func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.timers[key] == timer {
			delete(l.timers, key)
			l.workers.Go(func() { l.wakeIfReady(key) })
		}
	})
	l.timers[key] = timer
}

func (l *Local) wakeIfReady(key nanoagent.Key) {
	ctx, cancel := context.WithTimeout(context.Background(), wakeRetry)
	defer cancel()
	again, err := l.engine.WakeIfReady(ctx, key)
	if err != nil {
		l.logger.WarnContext(ctx, "waking a session failed", "owner", key.Owner, "session", key.ID, "error", err)
		again = time.Now().Add(wakeRetry)
	}
	l.wakeAt(key, again)
}

// enqueue returns the receipt of the task that stores req, which may be an earlier one.
func (l *Local) enqueue(ctx context.Context, key nanoagent.Key, req *Request) (*receipt, error) {
	if l.closed {
		return nil, service.ErrClosed
	}
	if req.Stop {
		return l.enqueueStop(ctx, key, req)
	}
	for _, t := range l.queues[key] {
		if t.ctx.Err() == nil && len(req.Messages) > 0 && t.TurnID == req.TurnID {
			return t.receipt, nil
		}
	}
	t := newTask(req)
	if len(req.Messages)+len(req.Decisions)+len(req.Meta) == 0 { // its turn is in the log already
		t.settle(nil)
	}
	if ok, err := l.admit(key, t); !ok {
		t.settle(err)
		return t.receipt, err
	}
	l.push(ctx, key, t)
	return t.receipt, nil
}

// enqueueStop drops the session's turns and queues req, with the results that they held behind it.
func (l *Local) enqueueStop(ctx context.Context, key nanoagent.Key, req *Request) (*receipt, error) {
	stop := newTask(req)
	drops := func(t *task) bool { // a stop does not cancel other queued stops
		if t.Edits() {
			return req.Delete
		}
		return !t.Stop
	}
	if !req.Delete && len(l.queues[key]) == 0 { // a stop is never refused for its weight while there is work to stop
		if _, err := l.admit(key, stop); err != nil {
			return nil, err
		}
	}
	spared := slices.DeleteFunc(slices.Clone(l.queues[key]), drops)
	if _, err := req.Admit(Backlog{Queued: len(spared)}); err != nil {
		return nil, err
	}
	var late []*task
	for _, t := range l.queues[key] {
		if results := t.Results(); results != nil && !req.Delete && t.ctx.Err() == nil && !t.receipt.isSettled() {
			kept := newTask(results)
			kept.receipt, t.receipt = t.receipt, kept.receipt
			late = append(late, kept)
		}
	}
	l.drop(key, nanoagent.ErrStopped, drops)
	sameStop := func(t *task) bool { return !req.Edits() && !t.Edits() && (t.Delete || !req.Delete) }
	if i := slices.IndexFunc(spared, sameStop); i >= 0 {
		stop = spared[i]
	} else {
		l.push(ctx, key, stop)
	}
	for _, t := range late {
		l.push(ctx, key, t)
	}
	return stop.receipt, nil
}

func newTask(req *Request) *task {
	return &task{Request: req, claims: req.Claims(), weight: weigh(req), receipt: newReceipt()}
}

func (l *Local) push(ctx context.Context, key nanoagent.Key, t *task) {
	t.ctx, t.cancel = context.WithCancelCause(context.WithoutCancel(ctx))
	l.charge(key.Owner, t.weight)
	if t.ClearsFailures() {
		delete(l.failed, key)
	}
	if l.queues[key] = append(l.queues[key], t); len(l.queues[key]) == 1 {
		l.workers.Go(func() { l.work(key, t) })
	}
	l.engine.Changed(key)
}

func (l *Local) admit(key nanoagent.Key, t *task) (bool, error) {
	ok, err := t.Admit(l.describe(key))
	if ok && (l.owners[key.Owner]+t.weight > maxOwnerBytes || l.total+t.weight > maxTotalBytes) {
		return false, fmt.Errorf("%w in this process", service.ErrFull)
	}
	return ok, err
}

func weigh(req *Request) int {
	return taskBytes + messageBytes(req.Messages) + decisionBytes(req.Decisions) + metaBytes(req.Meta) + len(req.AnswerSchema)
}

func (l *Local) charge(owner string, weight int) {
	l.total += weight
	if l.owners[owner] += weight; l.owners[owner] == 0 {
		delete(l.owners, owner)
	}
}

// drop cancels the chosen tasks, and removes those that are not running.
func (l *Local) drop(key nanoagent.Key, cause error, chosen func(*task) bool) {
	queue := l.queues[key]
	if len(queue) == 0 {
		return
	}
	running := queue[0]
	l.queues[key] = slices.DeleteFunc(queue, func(t *task) bool {
		if !chosen(t) {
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
		err := l.engine.Run(t.ctx, key, t.Request, l.hooks(key, t))
		if t.Delete { // even if a damaged log or a full disk failed the stop
			err = l.engine.Delete(t.ctx, key)
		}
		if err != nil && t.ctx.Err() == nil {
			l.logger.ErrorContext(t.ctx, "turn failed", "owner", key.Owner, "session", key.ID, "turn", t.TurnID, "error", err)
		}
		t = l.next(key, t, err)
	}
}

func (l *Local) hooks(key nanoagent.Key, running *task) Hooks {
	return Hooks{
		Stored: func(joined []string) {
			l.mu.Lock()
			defer l.mu.Unlock()
			if !running.Stop { // which is done only when Run is
				running.settle(nil)
			}
			for _, t := range l.queues[key] {
				if t.Steer && slices.Contains(joined, t.TurnID) {
					t.settle(nil)
				}
			}
		},
		Steering: func(context.Context) (entries [][]nanoagent.Message) {
			l.mu.Lock()
			defer l.mu.Unlock()
			if running.ctx.Err() != nil { // it may have been given up, and left the queue
				return nil
			}
			for _, t := range l.queues[key][1:] {
				if !t.Passable() {
					break
				}
				if t.Steer {
					entries = append(entries, t.Messages)
				}
			}
			return entries
		},
		Results: func(context.Context) (results []nanoagent.Decision, _ error) {
			l.mu.Lock()
			defer l.mu.Unlock()
			for _, t := range l.queues[key] {
				results = append(results, t.Decisions...)
			}
			return results, nil
		},
		WakeAt: func(at time.Time) { running.wakeAt = &at },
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
		t.wakeAt = new(time.Time)
	}
	if t.wakeAt != nil {
		l.setTimer(key, *t.wakeAt)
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
