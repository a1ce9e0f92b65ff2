// Package abandon ends a turn that has been cut off from its store.
package abandon

import (
	"context"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/optional"
)

// Calls is [nanoagent.Session.Abandon] under the lease that was taken from the turn, which it then releases.
// If the lease were released first, another holder could come between and run one of the calls again.
func Calls(ctx context.Context, store nanoagent.SessionStore, key nanoagent.Key, lease nanoagent.Lease) error {
	if skipper, ok := optional.As[nanoagent.FileSkipper](store); ok {
		store = skipper.WithoutFiles()
	}
	agent := nanoagent.Agent{Store: heldStore{store, lease}}
	return agent.Session(key).Abandon(ctx)
}

// A heldStore hands out a lease that is already held.
type heldStore struct {
	nanoagent.SessionStore
	lease nanoagent.Lease
}

func (s heldStore) Hold(ctx context.Context, _ nanoagent.Key) (nanoagent.Lease, error) {
	return leaseWithContext{s.lease, ctx}, nil
}

// A leaseWithContext replaces the turn's context, which has ended.
type leaseWithContext struct {
	nanoagent.Lease
	ctx context.Context
}

func (l leaseWithContext) Context() context.Context { return l.ctx }
