package pgstore

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/pgtest"
	"github.com/nanoagent/nanoagent/providertest"
)

var key = nanoagent.Key{Owner: "ada", ID: "chat"}

func equal[T any](t testing.TB, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got error %v, want one with %q", err, part)
	}
}

func note(seq int64, text string) nanoagent.Record {
	return nanoagent.Record{V: 1, Seq: seq, End: text}
}

func hold(t *testing.T, s *Store) nanoagent.Lease {
	l := must(s.Hold(t.Context(), key))
	t.Cleanup(func() { _ = l.Release() })
	return l
}

func value[T any](t testing.TB, pool *pgxpool.Pool, sql string, args ...any) (v T) {
	check(pool.QueryRow(t.Context(), sql, args...).Scan(&v))
	return v
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for start := time.Now(); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Since(start) > time.Minute {
			t.Fatal("still waiting until", what)
		}
	}
}

func say(text string) []nanoagent.Message { return []nanoagent.Message{nanoagent.User(text)} }

func TestALeaseIsRenewed(t *testing.T) {
	t.Parallel()
	pool := pgtest.Pool(t)
	ctx, cancel := context.WithCancel(t.Context())
	l := must(must(Open(ctx, pool, Options{Lease: 3 * time.Second})).Hold(ctx, key))
	defer func() { check(l.Release()) }()
	cancel() // a cancelled turn still has records to write
	first := value[time.Time](t, pool, `SELECT expires FROM nanoagent_sessions`)
	eventually(t, "its first term is over", func() bool { return value[bool](t, pool, `SELECT now() > $1`, first) })
	check(l.Append(t.Context(), note(1, "still held")))
}

func TestAHolderThatLostItsLeaseCannotWrite(t *testing.T) {
	t.Parallel()
	pool := pgtest.Pool(t)
	frozen := hold(t, open(t, pool))
	check(frozen.Append(t.Context(), note(1, "first")))
	must(pool.Exec(t.Context(), `UPDATE nanoagent_sessions SET expires = now()`)) // unknown to the holder

	next := hold(t, open(t, pool))
	if err := frozen.Append(t.Context(), note(2, "stale")); !errors.Is(err, nanoagent.ErrConflict) {
		t.Errorf("Append = %v", err)
	}
	equal(t, true, errors.Is(context.Cause(frozen.Context()), nanoagent.ErrConflict))
	check(frozen.Release())
	check(next.Append(t.Context(), note(2, "next")))
	equal(t, []nanoagent.Record{note(1, "first"), note(2, "next")}, must(open(t, pool).Tail(t.Context(), key)))
}

func TestLosingTheLeaseCancelsTools(t *testing.T) {
	for name, lose := range map[string]func(*network, *pgxpool.Pool){
		"the database is down":  func(n *network, _ *pgxpool.Pool) { n.down.Store(true) },
		"the network is silent": func(n *network, _ *pgxpool.Pool) { n.silent.Store(true) },
		"it is taken": func(_ *network, pool *pgxpool.Pool) {
			must(pool.Exec(context.Background(), `UPDATE nanoagent_sessions SET holder = 'another'`))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			url, n := pgtest.URL(t), &network{}
			healthy := pgtest.Connect(t, url)
			var causes []error
			agent := &nanoagent.Agent{
				Provider: providertest.New(t, providertest.Call("work", "{}"), providertest.Reply("I cannot tell.")),
				Store:    must(Open(t.Context(), n.connect(t, url), Options{Lease: 3 * time.Second})),
				Tools: nanoagent.NewRegistry(nanoagent.NewTool("work", "Works.", func(ctx context.Context, _ struct{}) (string, error) {
					lose(n, healthy)
					<-ctx.Done()
					causes = append(causes, context.Cause(ctx))
					return "too late", nil
				})),
			}
			if _, err := agent.Session(key).Run(t.Context(), say("go")); !errors.Is(err, nanoagent.ErrConflict) {
				t.Errorf("Run = %v", err)
			}
			agent.Store = open(t, healthy)
			res := must(agent.Session(key).Resume(t.Context()))
			if len(causes) != 1 || !errors.Is(causes[0], nanoagent.ErrConflict) || !strings.Contains(res.Messages[0].Text(), "unknown") {
				t.Errorf("the tool ended with %v, and the model was told %q", causes, res.Messages[0].Text())
			}
		})
	}
}

func TestAppendSurvivesLostAnswersAndRestarts(t *testing.T) {
	t.Parallel()
	url, n := pgtest.URL(t), &network{}
	s := open(t, n.connect(t, url))
	l := hold(t, s)
	n.loseAnswers.Store(2)
	check(l.Append(t.Context(), note(1, "a"), note(2, "b")))
	equal(t, true, n.loseAnswers.Load() <= 0)

	// The caller gives up first, and sends the same again later.
	ctx, cancel := context.WithCancel(t.Context())
	n.afterLoss = cancel
	n.loseAnswers.Store(1)
	if err := l.Append(ctx, note(3, "c")); err == nil || errors.Is(err, nanoagent.ErrConflict) {
		t.Errorf("Append with no answer = %v", err)
	}
	check(l.Append(t.Context(), note(3, "c")))

	n.down.Store(true)
	must(pgtest.Connect(t, url).Exec(t.Context(), `
		SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()`))
	time.AfterFunc(300*time.Millisecond, func() { n.down.Store(false) })
	check(l.Append(t.Context(), note(4, "d")))
	equal(t, []nanoagent.Record{note(1, "a"), note(2, "b"), note(3, "c"), note(4, "d")}, must(s.Tail(t.Context(), key)))
}

