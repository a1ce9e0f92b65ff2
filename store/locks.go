package store

import (
	"context"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/keylock"
)

// Locks holds the sessions of a store that only one process can open. A store
// that several share needs leases of its own. The zero value is ready to use.
type Locks struct {
	keys keylock.Locks[nanoagent.Key]
}

// Hold is [nanoagent.SessionStore.Hold], with write as the lease's Append. It is
// called only with some records, and never after the lease's release.
func (l *Locks) Hold(ctx context.Context, key nanoagent.Key, write func(context.Context, []nanoagent.Record) error) (nanoagent.Lease, error) {
	unlock, err := l.Lock(ctx, key)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	return &lease{ctx: ctx, cancel: cancel, write: write, unlock: unlock}, nil
}

// Lock waits as Hold does, for [nanoagent.SessionStore.Delete]. Call unlock once.
func (l *Locks) Lock(ctx context.Context, key nanoagent.Key) (unlock func(), err error) {
	return l.keys.Lock(ctx, key)
}

type lease struct {
	ctx    context.Context
	cancel context.CancelFunc
	write  func(context.Context, []nanoagent.Record) error
	unlock func() // nil once released
}

func (l *lease) Context() context.Context { return l.ctx }

func (l *lease) Append(ctx context.Context, records ...nanoagent.Record) error {
	switch {
	case l.unlock == nil:
		return nanoagent.ErrConflict
	case len(records) == 0:
		return nil
	}
	return l.write(ctx, records)
}

func (l *lease) Release() error {
	if l.unlock != nil {
		l.cancel()
		l.unlock()
		l.unlock = nil
	}
	return nil
}
