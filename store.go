package nanoagent

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/nanoagent/nanoagent/internal/optional"
)

// A SessionStore keeps one append-only log of records per [Key]. It is safe for
// concurrent use, and any two strings make a key: distinct keys share nothing.
// A session with no records reads as empty. What a store returns is the caller's
// to change. Package store helps to write one, and store/storetest checks this contract.
type SessionStore interface {
	// Hold waits until nobody else holds key, in any process, or until ctx ends.
	// It never waits for another key, and a holder that dies does not hold for ever.
	Hold(ctx context.Context, key Key) (Lease, error)

	// Tail returns the records from the last that has a Checkpoint on, or
	// all of them if there is none. Its cost should not grow with what came before.
	// Like Records, it does not wait for a holder.
	Tail(ctx context.Context, key Key) ([]Record, error)

	// Records yields, in order, the records whose Seq is above after. An error ends it.
	Records(ctx context.Context, key Key, after int64) iter.Seq2[Record, error]

	// List returns the owner's sessions that have records, sorted by id.
	List(ctx context.Context, owner string) ([]SessionInfo, error)

	// Owners returns, sorted, the owners that have such sessions.
	Owners(ctx context.Context) ([]string, error)

	// Delete waits as Hold does, then removes the session, if there is one.
	Delete(ctx context.Context, key Key) error
}

// A FileSkipper is a [SessionStore] that keeps the bytes of files apart from its records, so that
// status, listing and following cost the same with files as without. A store need not be one.
// A type that embeds a FileSkipper does not count as one, since it may change what its Tail and Records do.
type FileSkipper interface {
	// WithoutFiles returns the same store, except that its Tail and Records may leave out
	// the Data of files and the Text of long results, and set their Blob instead.
	// Records read so must not be appended.
	WithoutFiles() SessionStore
}

func withoutFiles(s SessionStore) SessionStore {
	if skipper, ok := optional.As[FileSkipper](s); ok {
		return skipper.WithoutFiles()
	}
	return s
}

// A Lease is the right to append to one session. One goroutine uses it at a time.
type Lease interface {
	// Context is derived from the one given to Hold. It also ends on Release, and
	// with the cause [ErrConflict] if the lease is lost.
	Context() context.Context

	// Append adds records, whose Seq must go on from the log's last (the first is 1),
	// and returns once they would survive a power cut. If the numbers are wrong, or
	// the lease is lost or released, it adds nothing and returns [ErrConflict]. After
	// any other error the log holds the first few of them, or none. It still works
	// after the context given to Hold has ended, and keeps no reference to records.
	Append(ctx context.Context, records ...Record) error

	// Release lets the next holder in. A second call does nothing.
	Release() error
}

// SessionInfo describes a stored session.
type SessionInfo struct {
	Key     Key       `json:"key"`
	Updated time.Time `json:"updated"` // when a record was last appended

	// Meta is filled in by [Agent.Sessions]. A store may leave it empty.
	Meta map[string]string `json:"meta,omitempty"`
}

// Sessions lists an owner's sessions, sorted by id, each with what [Session.SetMeta] gave it.
func (a *Agent) Sessions(ctx context.Context, owner string) ([]SessionInfo, error) {
	if a.Store == nil {
		return nil, errNoStore
	}
	list, err := a.Store.List(ctx, owner)
	for i := 0; i < len(list) && err == nil; i++ {
		status, readErr := a.Session(list[i].Key).Status(ctx)
		if list[i].Meta, err = status.Meta, ctx.Err(); readErr != nil && err == nil && a.Logger != nil {
			// One damaged log must not hide the others, nor keep its owner from deleting it.
			a.Logger.WarnContext(ctx, "listing a session without its Meta", "error", readErr)
		}
	}
	return list, err
}

// Erase removes an owner's sessions and [Memory]. They go together, since a log
// holds the memory that it was shown. End the owner's turns first, or use the
// Erase of the service that runs them.
func (a *Agent) Erase(ctx context.Context, owner string) (err error) {
	if a.Store != nil {
		var sessions []SessionInfo
		sessions, err = a.Store.List(ctx, owner)
		for _, s := range sessions {
			err = errors.Join(err, a.Store.Delete(ctx, s.Key))
		}
	}
	if a.Memory != nil {
		err = errors.Join(err, a.Memory.Erase(ctx, owner))
	}
	return err
}
