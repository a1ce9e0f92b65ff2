package gateway

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/retry"
)

const (
	claimOwner = "nanoagent:gateway" // of sessions that are held, and never written
	claimWait  = time.Minute         // longer than a database keeps a crashed gateway's lease
)

// claim makes this the only gateway that serves its platforms from the agents'
// store. Queues stay on each machine, so two would each keep part of a chat's.
func (s *server) claim() error {
	agent, _, err := s.opts.Agent(s.intake, Direct())
	if err != nil || agent == nil || agent.Store == nil {
		s.log.Warn("cannot keep other gateways off the session store: Options.Agent gives none for cli:direct", "error", err)
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(s.routes)) {
		if s.routes[name].console != nil {
			continue
		}
		lease, err := s.hold(agent.Store, name)
		if err != nil {
			return err
		}
		s.claims.Go(func() { s.keep(lease, agent.Store, name) })
	}
	return nil
}

// hold waits for a channel's lease, which lasts until the drain is over.
func (s *server) hold(store nanoagent.SessionStore, channel string) (nanoagent.Lease, error) {
	ctx, cancel := context.WithCancelCause(s.work)
	defer context.AfterFunc(s.intake, func() { cancel(nil) })()
	defer time.AfterFunc(claimWait, func() { cancel(ErrRunning) }).Stop()
	defer time.AfterFunc(2*time.Second, func() {
		s.log.Warn("waiting for another gateway on this session store, or for the lease of one that crashed", "channel", channel)
	}).Stop()
	key := nanoagent.Key{Owner: claimOwner, ID: channel}
	lease, err := store.Hold(ctx, key)
	if err == nil {
		return lease, nil
	}
	if cancel(nil); errors.Is(context.Cause(ctx), ErrRunning) {
		probe, stop := context.WithTimeout(s.intake, 10*time.Second)
		defer stop()
		if _, err = store.Tail(probe, key); err == nil { // so it was not the store that hung
			err = ErrRunning
		}
	}
	return nil, fmt.Errorf("claiming channel %s in the session store: %w", channel, err)
}

// keep takes a lease again when an outage has ended it, and stops the gateway if
// another has taken it meanwhile.
func (s *server) keep(lease nanoagent.Lease, store nanoagent.SessionStore, channel string) {
	for {
		if lease != nil {
			<-lease.Context().Done()
			_ = lease.Release() // or else it runs out
		}
		if !retry.Sleep(s.intake, time.Second) {
			return
		}
		var err error
		if lease, err = s.hold(store, channel); errors.Is(err, ErrRunning) {
			s.fail(err)
		}
	}
}
