package cluster_test

import (
	"context"
	"log/slog"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"
	"go.opentelemetry.io/otel/trace"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/pgtest"
	"github.com/nanoagent/nanoagent/providertest"
	"github.com/nanoagent/nanoagent/service"
	"github.com/nanoagent/nanoagent/service/cluster"
	rt "github.com/nanoagent/nanoagent/service/internal/runnertest"
	"github.com/nanoagent/nanoagent/store/filestore"
)

func TestVersion1Sample(t *testing.T) {
	t.Parallel()
	pool, dir := pgtest.Pool(t), t.TempDir()
	execute(t, pool, "CREATE SCHEMA nanoagent_cluster")
	migrator, err := rivermigrate.New(riverpgxv5.New(pool), &rivermigrate.Config{Schema: "nanoagent_cluster", Logger: slog.New(slog.DiscardHandler)})
	rt.Must(t, err)
	_, err = migrator.Migrate(t.Context(), rivermigrate.DirectionUp, nil)
	rt.Must(t, err)
	sample, err := os.ReadFile("testdata/v1.sql")
	rt.Must(t, err)
	execute(t, pool, string(sample))
	rt.Must(t, os.CopyFS(dir, os.DirFS("../../store/filestore/testdata/v1/sessions")))

	agent := &nanoagent.Agent{Provider: nanoagent.ChatFunc(func(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
		if span := trace.SpanContextFromContext(ctx); span.IsValid() {
			return providertest.Reply(span.SpanID().String())(ctx, req)
		}
		return providertest.Call("refund", "{}")(ctx, req)
	})}
	agent.Tools, _ = rt.Refund()
	agent.Store, err = filestore.OpenSessions(dir)
	rt.Must(t, err)
	fired := make(chan time.Time, 2) // and today's, if it is midnight
	c := replica(t, pool, cluster.Options{Agent: agent, Schedules: []cluster.Schedule{{Name: "digest", Next: cluster.Every(24 * time.Hour),
		Run: func(_ context.Context, _ pgx.Tx, due time.Time) error { fired <- due; return nil }}}})
	rt.Send(t, c, key, "t1") // a repeat, by the sample's digests
	rt.Equal(t, count(t, pool, "nanoagent_cluster.river_job"), 5)
	rt.Must(t, c.Start(t.Context()))

	rt.Settle(t, c, key)
	rt.Equal(t, rt.History(t, c, key), []string{"t1 user a\x00b", "t1 assistant 0900000000000000", "t1 end answer"})
	paused := nanoagent.Key{Owner: "Ada", ID: "order:7"}
	rt.Equal(t, rt.Settle(t, c, paused), service.Status{State: service.StateIdle})
	history := rt.History(t, c, paused)
	rt.Equal(t, []string{history[6], history[len(history)-1]}, []string{"m2 decision", "m2 end stopped"})
	rt.Equal(t, rt.Settle(t, c, nanoagent.Key{Owner: "ann", ID: "failed"}).Failed,
		[]service.Failure{{TurnID: "t2", Code: "rate_limit", Message: nanoagent.ErrRateLimit.Error()}})
	rt.Eventually(t, "the schedule fires", func() bool { return len(fired) > 0 })
	rt.Equal(t, <-fired, time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC))
}

func TestNewerVersionsAreLeftAlone(t *testing.T) {
	t.Parallel()
	pool, opts := pgtest.Pool(t), cluster.Options{Agent: rt.Agent(t)}
	worker(t, pool, opts)
	execute(t, pool, `INSERT INTO nanoagent_cluster.river_job (kind, queue, args, max_attempts)
		VALUES ('nanoagent_turn', 'turns', '{"v":3}', 9), ('nanoagent_schedule', 'schedules', '{"v":2}', 9)`)
	rt.Eventually(t, "both are put back unharmed", func() bool {
		return count(t, pool, "nanoagent_cluster.river_job WHERE metadata->'snoozes' IS NOT NULL AND errors IS NULL AND finalized_at IS NULL") == 2
	})

	execute(t, pool, "UPDATE nanoagent_cluster.nanoagent_fleet SET version = 2")
	if _, err := cluster.Open(t.Context(), pool, opts); err == nil || !strings.Contains(err.Error(), "format version 2") {
		t.Errorf("Open on a newer schema: %v", err)
	}
}
