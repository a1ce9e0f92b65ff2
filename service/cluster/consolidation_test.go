package cluster_test

import (
	"testing"

	"github.com/nanoagent/nanoagent/internal/pgtest"
	"github.com/nanoagent/nanoagent/service/cluster"
	"github.com/nanoagent/nanoagent/service/internal/engine"
	rt "github.com/nanoagent/nanoagent/service/internal/runnertest"
)

const claims = "nanoagent_cluster.river_job WHERE kind = 'nanoagent_consolidation'"

func TestShutdownLeavesAConsolidationToAnotherReplica(t *testing.T) {
	t.Parallel()
	agent, model := rt.Consolidating()
	pool, opts := pgtest.Pool(t), cluster.Options{Agent: agent}
	first := worker(t, pool, opts)
	rt.Send(t, first, key, "a")
	model.Await(t, 1)
	rt.Must(t, first.Shutdown(t.Context()))
	rt.Equal(t, model.Stopped.Load(), 1)
	rt.Equal(t, count(t, pool, claims), 0)

	rt.Send(t, worker(t, pool, opts), key, "b")
	model.Await(t, 2)
	model.Finish()
	rt.Eventually(t, "no job is left", func() bool { return count(t, pool, "nanoagent_cluster.river_job") == 0 })
}

func TestAnotherReplicasClaimHoldsUntilItIsTakenOver(t *testing.T) {
	t.Parallel()
	agent, model := rt.Consolidating()
	pool := pgtest.Pool(t)
	c := worker(t, pool, cluster.Options{Agent: agent})
	execute(t, pool, `INSERT INTO nanoagent_cluster.river_job (kind, queue, state, max_attempts, attempted_at, args, metadata) VALUES
		('nanoagent_consolidation', 'consolidations', 'running', 1, now() + interval '1 hour', '{"v":1}', '{"session":"consolidation:`+engine.Name(key)+`"}')`)
	for _, id := range []string{"a", "b"} {
		rt.Send(t, c, key, id)
		rt.Settle(t, c, key)
	}
	rt.Equal(t, model.Begun.Load(), 0)

	execute(t, pool, "UPDATE nanoagent_cluster.river_job SET attempted_at = now() - interval '1 hour'")
	rt.Eventually(t, "the claim is taken over", func() bool { return count(t, pool, claims+" AND state = 'running'") == 0 })
	rt.Send(t, c, key, "c")
	model.Await(t, 1)
	rt.Equal(t, count(t, pool, claims), 1)
}
