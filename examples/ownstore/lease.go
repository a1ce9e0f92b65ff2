package ownstore

import (
	"context"
	"encoding/json"
	"time"

	"github.com/nanoagent/nanoagent"
	bolt "go.etcd.io/bbolt"
)

// Hold implements [nanoagent.SessionStore].
func (s *Store) Hold(ctx context.Context, key nanoagent.Key) (nanoagent.Lease, error) {
	mine := make(chan struct{})
	for ctx.Err() == nil {
		theirs, taken := s.held.LoadOrStore(key, mine)
		if !taken {
			ctx, cancel := context.WithCancel(ctx)
			return &lease{store: s, key: key, ctx: ctx, cancel: cancel, released: mine}, nil
		}
		select {
		case <-theirs.(chan struct{}):
		case <-ctx.Done():
		}
	}
	return nil, ctx.Err()
}

type lease struct {
	store    *Store
	key      nanoagent.Key
	ctx      context.Context
	cancel   context.CancelFunc
	released chan struct{} // nil after Release
}

func (l *lease) Context() context.Context { return l.ctx }

func (l *lease) Release() error {
	if l.released != nil {
		l.cancel()
		l.store.held.Delete(l.key)
		close(l.released)
		l.released = nil
	}
	return nil
}

// Append checks the numbers and writes in one transaction, so a refusal adds nothing.
func (l *lease) Append(_ context.Context, records ...nanoagent.Record) error {
	if l.released == nil {
		return nanoagent.ErrConflict
	}
	if len(records) == 0 {
		return nil
	}
	return l.store.db.Update(func(tx *bolt.Tx) error {
		log, err := create(tx, "sessions", l.key.Owner, l.key.ID)
		if err != nil {
			return err
		}
		for _, r := range records {
			if r.Seq != int64(log.Sequence())+1 {
				return nanoagent.ErrConflict
			}
			if err := push(log, r); err != nil {
				return err
			}
		}
		now, err := json.Marshal(time.Now())
		if err != nil {
			return err
		}
		return log.Put([]byte("updated"), now)
	})
}
