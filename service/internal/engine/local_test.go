package engine_test

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/providertest"
	"github.com/nanoagent/nanoagent/service/internal/engine"
	rt "github.com/nanoagent/nanoagent/service/internal/runnertest"
	"github.com/nanoagent/nanoagent/service/turns"
	"github.com/nanoagent/nanoagent/store/filestore"
	"github.com/nanoagent/nanoagent/store/memstore"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func local(t *testing.T, agent *nanoagent.Agent) turns.Runner {
	if agent.Store == nil {
		agent.Store = new(memstore.Sessions)
	}
	agents, err := engine.Agents(agent, nil)
	rt.Must(t, err)
	l := engine.NewLocal(agents, slog.New(slog.DiscardHandler))
	t.Cleanup(func() { _ = l.Shutdown(t.Context()) })
	return l
}

func TestInMemory(t *testing.T) { rt.Run(t, local, true) }

func TestOnFiles(t *testing.T) {
	rt.Run(t, func(t *testing.T, agent *nanoagent.Agent) turns.Runner {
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
		_, err = r.Send(t.Context(), nanoagent.Key{Owner: "ann"}, big)
	}
	if !errors.Is(err, turns.ErrFull) || sent != 64 {
		t.Errorf("turn %d: %v", sent, err)
	}
	rt.Send(t, r, nanoagent.Key{Owner: "bob"}, "hello")
	rt.Must(t, r.Cancel(t.Context(), nanoagent.Key{Owner: "ann"}))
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
		live.Await(turns.KindEnd)
		want = append(want, id+" user "+id, id+" assistant re: "+id, id+" end answer")
	}
	rt.Equal(t, live.Lines(), want)
	rt.Equal(t, rt.History(t, r, key), want)
}
