package engine_test

import (
	"context"
	"errors"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/service"
	rt "github.com/nanoagent/nanoagent/service/internal/runnertest"
	"github.com/nanoagent/nanoagent/store/memstore"
)

// lateDelete lets everything else go first.
type lateDelete struct{ memstore.Sessions }

func (s *lateDelete) Delete(ctx context.Context, key nanoagent.Key) error {
	time.Sleep(time.Millisecond)
	return s.Sessions.Delete(ctx, key)
}

func TestTurnSentDuringADeleteBeginsTheNextSession(t *testing.T) {
	for name, store := range map[string]func() nanoagent.SessionStore{
		"as it comes": func() nanoagent.SessionStore { return new(memstore.Sessions) },
		"slow delete": func() nanoagent.SessionStore { return new(lateDelete) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				stopped, shown := make(chan struct{}), ""
				agent := rt.Agent(t, func(ctx context.Context, _ *nanoagent.Request) (*nanoagent.Response, error) {
					<-stopped // a turn takes a while to heed its cancel
					return nil, ctx.Err()
				}, func(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
					shown = req.Messages[0].Parts[0].Text
					return rt.Echo(ctx, req)
				})
				agent.Store = store()
				r := local(t, agent)
				var key nanoagent.Key
				rt.Send(t, r, key, "secret")
				synctest.Wait()
				deleted := make(chan error)
				go func() { deleted <- r.Delete(t.Context(), key) }()
				synctest.Wait()
				sent := rt.Queue(t, r, key, "new")
				close(stopped)
				rt.Must(t, <-deleted)
				rt.Must(t, <-sent)
				rt.Settle(t, r, key)
				rt.Equal(t, shown, "new")
				rt.Equal(t, rt.History(t, r, key), []string{"new user new", "new assistant re: new", "new end answer"})
			})
		})
	}
}

type failedDelete struct{ memstore.Sessions }

func (*failedDelete) Delete(context.Context, nanoagent.Key) error { return io.ErrClosedPipe }

func TestFailedDeleteIsNoFailedTurn(t *testing.T) {
	agent := rt.Agent(t, rt.Echo)
	agent.Store = new(failedDelete)
	r := local(t, agent)
	var key nanoagent.Key
	rt.Send(t, r, key, "a")
	rt.Settle(t, r, key)
	rt.Equal(t, errors.Is(r.Delete(t.Context(), key), io.ErrClosedPipe), true)
	rt.Equal(t, rt.Settle(t, r, key), service.Status{State: service.StateIdle})
}
