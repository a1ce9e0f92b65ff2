package engine

import (
	"context"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/store"
)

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
