package engine

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/service"
)

// maxErasePasses ends an Erase whose host still takes the owner's requests.
const maxErasePasses = 10

// EraseHooks are the functions given to [service.Runner.OnErase]. The zero value has none.
type EraseHooks struct {
	mu    sync.Mutex
	hooks map[*service.EraseHook]bool
}

// Add keeps hook until remove is called.
func (h *EraseHooks) Add(hook service.EraseHook) (remove func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.hooks == nil {
		h.hooks = map[*service.EraseHook]bool{}
	}
	h.hooks[&hook] = true
	return func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		delete(h.hooks, &hook)
	}
}

// Run calls the hooks for the owner that has the given [Digest].
func (h *EraseHooks) Run(ctx context.Context, ownerDigest string) (err error) {
	defer Recover(&err)
	h.mu.Lock()
	hooks := slices.Collect(maps.Keys(h.hooks))
	h.mu.Unlock()
	for _, hook := range hooks {
		err = errors.Join(err, (*hook)(ctx, func(owner string) bool { return Digest(owner) == ownerDigest }))
	}
	return err
}

// Erase is what [service.Runner.Erase] does once its hooks have returned. Queued
// returns the ids of the owner's sessions that r's queue knows.
//
// A turn may send to another session until it is ended itself, so Erase looks again until it finds nothing.
func Erase(ctx context.Context, r service.Runner, owner string, queued func() ([]string, error)) error {
	agent, err := r.Agent(ctx, owner)
	if err != nil {
		return err
	}
	for pass := range maxErasePasses {
		ids, err := queued() // first, since a request that is gone by then has left its session in the store
		if err != nil {
			return err
		}
		if pass > 0 { // what is left may be only the Delete of another Erase
			ids = slices.DeleteFunc(ids, func(id string) bool {
				status, err := r.Status(ctx, nanoagent.Key{Owner: owner, ID: id})
				return err == nil && len(status.Turns) == 0
			})
		}
		stored, _ := agent.Store.List(ctx, owner) // the agent lists again, and reports the error
		for _, s := range stored {
			ids = append(ids, s.Key.ID)
		}
		seen := map[string]bool{}
		for _, id := range ids {
			if !seen[id] { // through r, so that followers hear of it
				seen[id], err = true, errors.Join(err, r.Delete(ctx, nanoagent.Key{Owner: owner, ID: id}))
			}
		}
		if len(ids) == 0 || err != nil {
			return errors.Join(err, agent.Erase(ctx, owner))
		}
	}
	return errors.Join(errors.New("new turns of the owner keep coming: refuse its requests, and erase it again"), agent.Erase(ctx, owner))
}
