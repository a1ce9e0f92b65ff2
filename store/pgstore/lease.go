package pgstore

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/retry"
)

const (
	maxPoll     = 250 * time.Millisecond
	placeKept   = 4 * maxPoll      // for a waiter that has stopped asking
	cancelGrace = time.Second      // for a statement under way when Hold is cancelled
	firstTry    = 10 * time.Second // for a write, before its connection counts as dead
)

// Who holds a session is decided by the database's clock alone. The process's
// own only measures durations, from before a statement is sent, so that a holder
// always gives up before another can take over.
type lease struct {
	store *Store
	key   nanoagent.Key
	row   []byte
	token string

	ctx    context.Context // the turn's
	cancel context.CancelCauseFunc
	alive  context.Context // ends only on loss or release
	stop   context.CancelFunc
	leave  func() // lets the process's next goroutine ask

	renewing sync.WaitGroup
	released bool
	inDoubt  bool // an append was sent, and no answer came
}

// Hold implements [nanoagent.SessionStore]. The lease is renewed until it is
// released. If that fails for too long, it counts as lost, shortly before the
// database would let another holder in.
func (s *Store) Hold(ctx context.Context, key nanoagent.Key) (nanoagent.Lease, error) {
	l, err := s.hold(ctx, key)
	if err != nil {
		return nil, err
	}
	return l, nil
}

func (s *Store) hold(ctx context.Context, key nanoagent.Key) (*lease, error) {
	leave, err := s.holders.Lock(ctx, key)
	if err != nil {
		return nil, err
	}
	l := &lease{store: s, key: key, row: keyHash(key), token: rand.Text(), leave: sync.OnceFunc(leave)}
	since, err := l.acquire(ctx)
	if err != nil {
		leave()
		return nil, err
	}
	l.ctx, l.cancel = context.WithCancelCause(ctx)
	l.alive, l.stop = context.WithCancel(context.WithoutCancel(ctx))
	l.renewing.Go(func() { l.keep(since) })
	return l, nil
}

// acquire polls for the session, and returns when the request that won it was sent.
func (l *lease) acquire(ctx context.Context) (sent time.Time, err error) {
	// A statement that is cut off may still win, and hold the session for nobody.
	finishing, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { retry.Sleep(finishing, cancelGrace); cancel() })()

	for wait := 2 * time.Millisecond; ; wait = min(wait*3/2, maxPoll) {
		var won []bool
		err = persist(ctx, patience, func() (err error) {
			sent = time.Now()
			won, err = query(finishing, l.store, l.store.pool, pgx.RowTo[bool], acquireSQL,
				l.row, l.token, hash(l.key.Owner), l.store.lease.Seconds(), placeKept.Seconds())
			return err
		})
		if err == nil && ctx.Err() == nil && slices.Contains(won, true) {
			if time.Since(sent) < l.store.lease/3 {
				return sent, nil
			}
			continue // so much of the lease went in waiting for the pool that it needs renewing
		}
		if err != nil || !retry.Sleep(ctx, wait) {
			break
		}
	}
	brief, stop := context.WithTimeout(finishing, cancelGrace)
	defer stop()
	_, _ = l.store.exec(brief, l.store.pool, releaseSQL, l.row, l.token) // or else it runs out
	return sent, cmp.Or(ctx.Err(), err)
}

// acquireSQL takes the session if it is free, or else the place next in line.
// It does neither while somebody else has that place.
const acquireSQL = `
	INSERT INTO nanoagent_sessions AS s (key, holder, owner_hash, expires)
	VALUES ($1, $2, $3, now() + make_interval(secs => $4))
	ON CONFLICT (key) DO UPDATE SET (holder, expires, waiter, waiter_expires) = (
		SELECT CASE WHEN free THEN $2 ELSE s.holder END,
			CASE WHEN free THEN excluded.expires ELSE s.expires END,
			CASE WHEN NOT free THEN $2 END,
			now() + make_interval(secs => $5)
		FROM (SELECT s.holder IS NULL OR s.holder = $2 OR s.expires < now() AS free) f)
	WHERE s.waiter IS NULL OR $2 IN (s.waiter, s.holder) OR s.waiter_expires < now()
	RETURNING holder = $2`

// releaseSQL gives up the session or the place in line. A session with no records leaves no row.
const releaseSQL = `
	WITH unused AS (DELETE FROM nanoagent_sessions WHERE key = $1 AND holder = $2 AND last_seq = 0)
	UPDATE nanoagent_sessions SET holder = nullif(holder, $2), waiter = nullif(waiter, $2)
	WHERE key = $1 AND (holder = $2 AND last_seq > 0 OR waiter = $2)`

// keep renews the lease, which dates from since, until it is released or lost.
func (l *lease) keep(since time.Time) {
	term := l.store.lease
	for retry.Sleep(l.alive, time.Until(since.Add(term/3))) {
		var held bool
		if since, held = l.renew(since.Add(term * 9 / 10)); !held && l.alive.Err() == nil {
			l.lose()
		}
	}
}

// renew tries until the deadline, and returns when the request that succeeded was sent.
func (l *lease) renew(deadline time.Time) (sent time.Time, held bool) {
	s := l.store
	ctx, cancel := context.WithDeadline(l.alive, deadline)
	defer cancel()
	for {
		try, stop := context.WithTimeout(ctx, s.lease/3) // its connection may be dead
		sent = time.Now()
		renewed, err := s.exec(try, s.pool, `
			UPDATE nanoagent_sessions SET expires = now() + make_interval(secs => $3)
			WHERE key = $1 AND holder = $2 AND expires > now()`, l.row, l.token, s.lease.Seconds())
		stop()
		if err == nil || !retry.Sleep(ctx, min(s.lease/50, maxPoll)) {
			return sent, renewed > 0
		}
	}
}

func (l *lease) lose() {
	l.cancel(nanoagent.ErrConflict)
	l.stop()
	l.leave()
}

func (l *lease) Context() context.Context { return l.ctx }

func (l *lease) Release() error {
	if l.released {
		return nil
	}
	l.released = true
	defer l.leave()
	l.cancel(nil)
	l.stop()
	l.renewing.Wait()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(l.ctx), min(max(l.store.lease, patience), firstTry))
	defer cancel()
	_, err := l.store.write(ctx, releaseSQL, l.row, l.token)
	return err
}
