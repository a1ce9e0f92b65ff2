package runnertest

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/providertest"
	"github.com/nanoagent/nanoagent/service"
)

// Two results are accepted together, and then the call that one of them was for fails without waiting.
func resultOutlivesItsBatch(t *testing.T, open Open) {
	ids, released := make(chan string, 2), make(chan struct{})
	agent := Agent(t, providertest.Together(providertest.Call("failing", "{}"), providertest.Call("hook", "{}")), Told(t, "paid"))
	tool := func(name string, outcome error) nanoagent.Tool {
		tool := Tool(name, func(ctx context.Context) (string, error) {
			ids <- nanoagent.PendingID(ctx)
			<-released
			return "", outcome
		})
		tool.ReadOnly = true // so that both run at once
		return tool
	}
	agent.Tools = nanoagent.NewRegistry(tool("failing", errors.New("declined")), tool("hook", nanoagent.Defer(nanoagent.Wait{})))
	r := open(t, agent)
	Send(t, r, key(), "a")
	reply := queued(t, r, Answer(<-ids, "paid"), Answer(<-ids, "paid"))
	close(released)
	Must(t, <-reply)
	Equal(t, Settle(t, r, key()), service.Status{State: service.StateIdle})
}

func racingForks(t *testing.T, open Open) {
	agent := Agent(t, Echo)
	r := open(t, agent)
	Send(t, r, key(), "a")
	Settle(t, r, key())
	const forks = 8
	to, replies := nanoagent.Key{Owner: key().Owner, ID: "copy"}, make(chan error)
	lease, err := agent.Store.Hold(t.Context(), to) // so that the forks pile up while the target is empty
	Must(t, err)
	for range forks {
		go func() { replies <- r.Fork(t.Context(), key(), to, "") }()
	}
	Equal(t, len(History(t, r, key())), 3)
	Must(t, lease.Release())
	made := 0
	for range forks {
		if err := <-replies; err == nil {
			made++
		} else {
			Is(t, err, service.ErrInvalid)
		}
	}
	Equal(t, made, 1)
	copied, err := agent.Session(to).Messages(t.Context())
	Must(t, err)
	Equal(t, len(copied), 2)
}

func emptySchema(t *testing.T, open Open) {
	_, err := open(t, Agent(t)).SendTyped(t.Context(), key(), Say("a", "a"), nil)
	Is(t, err, service.ErrInvalid)
}

// A result comes in time, but stays queued behind a tool that runs past the wait's deadline.
func queuedResult(t *testing.T, open Open) {
	const timeout = 3 * time.Second
	for _, place := range []string{"turn", "background", "subagent"} {
		t.Run(place, func(t *testing.T) {
			t.Parallel()
			steps := []providertest.Step{providertest.Together(providertest.Call("hook", "{}"), providertest.Call("slow", "{}"))}
			if place == "background" {
				steps = append(steps, providertest.Reply("started"))
			}
			agent := Agent(t, append(steps, func(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
				Equal(t, strings.Contains(strings.Join(providertest.Transcript(req.Messages), " "), "paid"), true)
				return Echo(ctx, req)
			})...)
			ids, released := make(chan string, 1), make(chan struct{})
			agent.Tools = nanoagent.NewRegistry(Tool("hook", func(ctx context.Context) (string, error) {
				ids <- nanoagent.PendingID(ctx)
				return "", nanoagent.Defer(nanoagent.Wait{Timeout: timeout, Background: place == "background"})
			}), Tool("slow", func(context.Context) (string, error) {
				time.Sleep(timeout)
				<-released
				return "done", nil
			}))
			if place == "subagent" {
				tools := nanoagent.NewRegistry(agent.AsTool("clerk", ""))
				agent = Agent(t, providertest.Call("clerk", `{"task":"pay"}`), Echo)
				agent.Tools = tools
			}
			r := open(t, agent)
			Send(t, r, key(), "a")
			if place == "background" { // this turn begins after the deadline, and before the result's own
				Queue(t, r, key(), "b")
			}
			reply := queued(t, r, Answer(<-ids, "paid"))
			close(released)
			Must(t, <-reply)
			Equal(t, Settle(t, r, key()), service.Status{State: service.StateIdle})
		})
	}
}
