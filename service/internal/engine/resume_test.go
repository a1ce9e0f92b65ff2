package engine_test

import (
	"context"
	"testing"
	"testing/synctest"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/providertest"
	"github.com/nanoagent/nanoagent/service"
	rt "github.com/nanoagent/nanoagent/service/internal/runnertest"
	"github.com/nanoagent/nanoagent/store/memstore"
)

func TestResumeIsForItsOwnTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate, release := rt.Gate()
		calls := 0
		r := local(t, &nanoagent.Agent{Provider: nanoagent.ChatFunc(func(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
			if calls++; calls == 1 {
				return providertest.Together(gate, rt.Echo)(ctx, req)
			}
			return nil, nanoagent.ErrBadRequest
		})})
		var key nanoagent.Key
		rt.Send(t, r, key, "a")
		rt.Queue(t, r, key, "b")
		rt.Must(t, r.Resume(t.Context(), key)) // of a, which is open
		release()
		var failed []string
		for _, f := range rt.Settle(t, r, key).Failed {
			failed = append(failed, f.TurnID)
		}
		rt.Equal(t, failed, []string{"b"})
		rt.Equal(t, calls, 2)
	})
}

func TestLateDecisionLeavesNothingOfADeletedSession(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var key nanoagent.Key
		agent, store := rt.Agent(t, providertest.Call("refund", "{}")), &slowTail{SessionStore: new(memstore.Sessions)}
		agent.Store = store
		agent.Tools, _ = rt.Refund()
		r := local(t, agent)
		rt.Send(t, r, key, "a")
		synctest.Wait()
		pending := rt.Settle(t, r, key).Pending
		store.n, store.meanwhile = 2, func() { rt.Must(t, r.Delete(t.Context(), key)) }
		rt.Must(t, r.Resume(t.Context(), key, nanoagent.Decision{ID: pending[0].ID, Approve: true}))
		synctest.Wait()
		rt.Equal(t, rt.Settle(t, r, key), service.Status{State: service.StateIdle})
	})
}

// slowTail stalls its nth Tail between the read and the return.
type slowTail struct {
	nanoagent.SessionStore
	n         int
	meanwhile func()
}

func (s *slowTail) Tail(ctx context.Context, key nanoagent.Key) ([]nanoagent.Record, error) {
	records, err := s.SessionStore.Tail(ctx, key)
	if s.n--; s.n == 0 {
		s.meanwhile()
	}
	return records, err
}

func TestLateResumeLeavesNothingOfADeletedSession(t *testing.T) {
	for _, by := range []string{"a client", "a read of the status"} {
		t.Run(by, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var key nanoagent.Key
				agent, store := rt.Agent(t), &slowTail{SessionStore: interrupted(t, "a")}
				agent.Store = store
				r := local(t, agent)
				store.meanwhile = func() { rt.Must(t, r.Delete(t.Context(), key)) }
				if by == "a client" {
					store.n = 1
					rt.Must(t, r.Resume(t.Context(), key))
				} else {
					store.n = 3
					_, err := r.Status(t.Context(), key)
					rt.Must(t, err)
				}
				synctest.Wait()
				rt.Equal(t, rt.Settle(t, r, key), service.Status{State: service.StateIdle})
			})
		})
	}
}
