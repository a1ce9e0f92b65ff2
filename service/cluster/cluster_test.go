package cluster_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"go.opentelemetry.io/otel/trace"
	"go.uber.org/goleak"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/pgtest"
	"github.com/nanoagent/nanoagent/providertest"
	"github.com/nanoagent/nanoagent/service"
	"github.com/nanoagent/nanoagent/service/cluster"
	rt "github.com/nanoagent/nanoagent/service/internal/runnertest"
	"github.com/nanoagent/nanoagent/store/memstore"
	"github.com/nanoagent/nanoagent/store/pgstore"
)

func TestMain(m *testing.M) {
	if url := os.Getenv(workerVariable); url != "" {
		fmt.Fprintln(os.Stderr, workerMain(url))
		os.Exit(1)
	}
	// pgxpool ends its health check a moment after Close has returned.
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/jackc/pgx/v5/pgxpool.(*Pool).triggerHealthCheck.func1"))
}

var key = nanoagent.Key{Owner: "ann", ID: "chat"}

// replica joins the fleet without running turns.
func replica(t testing.TB, pool *pgxpool.Pool, opts cluster.Options) *cluster.Cluster {
	t.Helper()
	if opts.Agent.Store == nil {
		store, err := pgstore.Open(t.Context(), pool, pgstore.Options{})
		rt.Must(t, err)
		opts.Agent.Store, opts.Agent.Memory = store, cmp.Or[nanoagent.Memory](opts.Agent.Memory, store)
	}
	if opts.Logger == nil {
		opts.Logger = slog.New(slog.NewTextHandler(t.Output(), nil))
	}
	c, err := cluster.Open(t.Context(), pool, opts)
	rt.Must(t, err)
	t.Cleanup(func() { _ = c.Shutdown(t.Context()) })
	return c
}

func worker(t testing.TB, pool *pgxpool.Pool, opts cluster.Options) *cluster.Cluster {
	t.Helper()
	c := replica(t, pool, opts)
	rt.Must(t, c.Start(t.Context()))
	return c
}

func count(t testing.TB, pool *pgxpool.Pool, from string) (n int) {
	t.Helper()
	rt.Must(t, pool.QueryRow(t.Context(), "SELECT count(*) FROM "+from).Scan(&n))
	return n
}

func execute(t testing.TB, pool *pgxpool.Pool, sql string) {
	t.Helper()
	_, err := pool.Exec(t.Context(), sql)
	rt.Must(t, err)
}

// fleet starts two workers, and returns a third replica that runs nothing itself.
func fleet(t *testing.T, url func(testing.TB) string) rt.Open {
	url(t) // skips, if it must, before any script is made
	t.Parallel()
	return func(t *testing.T, agent *nanoagent.Agent) service.Runner {
		pool := pgtest.Connect(t, url(t))
		worker(t, pool, cluster.Options{Agent: agent, Grace: rt.Grace})
		worker(t, pool, cluster.Options{Agent: agent, Grace: rt.Grace})
		return replica(t, pool, cluster.Options{Agent: agent})
	}
}

func TestFromAnotherReplica(t *testing.T) { rt.Run(t, fleet(t, pgtest.URL), true) }
func TestThroughPgBouncer(t *testing.T)   { rt.Run(t, fleet(t, pgtest.BouncerURL), false) }

func TestPgBouncerWithDirectPoolGivesLiveText(t *testing.T) {
	t.Parallel()
	pool := pgtest.Connect(t, pgtest.BouncerURL(t))
	direct := pgtest.Connect(t, os.Getenv("NANOAGENT_DATABASE_URL"), func(c *pgxpool.Config) { c.ConnConfig.Database = pool.Config().ConnConfig.Database })
	opts := cluster.Options{Agent: rt.Agent(t, providertest.Together(providertest.Stream("live"), providertest.Hang())), Direct: direct}
	worker(t, pool, opts)
	c := replica(t, pool, opts)
	client := rt.Follow(t, c, key, "")
	client.Await(service.EventStatus)
	rt.Send(t, c, key, "a")
	rt.Equal(t, client.Await(service.EventText).Text, "live")
}