func TestAnAppendInDoubtIsNotCalledAConflict(t *testing.T) {
	t.Parallel()
	n := &network{}
	l := hold(t, must(Open(t.Context(), n.connect(t, pgtest.URL(t)), Options{Lease: 3 * time.Second})))
	n.afterLoss = func() { n.down.Store(true) }
	n.loseAnswers.Store(1)
	err := l.Append(t.Context(), note(1, "stored after all"))
	wantError(t, err, "the lease ran out")
	equal(t, false, errors.Is(err, nanoagent.ErrConflict))
}

func TestAWaitingReplicaGoesBeforeANewcomer(t *testing.T) {
	t.Parallel()
	pool := pgtest.Pool(t)
	busy, other := open(t, pool), open(t, pool)
	first := hold(t, busy)
	check(first.Append(t.Context(), note(1, "first")))
	waiting := func() bool { return value[bool](t, pool, `SELECT waiter IS NOT NULL FROM nanoagent_sessions`) }
	ctx, cancel := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	wg.Go(func() { _, _ = other.Hold(ctx, key) })
	eventually(t, "the other has a place in line", waiting)
	cancel()
	wg.Wait()

	must(pool.Exec(t.Context(), `UPDATE nanoagent_sessions SET waiter = 'other', waiter_expires = 'infinity'`))
	check(first.Release())
	ctx, cancel = context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	if _, err := busy.Hold(ctx, key); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("Hold ahead of a waiter = %v", err)
	}
	must(pool.Exec(t.Context(), `UPDATE nanoagent_sessions SET waiter_expires = now()`)) // as if it had died
	check(hold(t, busy).Append(t.Context(), note(2, "newcomer")))
	equal(t, false, waiting())
}

func TestTenConnectionsServeAThousandTurnsAtOnce(t *testing.T) {
	for name, url := range map[string]func(testing.TB) string{"direct": pgtest.URL, "PgBouncer": pgtest.BouncerURL} {
		t.Run(name, func(t *testing.T) {
			const turns = 1000
			pool := pgtest.Connect(t, url(t))
			s := open(t, pool)
			var arrived, wg sync.WaitGroup
			arrived.Add(turns)
			for i := range turns {
				wg.Go(func() {
					arrive := sync.OnceFunc(arrived.Done)
					defer arrive()
					agent := &nanoagent.Agent{Store: s, Memory: s, Provider: nanoagent.ChatFunc(
						func(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
							arrive()
							arrived.Wait() // so all of them hold a lease together
							return providertest.Reply("Hello.")(ctx, req)
						})}
					if _, err := agent.Session(nanoagent.Key{ID: fmt.Sprint(i)}).Run(t.Context(), say("Hi")); err != nil {
						t.Error(err)
					}
				})
			}
			wg.Wait()
			equal(t, turns, value[int](t, pool, `SELECT count(*) FROM nanoagent_sessions WHERE holder IS NULL AND last_seq >= 2`))
		})
	}
}

func TestRoundTripsPerTurn(t *testing.T) {
	t.Parallel()
	n := &network{}
	s := must(Open(t.Context(), n.connect(t, pgtest.URL(t), func(c *pgxpool.Config) {
		c.MaxConns, c.ShouldPing = 1, func(context.Context, pgxpool.ShouldPingParams) bool { return false }
	}), Options{Lease: time.Hour}))
	tools := nanoagent.NewRegistry(nanoagent.NewTool("work", "Works.", func(context.Context, struct{}) (string, error) { return "ok", nil }))
	trips := func(memory nanoagent.Memory, steps ...providertest.Step) int64 {
		n.trips.Store(0)
		agent := &nanoagent.Agent{Provider: providertest.New(t, steps...), Tools: tools, Store: s, Memory: memory}
		must(agent.Session(key).Run(t.Context(), say("go")))
		return n.trips.Load()
	}
	answer := providertest.Reply("Done.")
	trips(s, answer)                // a connection asks once for the types of each statement
	equal(t, 5, trips(nil, answer)) // hold, tail, the question, the answer, release
	equal(t, 6, trips(s, answer))
	equal(t, 8, trips(s, providertest.Call("work", "{}"), answer))
}

func BenchmarkTurns(b *testing.B) {
	s := open(b, pgtest.Pool(b))
	agent := &nanoagent.Agent{Provider: providertest.Reply("Fine."), Store: s, Memory: s}
	var sessions atomic.Int64
	b.SetParallelism(16)
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		var session *nanoagent.Session
		for i := 0; pb.Next(); i++ {
			if i%10 == 0 {
				session = agent.Session(nanoagent.Key{Owner: fmt.Sprint(sessions.Add(1))})
			}
			must(session.Run(b.Context(), say("How are you?")))
		}
	})
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "turns/s")
}
