package runnertest

import (
	"context"
	"testing"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/providertest"
	"github.com/nanoagent/nanoagent/service"
)

// A Process is a runner that can be shut down.
type Process interface {
	service.Runner
	Shutdown(context.Context) error
}

// RunRestarts checks what must hold from one process to the next. Each
// call of setUp gives agent a new store, and returns a function that starts a process.
func RunRestarts(t *testing.T, setUp func(t *testing.T, agent *nanoagent.Agent) (start func() Process)) {
	tests := map[string]func(*testing.T, func(*nanoagent.Agent) func() Process){
		"IdempotentCall": idempotentCall, "HungCall": hungCall, "TimeOut": timeOutWhileDown, "ExpectedResult": expectedResult,
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, func(agent *nanoagent.Agent) func() Process { return setUp(t, agent) })
		})
	}
}

// interrupt shuts p down with a deadline that has passed.
func interrupt(t *testing.T, p Process) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	Is(t, p.Shutdown(ctx), context.Canceled)
}

func idempotentCall(t *testing.T, setUp func(*nanoagent.Agent) func() Process) {
	keys, deployed := make(chan string, 2), make(chan struct{})
	pay := Tool("pay", func(ctx context.Context) (string, error) {
		keys <- nanoagent.IdempotencyKey(ctx)
		select {
		case <-deployed:
			return "paid", nil
		case <-ctx.Done():
			return "", ctx.Err()
		}
	})
	pay.Idempotent = true
	agent := Agent(t, providertest.Call("pay", "{}"), Told(t, "paid"))
	agent.Tools = nanoagent.NewRegistry(pay)
	start := setUp(agent)
	old := start()
	Send(t, old, key(), "a")
	first := <-keys
	interrupt(t, old)
	close(deployed)
	Equal(t, Settle(t, start(), key()), service.Status{State: service.StateIdle})
	Equal(t, <-keys, first)
}

func hungCall(t *testing.T, setUp func(*nanoagent.Agent) func() Process) {
	agent := Agent(t, providertest.Call("hung", "{}"), Told(t, "outcome is unknown"))
	tools, begun, _ := Hung(t)
	agent.Tools = tools
	start := setUp(agent)
	old := start()
	Send(t, old, key(), "a")
	<-begun
	interrupt(t, old)
	Equal(t, Settle(t, start(), key()), service.Status{State: service.StateIdle})
	Equal(t, len(begun), 0)
}

func timeOutWhileDown(t *testing.T, setUp func(*nanoagent.Agent) func() Process) {
	agent := Agent(t, providertest.Call("ask", "{}"), Told(t, "no result came in time"))
	agent.Tools = nanoagent.NewRegistry(Deferring("ask", nanoagent.Wait{Timeout: time.Second}))
	start := setUp(agent)
	old := start()
	Send(t, old, key(), "a")
	Follow(t, old, key(), "").Await(service.EventPause)
	Must(t, old.Shutdown(t.Context()))
	Equal(t, Follow(t, start(), key(), "").Await(service.EventEnd).Reason, nanoagent.EndAnswer)
}

// The process ends after its tool has handed out an id, and before the wait is stored.
func expectedResult(t *testing.T, setUp func(*nanoagent.Agent) func() Process) {
	agent := Agent(t, providertest.Call("hook", "{}"), Told(t, "outcome is unknown"), Told(t, "paid"))
	tools, id, _ := slowHook()
	agent.Tools = tools
	start := setUp(agent)
	old := start()
	Send(t, old, key(), "a")
	answer := Answer(<-id, "paid")
	interrupt(t, old)
	r := start()
	Settle(t, r, key())
	Must(t, r.Resume(t.Context(), key(), answer))
	Equal(t, Settle(t, r, key()), service.Status{State: service.StateIdle})
}
