package engine_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/providertest"
	"github.com/nanoagent/nanoagent/service"
	"github.com/nanoagent/nanoagent/service/internal/engine"
	rt "github.com/nanoagent/nanoagent/service/internal/runnertest"
	"github.com/nanoagent/nanoagent/store/filestore"
	"github.com/nanoagent/nanoagent/store/memstore"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func local(t *testing.T, agent *nanoagent.Agent) service.Runner {
	if agent.Store == nil {
		agent.Store = new(memstore.Sessions)
	}
	agents, err := engine.Agents(agent, nil)
	rt.Must(t, err)
	l := engine.NewLocal(agents, slog.New(slog.DiscardHandler))
	l.SetGrace(rt.Grace)
	t.Cleanup(func() { _ = l.Shutdown(t.Context()) })
	return l
}

func TestInMemory(t *testing.T) { rt.Run(t, local, true) }

func TestOnFiles(t *testing.T) {
	rt.Run(t, func(t *testing.T, agent *nanoagent.Agent) service.Runner {
		store, err := filestore.OpenSessions(t.TempDir())
		rt.Must(t, err)
		agent.Store = store
		return local(t, agent)
	}, true)
}

func TestOneOwnerCannotFillTheProcess(t *testing.T) {
	r := local(t, &nanoagent.Agent{Provider: providertest.Hang()})
	big := rt.Say("", strings.Repeat("x", 4<<20))
	var err error
	var sent int
	for ; err == nil && sent < 100; sent++ {
		_, err = r.Send(t.Context(), nanoagent.Key{Owner: "ann", ID: fmt.Sprint(sent)}, big)
	}
	if !errors.Is(err, service.ErrFull) || sent != 64 {
		t.Errorf("turn %d: %v", sent, err)
	}
	rt.Send(t, r, nanoagent.Key{Owner: "bob"}, "hello")
	rt.Must(t, r.Cancel(t.Context(), nanoagent.Key{Owner: "ann", ID: "0"}))
	_, err = r.Send(t.Context(), nanoagent.Key{Owner: "ann"}, big)
	rt.Must(t, err)
}

// A long log spans batches and checkpoints, and neither may drop or repeat an event.
func TestLongSession(t *testing.T) {
	r := local(t, &nanoagent.Agent{Provider: nanoagent.ChatFunc(rt.Echo)})
	var key nanoagent.Key
	var want []string
	live := rt.Follow(t, r, key, "")
	for i := range 200 {
		id := fmt.Sprint(i)
		rt.Send(t, r, key, id)
		live.Await(service.EventEnd)
		want = append(want, id+" user "+id, id+" assistant re: "+id, id+" end answer")
	}
	rt.Equal(t, live.Lines(), want)
	rt.Equal(t, rt.History(t, r, key), want)
}

func TestOnlyWhatIsStoredIsAcknowledged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate, release := rt.Gate()
		agent := rt.Agent(t, providertest.Together(gate, rt.Echo), providertest.Hang())
		r := local(t, agent)
		var key nanoagent.Key
		stored := func() nanoagent.Status {
			status, err := agent.Session(key).Status(t.Context())
			rt.Must(t, err)
			return status
		}
		rt.Send(t, r, key, "a")
		rt.Equal(t, stored().TurnID, "a")
		b, again, c := rt.Queue(t, r, key, "b"), rt.Queue(t, r, key, "b"), rt.Queue(t, r, key, "c")
		synctest.Wait()
		rt.Equal(t, len(b)+len(again)+len(c), 0)
		release()
		rt.Must(t, errors.Join(<-b, <-again))
		rt.Equal(t, stored().TurnID, "b")
		synctest.Wait() // for b's model call
		rt.Must(t, r.Cancel(t.Context(), key))
		rt.Equal(t, stored().Open, false)
		rt.Equal(t, errors.Is(<-c, nanoagent.ErrStopped), true)
	})
}

type fullDisk struct{ memstore.Sessions }

var errFull = errors.New("no space left")

func (*fullDisk) Hold(context.Context, nanoagent.Key) (nanoagent.Lease, error) { return nil, errFull }

func TestSenderHearsOfAFailedStore(t *testing.T) {
	r := local(t, &nanoagent.Agent{Provider: providertest.Hang(), Store: new(fullDisk)})
	_, err := r.Send(t.Context(), nanoagent.Key{}, rt.Say("", "hi"))
	rt.Equal(t, errors.Is(err, errFull), true)
}

// interrupted returns a store in which a process left the turn id open.
func interrupted(t *testing.T, id string) nanoagent.SessionStore {
	agent := rt.Agent(t, providertest.Fail(nanoagent.ErrUnavailable))
	agent.Store = new(memstore.Sessions)
	_, err := agent.Session(nanoagent.Key{}).Run(t.Context(), rt.Say(id, "a"))
	rt.Equal(t, errors.Is(err, nanoagent.ErrUnavailable), true)
	return agent.Store
}

func TestInterruptedTurnGoesOnAfterARestart(t *testing.T) {
	var key nanoagent.Key
	restart := func(id string, steps ...providertest.Step) service.Runner {
		agent := rt.Agent(t, steps...)
		agent.Store = interrupted(t, id)
		return local(t, agent)
	}
	done := []string{"a user a", "a assistant re: a", "a end answer"}

	r := restart("a", rt.Echo)
	rt.Equal(t, rt.Settle(t, r, key), service.Status{State: service.StateIdle})
	rt.Equal(t, rt.History(t, r, key), done)

	r = restart("a", rt.Echo, rt.Echo)
	rt.Send(t, r, key, "b")
	rt.Settle(t, r, key)
	rt.Equal(t, rt.History(t, r, key)[:3], done)

	// In these, one more model call would run past the script.
	r = restart("a")
	rt.Must(t, r.Cancel(t.Context(), key))
	rt.Equal(t, rt.History(t, r, key), []string{"a user a", "a end stopped"})
	rt.Equal(t, rt.Settle(t, restart("a", providertest.Fail(nanoagent.ErrUnavailable)), key).State, service.StateInterrupted)
	rt.Equal(t, rt.Settle(t, restart(""), key).State, service.StateInterrupted)
}

func TestOldTurnWaitsToBeResumed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		agent := rt.Agent(t)
		agent.Store = interrupted(t, "a")
		time.Sleep(time.Hour)
		rt.Equal(t, rt.Settle(t, local(t, agent), nanoagent.Key{}).State, service.StateInterrupted)
	})
}

func TestSwallowedErrorDoesNotReviveForEver(t *testing.T) {
	agent := rt.Agent(t)
	agent.Store = interrupted(t, "a")
	agent.Middleware = []nanoagent.Middleware{{Turn: func(nanoagent.TurnFunc) nanoagent.TurnFunc {
		return func(context.Context, []nanoagent.Message) (*nanoagent.Result, error) { return &nanoagent.Result{}, nil }
	}}}
	rt.Equal(t, rt.Settle(t, local(t, agent), nanoagent.Key{}).State, service.StateInterrupted)
}
