package engine

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/service"
	"github.com/nanoagent/nanoagent/service/internal/errcode"
)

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
