package engine_test

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/providertest"
	"github.com/nanoagent/nanoagent/service"
	"github.com/nanoagent/nanoagent/service/internal/engine"
	rt "github.com/nanoagent/nanoagent/service/internal/runnertest"
	"github.com/nanoagent/nanoagent/store/memstore"
)

// Another replica's updates travel apart from the log, and can arrive at any later time.
func TestLateDraftOfADeletedSessionIsNotShown(t *testing.T) {
	for _, late := range []string{"before the new turn", "during it", "just before its reply is read"} {
		t.Run(late, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				gate, release := rt.Gate()
				agent := rt.Agent(t, providertest.Stream("old draft"), providertest.Together(gate, providertest.Stream("new draft")))
				agent.Store = new(memstore.Sessions)
				agents, err := engine.Agents(agent, nil)
				rt.Must(t, err)
				busy := func(context.Context, nanoagent.Key) (engine.Backlog, error) { return engine.Backlog{Queued: 1}, nil }
				var key nanoagent.Key
				var relayed []engine.Update
				here := &engine.Engine{Agents: agents, Backlog: busy, Poll: time.Second}
				there := &engine.Engine{Agents: agents, Relay: func(u engine.Update) { relayed = append(relayed, u) }}
				run := func(text string) {
					if err := there.Run(t.Context(), key, &engine.Request{Messages: rt.Say(text, text)}, engine.Hooks{}); err != nil {
						t.Error(err)
					}
				}
				var seen []string
				go func() {
					for e, err := range here.Follow(t.Context(), key, "", nil) {
						if err != nil { // the test is over
							return
						}
						if e.Message != nil {
							seen = append(seen, e.Message.Text)
						} else if e.Kind == service.EventText || e.Kind == service.EventRestart {
							seen = append(seen, string(e.Kind)+":"+e.Text)
						}
					}
				}()
				poll := func() { time.Sleep(here.Poll); synctest.Wait() }

				run("old")
				i := slices.IndexFunc(relayed, func(u engine.Update) bool { return u.Kind == engine.DraftGrew })
				stale := relayed[i]
				arrive := func(when string) {
					if when == late {
						here.Hub.Apply(stale)
					}
					poll()
				}
				poll()
				rt.Must(t, agent.Store.Delete(t.Context(), key))
				poll()
				arrive("before the new turn")
				go run("new")
				poll()
				arrive("during it")
				release()
				synctest.Wait()
				arrive("just before its reply is read")
				rt.Equal(t, seen, []string{"old", "old draft", "restart:", "new", "new draft"})
			})
		})
	}
}