func TestReplicasMigrateAtOnce(t *testing.T) {
	t.Parallel()
	pool := pgtest.Pool(t)
	opts := cluster.Options{Agent: &nanoagent.Agent{Provider: providertest.Hang(), Store: new(memstore.Sessions)}}
	var wg sync.WaitGroup
	for range 6 {
		wg.Go(func() {
			c, err := cluster.Open(t.Context(), pool, opts)
			if err == nil {
				err = c.Shutdown(t.Context())
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	readOnly := pgtest.Connect(t, pool.Config().ConnString(), func(c *pgxpool.Config) { c.ConnConfig.RuntimeParams["default_transaction_read_only"] = "on" })
	replica(t, readOnly, opts) // a current schema is left alone
}

func TestSendTx(t *testing.T) {
	t.Parallel()
	pool := pgtest.Pool(t)
	c := worker(t, pool, cluster.Options{Agent: rt.Agent(t, rt.Echo, rt.Echo)})
	undo := errors.New("undo")
	for _, result := range []error{undo, nil} {
		err := pgx.BeginFunc(t.Context(), pool, func(tx pgx.Tx) error {
			for _, text := range []string{"a", "b"} {
				_, err := c.SendTx(t.Context(), tx, key, rt.Say(text, fmt.Sprint(result)))
				rt.Must(t, err)
			}
			rt.Equal(t, rt.Settle(t, c, key), service.Status{State: service.StateIdle})
			return result
		})
		rt.Equal(t, errors.Is(err, result), true)
	}
	rt.Settle(t, c, key)
	rt.Equal(t, rt.History(t, c, key), []string{"a user <nil>", "a assistant re: <nil>", "a end answer", "b user <nil>", "b assistant re: <nil>", "b end answer"})
}

func TestSendTxFromAnOldSnapshot(t *testing.T) {
	t.Parallel()
	pool := pgtest.Pool(t)
	gate, release := rt.Gate()
	c := worker(t, pool, cluster.Options{Agent: rt.Agent(t, providertest.Together(gate, rt.Echo), rt.Echo), Takeover: 2 * time.Second})
	rt.Send(t, c, key, "a")
	rt.Must(t, pgx.BeginTxFunc(t.Context(), pool, pgx.TxOptions{IsoLevel: pgx.RepeatableRead}, func(tx pgx.Tx) error {
		_, err := tx.Exec(t.Context(), "SELECT 1")
		rt.Must(t, err)
		release()
		rt.Settle(t, c, key)
		_, err = c.SendTx(t.Context(), tx, key, rt.Say("b", "b")) // still sees a as running
		return err
	}))
	rt.Settle(t, c, key)
	rt.Equal(t, len(rt.History(t, c, key)), 6)
}

func TestTurnsRunInTheOrderOfCommits(t *testing.T) {
	t.Parallel()
	pool := pgtest.Pool(t)
	c := worker(t, pool, cluster.Options{Agent: rt.Agent(t, rt.Echo, rt.Echo)})
	second := make(chan error, 1)
	rt.Must(t, pgx.BeginFunc(t.Context(), pool, func(tx pgx.Tx) error {
		_, err := c.SendTx(t.Context(), tx, key, rt.Say("a", "a"))
		go func() {
			_, err := c.Send(t.Context(), key, rt.Say("b", "b"))
			second <- err
		}()
		rt.Eventually(t, "the second waits", func() bool {
			return count(t, pool, "pg_stat_activity WHERE datname = current_database() AND wait_event = 'advisory'") > 0
		})
		return err
	}))
	rt.Must(t, <-second)
	rt.Settle(t, c, key)
	rt.Equal(t, rt.History(t, c, key), []string{"a user a", "a assistant re: a", "a end answer", "b user b", "b assistant re: b", "b end answer"})
}

func TestOneOwnerCannotFillTheFleet(t *testing.T) {
	t.Parallel()
	pool := pgtest.Pool(t)
	script := providertest.New(t, rt.Echo, rt.Echo, rt.Echo, rt.Echo)
	c := replica(t, pool, cluster.Options{Agent: &nanoagent.Agent{Provider: script}, Workers: 1, MaxQueued: 3})
	ann := func(id string) nanoagent.Key { return nanoagent.Key{Owner: "ann", ID: id} }
	for _, id := range []string{"1", "2", "3", "3"} { // a repeat is no new turn
		rt.Send(t, c, ann(id), id)
	}
	_, err := c.Send(t.Context(), ann("4"), rt.Say("", "4"))
	rt.Equal(t, errors.Is(err, service.ErrFull), true)
	rt.Must(t, c.Cancel(t.Context(), ann("4")))
	rt.Send(t, c, nanoagent.Key{Owner: "bob"}, "bob")
	rt.Must(t, c.Start(t.Context()))
	rt.Settle(t, c, ann("3"))
	var order []string
	for _, req := range script.Requests() {
		order = append(order, req.Messages[0].Parts[0].Text)
	}
	rt.Equal(t, order, []string{"1", "bob", "2", "3"})
}

func TestTraceReachesTheWorker(t *testing.T) {
	t.Parallel()
	c := worker(t, pgtest.Pool(t), cluster.Options{Agent: rt.Agent(t, func(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
		return providertest.Reply(trace.SpanContextFromContext(ctx).TraceID().String())(ctx, req)
	})})
	span := trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{7}, SpanID: trace.SpanID{9}})
	_, err := c.Send(trace.ContextWithSpanContext(t.Context(), span), key, rt.Say("a", "a"))
	rt.Must(t, err)
	rt.Settle(t, c, key)
	rt.Equal(t, rt.History(t, c, key)[1], "a assistant "+span.TraceID().String())
}

func TestPausedTurnHoldsNoWorker(t *testing.T) {
	t.Parallel()
	pool := pgtest.Pool(t)
	agent := rt.Agent(t, providertest.Call("refund", "{}"), rt.Echo)
	agent.Tools, _ = rt.Refund()
	c := worker(t, pool, cluster.Options{Agent: agent, Workers: 1})
	rt.Send(t, c, key, "a")
	rt.Equal(t, rt.Settle(t, c, key).State, service.StatePaused)
	rt.Equal(t, count(t, pool, "nanoagent_cluster.river_job"), 0)
	rt.Send(t, c, nanoagent.Key{ID: "other"}, "b")
	rt.Equal(t, rt.Settle(t, c, nanoagent.Key{ID: "other"}).State, service.StateIdle)
}

func TestOrderHoldsAcrossRetries(t *testing.T) {
	t.Parallel()
	pool, down := pgtest.Pool(t), providertest.Fail(nanoagent.ErrUnavailable)
	c := worker(t, pool, cluster.Options{Agent: rt.Agent(t, down, rt.Echo, down, down, providertest.Reply("ok")), Attempts: 2})
	for _, text := range []string{"a", "poison", "c"} {
		rt.Send(t, c, key, text)
	}
	status := rt.Settle(t, c, key)
	rt.Equal(t, status.Failed, []service.Failure{{TurnID: "poison", Code: "unavailable", Message: nanoagent.ErrUnavailable.Error()}})
	rt.Equal(t, rt.History(t, c, key), []string{"a user a", "a assistant re: a", "a end answer",
		"poison user poison", "poison end superseded", "c user c", "c assistant ok", "c end answer"})
}

func TestFailedJobKeepsOnlyWhatAnOutageKeptFromTheLog(t *testing.T) {
	t.Parallel()
	pool := pgtest.Pool(t)
	agent := rt.Agent(t, providertest.Fail(nanoagent.ErrAuth))
	agent.Middleware = []nanoagent.Middleware{{Turn: func(next nanoagent.TurnFunc) nanoagent.TurnFunc {
		return func(ctx context.Context, msgs []nanoagent.Message) (*nanoagent.Result, error) {
			switch msgs[0].ID {
			case "refused":
				return nil, errors.New("refused by the host")
			case "outage":
				return nil, &pgconn.PgError{Message: "the database is shutting down"}
			}
			return next(ctx, msgs)
		}
	}}}
	c := worker(t, pool, cluster.Options{Agent: agent, Attempts: 1})
	for id, kept := range map[string]int{"logged": 0, "refused": 0, "outage": 1} {
		rt.Send(t, c, key, id)
		rt.Equal(t, rt.Settle(t, c, key).Failed[0].TurnID, id)
		rt.Equal(t, count(t, pool, "nanoagent_cluster.river_job WHERE args->'request' IS NOT NULL"), kept)
	}
	rt.Must(t, c.Erase(t.Context(), key.Owner))
	rt.Equal(t, count(t, pool, "nanoagent_cluster.river_job"), 0)
}

func TestEraseLeavesNothingOfTheOwner(t *testing.T) {
	t.Parallel()
	pool := pgtest.Pool(t)
	agent := rt.Agent(t)
	c := replica(t, pool, cluster.Options{Agent: agent})
	stored, other := nanoagent.Key{Owner: key.Owner, ID: "stored"}, nanoagent.Key{Owner: "other", ID: key.ID}
	rt.Must(t, agent.Session(stored).Append(t.Context(), rt.Say("", "a secret")))
	rt.Send(t, c, key, "only queued")
	rt.Send(t, c, other, "another's")
	rt.Must(t, c.Erase(t.Context(), key.Owner))
	owners, err := agent.Store.Owners(t.Context())
	rt.Must(t, err)
	rt.Equal(t, len(owners), 0)
	rt.Equal(t, count(t, pool, "nanoagent_cluster.river_job"), 1)
	status, err := c.Status(t.Context(), other)
	rt.Must(t, err)
	rt.Equal(t, status.State, service.StateRunning)
}

func TestLiveTextHasAChannelThatCannotBeGuessed(t *testing.T) {
	t.Parallel()
	var statements [2]string
	for i := range statements {
		pool := pgtest.Pool(t)
		replica(t, pool, cluster.Options{Agent: rt.Agent(t)})
		rt.Must(t, pool.QueryRow(t.Context(), `SELECT query FROM pg_stat_activity WHERE datname = current_database() AND query LIKE 'LISTEN%'`).Scan(&statements[i]))
	}
	if statements[0] == statements[1] {
		t.Errorf("two fleets both %s", statements[0])
	}
}

func TestLongTurnIsNotTakenOverButTimesOut(t *testing.T) {
	t.Parallel()
	pool := pgtest.Pool(t)
	c := worker(t, pool, cluster.Options{Agent: rt.Agent(t, providertest.Hang()), Takeover: 5 * time.Second, TurnTimeout: 7 * time.Second})
	rt.Send(t, c, key, "a")
	rt.Equal(t, rt.Settle(t, c, key).Failed[0].Code, "timeout")
	rt.Equal(t, count(t, pool, "nanoagent_cluster.river_job WHERE attempt = 1"), 1)
}

func TestShutdownHandsTurnsOver(t *testing.T) {
	t.Parallel()
	pool := pgtest.Pool(t)
	script := providertest.New(t, providertest.Hang(), rt.Echo)
	opts := cluster.Options{Agent: &nanoagent.Agent{Provider: script}, Takeover: time.Hour, Attempts: 1}
	leaving := worker(t, pool, opts)
	rt.Send(t, leaving, key, "a")
	rt.Eventually(t, "the turn runs", func() bool { return len(script.Requests()) == 1 })
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	rt.Equal(t, errors.Is(leaving.Shutdown(ctx), context.Canceled), true)
	_, err := leaving.Send(t.Context(), key, rt.Say("", "late"))
	rt.Equal(t, errors.Is(err, service.ErrClosed), true)
	c := worker(t, pool, opts)
	rt.Equal(t, rt.Settle(t, c, key), service.Status{State: service.StateIdle})
	rt.Equal(t, rt.History(t, c, key), []string{"a user a", "a assistant re: a", "a end answer"})
}

// A worker can die after a decision is in the log and before its job is gone.
func TestRecordedDecisionIsCarriedOn(t *testing.T) {
	t.Parallel()
	pool := pgtest.Pool(t)
	agent := rt.Agent(t, providertest.Call("refund", "{}"), providertest.Fail(nanoagent.ErrUnavailable), providertest.Reply("ok"))
	tools, runs := rt.Refund()
	agent.Tools = tools
	c := worker(t, pool, cluster.Options{Agent: agent})
	rt.Send(t, c, key, "a")
	rt.Must(t, c.Resume(t.Context(), key, nanoagent.Decision{ID: rt.Settle(t, c, key).Pending[0].ID, Approve: true}))
	rt.Equal(t, rt.Settle(t, c, key), service.Status{State: service.StateIdle})
	rt.Equal(t, runs.Load(), 1)
}

func TestFollowerOutlivesItsConnection(t *testing.T) {
	t.Parallel()
	pool := pgtest.Pool(t)
	opts := cluster.Options{Agent: rt.Agent(t, providertest.Together(providertest.Stream("live"), providertest.Hang()))}
	c := replica(t, pool, opts)
	client := rt.Follow(t, c, key, "")
	client.Await(service.EventStatus)
	const listeners = `pg_stat_activity WHERE datname = current_database() AND state = 'idle' AND query LIKE 'LISTEN%'`
	var pid int
	rt.Must(t, pool.QueryRow(t.Context(), "SELECT pid FROM "+listeners).Scan(&pid))
	execute(t, pool, fmt.Sprintf("SELECT pg_terminate_backend(%d)", pid))
	rt.Eventually(t, "it listens again", func() bool { return count(t, pool, fmt.Sprint(listeners, " AND pid <> ", pid)) == 1 })
	rt.Send(t, worker(t, pool, opts), key, "a")
	rt.Equal(t, client.Await(service.EventText).Text, "live")
}

func TestScheduleFiresOnceAcrossTheFleet(t *testing.T) {
	t.Parallel()
	pool := pgtest.Pool(t)
	execute(t, pool, "CREATE TABLE fired (due timestamptz)")
	var failed atomic.Bool
	opts := cluster.Options{Agent: rt.Agent(t), Schedules: []cluster.Schedule{{
		Name: "tick", Next: cluster.Every(time.Second),
		Run: func(ctx context.Context, tx pgx.Tx, due time.Time) error {
			_, err := tx.Exec(ctx, "INSERT INTO fired VALUES ($1)", due)
			if !failed.Swap(true) {
				panic("once, after the insert")
			}
			return err
		}}}}
	for range 3 {
		worker(t, pool, opts)
	}
	rt.Eventually(t, "four seconds in a row have fired", func() bool {
		return failed.Load() && count(t, pool, `fired WHERE due < (SELECT min((args->>'due')::timestamptz) FROM nanoagent_cluster.river_job) + interval '4s'`) >= 4 &&
			count(t, pool, `nanoagent_cluster.river_job WHERE attempt = 2 AND state = 'completed'`) > 0
	})
	rt.Equal(t, count(t, pool, "(SELECT due FROM fired GROUP BY due HAVING count(*) > 1) twice"), 0)
}

func TestScheduleDueWhileTheFleetIsDownFiresLate(t *testing.T) {
	t.Parallel()
	pool := pgtest.Pool(t)
	var fired sync.Map
	opts := cluster.Options{Agent: rt.Agent(t), Schedules: []cluster.Schedule{{Name: "tick", Next: cluster.Every(time.Second),
		Run: func(_ context.Context, _ pgx.Tx, due time.Time) error { fired.Store(due.Unix(), true); return nil }}}}
	first := worker(t, pool, opts)
	rt.Eventually(t, "times are stored", func() bool { return count(t, pool, "nanoagent_cluster.river_job") >= 10 })
	rt.Must(t, first.Shutdown(t.Context()))
	var missed time.Time
	rt.Must(t, pool.QueryRow(t.Context(), "SELECT min(scheduled_at) FROM nanoagent_cluster.river_job WHERE finalized_at IS NULL").Scan(&missed))
	time.Sleep(time.Until(missed))
	worker(t, pool, opts)
	rt.Eventually(t, "it fires", func() bool { _, ok := fired.Load(missed.Unix()); return ok })
}

func TestBadOptions(t *testing.T) {
	agent := &nanoagent.Agent{Provider: providertest.Hang(), Store: new(memstore.Sessions)}
	schedule := func(next func(time.Time) time.Time) []cluster.Schedule {
		return []cluster.Schedule{{Name: "s", Next: next, Run: func(context.Context, pgx.Tx, time.Time) error { return nil }}}
	}
	for want, opts := range map[string]cluster.Options{
		"Options.Agent":  {},
		"Store":          {Agent: rt.Agent(t)},
		"Options.Schema": {Agent: agent, Schema: `a"; DROP`},
		"Takeover":       {Agent: agent, Takeover: 15},
		"fixed times":    {Agent: agent, Schedules: schedule(func(t time.Time) time.Time { return t.Add(time.Hour) })},
		"second or more": {Agent: agent, Schedules: schedule(cluster.Every(0))},
		"pool":           {Agent: agent, Schedules: schedule(cluster.Every(time.Hour))},
	} {
		if _, err := cluster.Open(t.Context(), nil, opts); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want an error about %q, got %v", want, err)
		}
	}
}
