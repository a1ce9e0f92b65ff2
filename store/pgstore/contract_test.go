package pgstore

import (
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/pgtest"
	"github.com/nanoagent/nanoagent/store/internal/replicas"
	"github.com/nanoagent/nanoagent/store/storetest"
)

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func open(t testing.TB, pool *pgxpool.Pool) *Store {
	return must(Open(t.Context(), pool, Options{}))
}

func TestContracts(t *testing.T) {
	for name, c := range map[string]struct {
		url  func(testing.TB) string
		edit func(*pgxpool.Config)
	}{
		"direct":    {pgtest.URL, func(*pgxpool.Config) {}},
		"PgBouncer": {pgtest.BouncerURL, func(*pgxpool.Config) {}},
		"one serializable connection with no caches": {pgtest.URL, func(c *pgxpool.Config) {
			c.MaxConns = 1
			c.ConnConfig.RuntimeParams["default_transaction_isolation"] = "serializable"
			c.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeSimpleProtocol
			c.ConnConfig.DescriptionCacheCapacity, c.ConnConfig.StatementCacheCapacity = 0, 0
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			url := c.url(t)
			a, b := open(t, pgtest.Connect(t, url, c.edit)), open(t, pgtest.Connect(t, url, c.edit))
			empty := func(t *testing.T) {
				must(a.pool.Exec(t.Context(), `TRUNCATE nanoagent_sessions, nanoagent_records, nanoagent_files, nanoagent_facts, nanoagent_history`))
			}
			storetest.TestSessions(t, func(t *testing.T) nanoagent.SessionStore { empty(t); return replicas.Sessions(a, b) })
			storetest.TestMemory(t, func(t *testing.T) nanoagent.Memory { empty(t); return replicas.Memory(a, b) })
		})
	}
}
