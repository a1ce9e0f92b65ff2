package engine_test

import (
	"testing"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/service/internal/engine"
	rt "github.com/nanoagent/nanoagent/service/internal/runnertest"
)

func TestShutdownStopsAConsolidation(t *testing.T) {
	agent, model := rt.Consolidating()
	r := local(t, agent).(*engine.Local)
	rt.Send(t, r, nanoagent.Key{Owner: "ann"}, "a")
	model.Await(t, 1)
	rt.Must(t, r.Shutdown(t.Context()))
	rt.Equal(t, model.Stopped.Load(), 1)
}
