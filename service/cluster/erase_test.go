package cluster_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nanoagent/nanoagent/internal/pgtest"
	"github.com/nanoagent/nanoagent/service/cluster"
	rt "github.com/nanoagent/nanoagent/service/internal/runnertest"
)

const replicaRows = "nanoagent_cluster.nanoagent_replicas"

// The hook fails once, and then takes longer than a replica may be silent.
func TestEraseWaitsForAnotherReplicasHook(t *testing.T) {
	pool := pgtest.Pool(t)
	opts := cluster.Options{Agent: rt.Agent(t), Takeover: 2 * time.Second}
	here, there := replica(t, pool, opts), replica(t, pool, opts)
	var calls atomic.Int32
	var ended atomic.Bool
	remove := there.OnErase(func(_ context.Context, erased func(string) bool) error {
		if calls.Add(1) == 1 {
			return errors.New("not yet")
		}
		time.Sleep(opts.Takeover * 5 / 4)
		ended.Store(erased("ann") && !erased("bob"))
		return nil
	})
	rt.Must(t, here.Erase(t.Context(), "ann"))
	rt.Equal(t, ended.Load(), true)
	rt.Equal(t, count(t, pool, replicaRows+" WHERE erasing <> '{}'"), 0)

	remove()
	before := calls.Load()
	rt.Must(t, here.Erase(t.Context(), "ann"))
	rt.Equal(t, calls.Load(), before)
	rt.Must(t, there.Shutdown(t.Context()))
	rt.Equal(t, count(t, pool, replicaRows), 0)
}

func TestEraseWaitsForASilentReplicaUntilItExpires(t *testing.T) {
	pool := pgtest.Pool(t)
	here := replica(t, pool, cluster.Options{Agent: rt.Agent(t)})
	execute(t, pool, "INSERT INTO "+replicaRows+" VALUES ('silent', now() + interval '1 hour')")
	ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	if err := here.Erase(ctx, "ann"); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v, though a replica has not confirmed", err)
	}
	execute(t, pool, "UPDATE "+replicaRows+" SET expires = now() WHERE id = 'silent'")
	rt.Must(t, here.Erase(t.Context(), "ann"))
}
