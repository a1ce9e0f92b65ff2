package cluster_test

import (
	"context"
	"log/slog"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/pgtest"
	"github.com/nanoagent/nanoagent/providertest"
	"github.com/nanoagent/nanoagent/service"
	"github.com/nanoagent/nanoagent/service/cluster"
	rt "github.com/nanoagent/nanoagent/service/internal/runnertest"
)

func TestRestarts(t *testing.T) {
	pgtest.URL(t) // skips, if it must, before any script is made
	t.Parallel()
	rt.RunRestarts(t, func(t *testing.T, agent *nanoagent.Agent) func() rt.Process {
		pool := pgtest.Pool(t)
		return func() rt.Process { return worker(t, pool, cluster.Options{Agent: agent, Grace: rt.Grace}) }
	})
}

func TestTimeOutIsDurable(t *testing.T) {
	t.Parallel()
	pool := pgtest.Pool(t)
	script := providertest.New(t, providertest.Call("ask", "{}"), rt.Told(t, "no result came in time"), providertest.Call("wait", "{}"))
	opts := cluster.Options{Agent: &nanoagent.Agent{Provider: script, Tools: nanoagent.NewRegistry(
		rt.Deferring("ask", nanoagent.Wait{Timeout: 2 * time.Second}), rt.Deferring("wait", nanoagent.Wait{Timeout: time.Hour}))}}
	old := worker(t, pool, opts)
	rt.Send(t, old, key, "a")
	rt.Eventually(t, "the turn runs", func() bool { return len(script.Requests()) > 0 })
	rt.Must(t, old.Shutdown(t.Context()))
	c := worker(t, pool, opts)
	rt.Eventually(t, "it is woken, though nobody asks", func() bool { return len(script.Requests()) == 2 })
	rt.Eventually(t, "no job is left", func() bool { return count(t, pool, "nanoagent_cluster.river_job") == 0 })

	rt.Send(t, c, key, "b")
	rt.Settle(t, c, key)
	rt.Equal(t, count(t, pool, "nanoagent_cluster.river_job"), 1)
	rt.Must(t, c.Erase(t.Context(), key.Owner))
	rt.Equal(t, count(t, pool, "nanoagent_cluster.river_job"), 0)
}

func TestHungToolTimesOut(t *testing.T) {
	t.Parallel()
	pool := pgtest.Pool(t)
	agent := rt.Agent(t, providertest.Call("hung", "{}"), rt.Told(t, "outcome is unknown"))
	tools, begun, _ := rt.Hung(t)
	agent.Tools = tools
	c := worker(t, pool, cluster.Options{Agent: agent, TurnTimeout: 2 * time.Second, Grace: time.Second})
	rt.Send(t, c, key, "a")
	rt.Equal(t, rt.Settle(t, c, key).Failed[0].Code, "timeout")
	rt.Must(t, c.Resume(t.Context(), key))
	rt.Equal(t, rt.Settle(t, c, key), service.Status{State: service.StateIdle})
	rt.Equal(t, len(begun), 1)
}

func TestApprovedCallFindsAReplicaWithItsTool(t *testing.T) {
	t.Parallel()
	pool := pgtest.Pool(t)
	agent := rt.Agent(t, providertest.Call("refund", "{}"), rt.Told(t, "done"))
	tools, runs := rt.Refund()
	agent.Tools = tools
	c := replica(t, pool, cluster.Options{Agent: agent})
	res, _ := agent.Session(key).Run(t.Context(), rt.Say("a", "a"))
	yes := nanoagent.Decision{ID: res.Pending[0].ID, Approve: true}
	worker(t, pool, cluster.Options{Agent: &nanoagent.Agent{Provider: agent.Provider}, Attempts: 1})
	offered := func(times string) {
		rt.Eventually(t, "the job is put back", func() bool {
			return count(t, pool, "nanoagent_cluster.river_job WHERE (metadata->>'offers')::integer >= "+times) == 1
		})
	}

	rt.Must(t, c.Resume(t.Context(), key, yes))
	offered("2")
	execute(t, pool, `UPDATE nanoagent_cluster.river_job SET metadata = metadata || '{"offers":15}'`) // no replica has it
	status := rt.Settle(t, c, key)
	rt.Equal(t, status.State == service.StatePaused && status.Pending[0].Cause != "" && status.Failed[0].Code == "tool_unavailable", true)
	rt.Equal(t, rt.History(t, c, key)[2:], []string{"a pause", "a decision", "a pause"})

	rt.Must(t, c.Resume(t.Context(), key, yes))
	offered("1")
	rt.Must(t, c.Start(t.Context()))
	rt.Equal(t, rt.Settle(t, c, key), service.Status{State: service.StateIdle})
	rt.Equal(t, runs.Load(), 1)
}

func TestNoJobIsForAReplicaOfVersion1(t *testing.T) {
	t.Parallel()
	pool := pgtest.Pool(t)
	c := replica(t, pool, cluster.Options{Agent: rt.Agent(t)})
	rt.Must(t, c.Reset(t.Context(), key))
	rt.Send(t, c, key, "a")
	rt.Equal(t, count(t, pool, "nanoagent_cluster.river_job WHERE args->>'v' = '2'"), 2)
}

func TestVersion2Sample(t *testing.T) {
	t.Parallel()
	pool := pgtest.Pool(t)
	execute(t, pool, "CREATE SCHEMA nanoagent_cluster")
	migrator, err := rivermigrate.New(riverpgxv5.New(pool), &rivermigrate.Config{Schema: "nanoagent_cluster", Logger: slog.New(slog.DiscardHandler)})
	rt.Must(t, err)
	_, err = migrator.Migrate(t.Context(), rivermigrate.DirectionUp, nil)
	rt.Must(t, err)
	sample, err := os.ReadFile("testdata/v2.sql")
	rt.Must(t, err)
	execute(t, pool, string(sample))

	agent := &nanoagent.Agent{Provider: nanoagent.ChatFunc(func(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
		return providertest.Reply(`{"role":"`+nanoagent.MetaFrom(ctx)["role"]+`"}`)(ctx, req)
	})}
	c := replica(t, pool, cluster.Options{Agent: agent})
	rt.Must(t, agent.Session(key).Append(t.Context(), append(rt.Say("t0", "kept"), rt.Say("t1", "old")...)))
	rt.Must(t, c.Start(t.Context()))
	rt.Equal(t, rt.Settle(t, c, key), service.Status{State: service.StateIdle, Meta: map[string]string{"title": "Refund"}})
	rt.Equal(t, strings.Join(rt.History(t, c, key), "; "),
		`user kept; user old; rewind; t1 user new; t1 user and this; t1 assistant {"role":"admin"}; t1 end answer`)
	rt.Eventually(t, "the timer is gone too", func() bool { return count(t, pool, "nanoagent_cluster.river_job") == 0 })
}
