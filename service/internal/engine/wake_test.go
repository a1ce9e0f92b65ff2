package engine_test

import (
	"context"
	"errors"
	"iter"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/providertest"
	"github.com/nanoagent/nanoagent/service"
	rt "github.com/nanoagent/nanoagent/service/internal/runnertest"
	"github.com/nanoagent/nanoagent/store/memstore"
)

func TestRestarts(t *testing.T) {
	rt.RunRestarts(t, func(t *testing.T, agent *nanoagent.Agent) func() rt.Process {
		return func() rt.Process { return local(t, agent).(rt.Process) }
	})
}

func TestWakeThatFailsIsNotRepeatedForEver(t *testing.T) {
	for name, refusal := range map[string]error{"with an error": errors.New("refused"), "in silence": nil} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var key nanoagent.Key
				var wakes atomic.Int32
				agent := rt.Agent(t, providertest.Call("ask", "{}"))
				agent.Tools = nanoagent.NewRegistry(rt.Deferring("ask", nanoagent.Wait{Timeout: time.Minute}))
				agent.Middleware = []nanoagent.Middleware{{Turn: func(next nanoagent.TurnFunc) nanoagent.TurnFunc {
					return func(ctx context.Context, msgs []nanoagent.Message) (*nanoagent.Result, error) {
						if msgs != nil {
							return next(ctx, msgs)
						}
						wakes.Add(1)
						return nil, refusal
					}
				}}}
				r := local(t, agent)
				rt.Send(t, r, key, "a")
				time.Sleep(2 * time.Hour)
				rt.Equal(t, len(rt.Settle(t, r, key).Failed), 1)
				rt.Equal(t, wakes.Load(), 1)
			})
		})
	}
}

func TestResultInTimeIsTakenLate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var key nanoagent.Key
		gate, release := rt.Gate()
		agent := rt.Agent(t, providertest.Call("job", "{}"), providertest.Together(gate, rt.Echo), rt.Told(t, "built"))
		agent.Tools = nanoagent.NewRegistry(rt.Deferring("job", nanoagent.Wait{Timeout: time.Minute, Background: true}))
		r := local(t, agent)
		rt.Send(t, r, key, "a")
		synctest.Wait()
		status, err := r.Status(t.Context(), key)
		rt.Must(t, err)
		time.AfterFunc(2*time.Minute, release)
		rt.Must(t, r.Resume(t.Context(), key, rt.Answer(status.Background[0].ID, "built")))
		rt.Equal(t, rt.Settle(t, r, key), service.Status{State: service.StateIdle})
	})
}

// A fileCounter counts the reads that would fetch files.
type fileCounter struct {
	nanoagent.SessionStore
	reads atomic.Int32
}

func (s *fileCounter) WithoutFiles() nanoagent.SessionStore { return s.SessionStore }

func (s *fileCounter) Tail(ctx context.Context, key nanoagent.Key) ([]nanoagent.Record, error) {
	s.reads.Add(1)
	return s.SessionStore.Tail(ctx, key)
}

func (s *fileCounter) Records(ctx context.Context, key nanoagent.Key, after int64) iter.Seq2[nanoagent.Record, error] {
	s.reads.Add(1)
	return s.SessionStore.Records(ctx, key, after)
}

func TestOnlyTurnsReadFiles(t *testing.T) {
	var key nanoagent.Key
	agent, store := rt.Agent(t, providertest.Call("ask", "{}"), rt.Echo), &fileCounter{SessionStore: new(memstore.Sessions)}
	agent.Store, agent.Tools = store, nanoagent.NewRegistry(rt.Deferring("ask", nanoagent.Wait{Timeout: time.Hour}))
	r := local(t, agent)
	rt.Send(t, r, key, "a")
	rt.Must(t, r.Resume(t.Context(), key, rt.Answer(rt.Settle(t, r, key).Pending[0].ID, "yes")))
	rt.Follow(t, r, key, rt.Follow(t, r, key, "").Await(service.EventMessage).Cursor).Await(service.EventEnd)
	rt.Settle(t, r, key)
	rt.Equal(t, store.reads.Load(), 2)
}
