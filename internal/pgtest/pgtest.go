// Package pgtest gives each test a PostgreSQL database of its own.
package pgtest

import (
	"context"
	"crypto/rand"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// URL makes an empty database, which is dropped when the test ends, and returns
// its address. Without NANOAGENT_DATABASE_URL it skips the test.
func URL(t testing.TB) string {
	t.Helper()
	server := serverURL(t, "NANOAGENT_DATABASE_URL", "postgres://postgres@127.0.0.1:5432/postgres (a role that may create databases)")
	admin, name := server.String(), "nanoagent_test_"+strings.ToLower(rand.Text())
	exec(t, admin, "CREATE DATABASE "+name)
	t.Cleanup(func() { exec(t, admin, "DROP DATABASE "+name+" WITH (FORCE)") })
	server.Path = "/" + name
	return server.String()
}

// BouncerURL is [URL] by way of the PgBouncer at NANOAGENT_PGBOUNCER_URL.
func BouncerURL(t testing.TB) string {
	t.Helper()
	bouncer := serverURL(t, "NANOAGENT_PGBOUNCER_URL",
		"postgres://postgres@127.0.0.1:6432/postgres (PgBouncer in transaction mode, with * mapped to the server of NANOAGENT_DATABASE_URL)")
	direct := URL(t)
	database, _ := url.Parse(direct) // URL wrote it
	bouncer.Path = database.Path
	return bouncer.String()
}

// Pool returns a pool of 10 connections to a new database.
func Pool(t testing.TB) *pgxpool.Pool {
	t.Helper()
	return Connect(t, URL(t))
}

// Connect returns a pool of 10 connections to url, which is closed when the test ends.
func Connect(t testing.TB, url string, edits ...func(*pgxpool.Config)) *pgxpool.Pool {
	t.Helper()
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		t.Fatal(err)
	}
	config.MaxConns = 10
	for _, edit := range edits {
		edit(config)
	}
	pool, err := pgxpool.NewWithConfig(context.Background(), config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(pool.Close)
	return pool
}

func serverURL(t testing.TB, variable, example string) *url.URL {
	t.Helper()
	if os.Getenv(variable) == "" {
		t.Skipf("to run this test, set %s=%s", variable, example)
	}
	u, err := url.Parse(os.Getenv(variable))
	if err != nil || u.Scheme == "" {
		t.Fatalf("%s must be a URL, such as %s", variable, example)
	}
	return u
}

func exec(t testing.TB, url, sql string) {
	t.Helper()
	ctx := context.Background() // the test's own has ended by the time of a cleanup
	conn, err := pgx.Connect(ctx, url)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close(ctx)
	if _, err := conn.Exec(ctx, sql); err != nil {
		t.Fatal(err)
	}
}
