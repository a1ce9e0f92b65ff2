package pgcron_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/nanoagent/nanoagent/assistant/cron"
	"github.com/nanoagent/nanoagent/assistant/cron/internal/crontest"
	"github.com/nanoagent/nanoagent/assistant/cron/pgcron"
	"github.com/nanoagent/nanoagent/internal/pgtest"
)

func Example() {
	ctx := context.Background()
	pool, err := pgxpool.New(ctx, os.Getenv("DATABASE_URL"))
	if err != nil {
		log.Fatal(err)
	}
	store, err := pgcron.Open(ctx, pool)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(store.List(ctx))
}

func TestContract(t *testing.T) {
	for name, url := range map[string]func(testing.TB) string{"direct": pgtest.URL, "pgbouncer": pgtest.BouncerURL} {
		t.Run(name, func(t *testing.T) {
			crontest.Run(t, func(t *testing.T) func() cron.Store {
				pool := pgtest.Connect(t, url(t))
				return func() cron.Store {
					store, err := pgcron.Open(t.Context(), pool)
					if err != nil {
						t.Fatal(err)
					}
					return store
				}
			})
		})
	}
}

func TestReplicasStartTogether(t *testing.T) {
	pool := pgtest.Pool(t)
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			if _, err := pgcron.Open(t.Context(), pool); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
}

func TestOpensVersion1AndRefusesANewerOne(t *testing.T) {
	pool, ctx := pgtest.Pool(t), t.Context()
	script, err := os.ReadFile("testdata/v1.sql")
	if err == nil {
		_, err = pool.Exec(ctx, string(script))
	}
	if err != nil {
		t.Fatal(err)
	}
	store, err := pgcron.Open(ctx, pool)
	if err != nil {
		t.Fatal(err)
	}
	if due, err := store.Due(ctx, time.Now()); len(due) != 1 || due[0].Message != "浇水" || due[0].Schedule.TZ != "Asia/Shanghai" {
		t.Errorf("Due: %v, %v", due, err)
	}
	if runners, err := store.Runners(ctx); fmt.Sprint(runners) != "[{LIVE [cli]}]" {
		t.Errorf("Runners: %v, %v", runners, err)
	}
	if _, err = pool.Exec(ctx, `INSERT INTO nanoagent_cron_version VALUES (2)`); err == nil {
		_, err = pgcron.Open(ctx, pool)
	}
	if !strings.Contains(fmt.Sprint(err), "format version 2") {
		t.Errorf("got %v", err)
	}
}
