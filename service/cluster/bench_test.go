package cluster_test

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/pgtest"
	"github.com/nanoagent/nanoagent/providertest"
	"github.com/nanoagent/nanoagent/service/cluster"
	rt "github.com/nanoagent/nanoagent/service/internal/runnertest"
)

// trips counts a query or a batch as one round trip.
type trips struct{ atomic.Int64 }

func (n *trips) TraceQueryStart(ctx context.Context, _ *pgx.Conn, _ pgx.TraceQueryStartData) context.Context {
	n.Add(1)
	return ctx
}

func (n *trips) TraceBatchStart(ctx context.Context, _ *pgx.Conn, _ pgx.TraceBatchStartData) context.Context {
	n.Add(1)
	return ctx
}
func (*trips) TraceQueryEnd(context.Context, *pgx.Conn, pgx.TraceQueryEndData)     {}
func (*trips) TraceBatchQuery(context.Context, *pgx.Conn, pgx.TraceBatchQueryData) {}
func (*trips) TraceBatchEnd(context.Context, *pgx.Conn, pgx.TraceBatchEndData)     {}

// BenchmarkTurns sends and runs turns, five to a session, with a model that takes no time.
func BenchmarkTurns(b *testing.B) {
	for _, tools := range []int{0, 1} {
		b.Run(fmt.Sprint("tools=", tools), func(b *testing.B) {
			var n trips
			pool := pgtest.Connect(b, pgtest.URL(b), func(c *pgxpool.Config) { c.ConnConfig.Tracer = &n })
			var answers atomic.Int64
			model := func(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
				if tools > 0 && req.Messages[len(req.Messages)-1].Role == nanoagent.RoleUser {
					return providertest.Call("find", "{}")(ctx, req)
				}
				answers.Add(1)
				return providertest.Reply("Your order left our warehouse on Tuesday and should arrive tomorrow.")(ctx, req)
			}
			find := nanoagent.NewTool("find", "", func(context.Context, struct{}) (string, error) { return "shipped", nil })
			agent := &nanoagent.Agent{Provider: nanoagent.ChatFunc(model), Tools: nanoagent.NewRegistry(find)}
			c := worker(b, pool, cluster.Options{Agent: agent, Logger: slog.New(slog.DiscardHandler)})
			n.Store(0)
			b.ResetTimer()
			sendAll(b, c)
			for answers.Load() < int64(b.N) || count(b, pool, "nanoagent_cluster.river_job") > 0 {
				time.Sleep(5 * time.Millisecond)
			}
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "turns/s")
			b.ReportMetric(float64(n.Load())/float64(b.N), "trips/turn")
			b.StopTimer()
			var stored float64
			rt.Must(b, pool.QueryRow(b.Context(), "SELECT pg_total_relation_size('nanoagent_records')").Scan(&stored))
			b.ReportMetric(stored/float64(b.N), "stored-B/turn")
		})
	}
}

func sendAll(b *testing.B, c *cluster.Cluster) {
	var next atomic.Int64
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			for i := int(next.Add(1)); i <= b.N; i = int(next.Add(1)) {
				key := nanoagent.Key{Owner: fmt.Sprint(i % (b.N/5 + 1)), ID: "chat"}
				if _, err := c.Send(b.Context(), key, rt.Say("", "Where is my order?")); err != nil {
					panic(err) // the wait for its answer would never end
				}
			}
		})
	}
	wg.Wait()
}
