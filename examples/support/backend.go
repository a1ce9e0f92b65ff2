package main

import (
	"context"
	"errors"
	"log/slog"
	"path/filepath"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/service/cluster"
	"github.com/nanoagent/nanoagent/service/httpapi"
	"github.com/nanoagent/nanoagent/store/filestore"
	"github.com/nanoagent/nanoagent/store/pgstore"
)

// A backend is all that differs between one process and a replica.
type backend struct {
	api   *httpapi.Handler
	close func(context.Context) error
}

func openBackend(ctx context.Context, model nanoagent.LLMProvider, dir, databaseURL string) (*backend, error) {
	if databaseURL == "" {
		return onFiles(model, dir)
	}
	pool, err := pgxpool.New(ctx, databaseURL)
	if err != nil {
		return nil, err
	}
	b, err := onPostgres(ctx, model, pool)
	if err != nil {
		pool.Close()
	}
	return b, err
}

func onFiles(model nanoagent.LLMProvider, dir string) (*backend, error) {
	sessions, err := filestore.OpenSessions(filepath.Join(dir, "sessions"))
	if err != nil {
		return nil, err
	}
	memory, err := filestore.OpenMemory(filepath.Join(dir, "memory"))
	if err != nil {
		return nil, err
	}
	agent := newAgent(model, sessions, memory, fileLedger(filepath.Join(dir, "refunds")))
	api, err := httpapi.New(httpapi.Options{Agent: agent, Owner: customerOf, Logger: slog.Default()})
	return &backend{api, func(context.Context) error { return nil }}, err
}

func onPostgres(ctx context.Context, model nanoagent.LLMProvider, pool *pgxpool.Pool) (*backend, error) {
	store, err := pgstore.Open(ctx, pool, pgstore.Options{})
	if err != nil {
		return nil, err
	}
	refunds, err := openTableLedger(ctx, pool)
	if err != nil {
		return nil, err
	}
	agent := newAgent(model, store, store, refunds)
	fleet, err := cluster.Open(ctx, pool, cluster.Options{Agent: agent, Logger: slog.Default()})
	if err != nil {
		return nil, err
	}
	api, err := httpapi.New(httpapi.Options{Runner: fleet, Owner: customerOf, Logger: slog.Default()})
	if err == nil {
		err = fleet.Start(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, fleet.Shutdown(ctx))
	}
	return &backend{api, func(ctx context.Context) error {
		defer pool.Close()
		return fleet.Shutdown(ctx)
	}}, nil
}
