package main

import (
	"context"
	"errors"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// A ledger stands in for a payment service. It refunds an order at most once.
type ledger interface {
	has(ctx context.Context, customer, orderID string) (bool, error)

	// add refunds the order unless that was done, and returns the key of the call that did it.
	add(ctx context.Context, customer, orderID, key string) (first string, err error)
}

// A fileLedger is a folder with a file for each refund.
type fileLedger string

func (l fileLedger) path(customer, orderID string) string {
	return filepath.Join(string(l), url.QueryEscape(customer+"/"+orderID))
}

func (l fileLedger) has(_ context.Context, customer, orderID string) (bool, error) {
	_, err := os.Stat(l.path(customer, orderID))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

func (l fileLedger) add(_ context.Context, customer, orderID, key string) (string, error) {
	path := l.path(customer, orderID)
	draft := path + "." + key
	defer os.Remove(draft)
	if err := errors.Join(os.MkdirAll(string(l), 0o700), os.WriteFile(draft, []byte(key), 0o600)); err != nil {
		return "", err
	}
	if err := os.Link(draft, path); err != nil && !errors.Is(err, fs.ErrExist) { // unlike a rename, it never replaces
		return "", err
	}
	first, err := os.ReadFile(path)
	return string(first), err
}

type tableLedger struct{ pool *pgxpool.Pool }

// unnamed statements also work through PgBouncer.
const unnamed = pgx.QueryExecModeExec

func openTableLedger(ctx context.Context, pool *pgxpool.Pool) (ledger, error) {
	_, err := pool.Exec(ctx, `SELECT pg_advisory_xact_lock(hashtext('support_refunds')); -- replicas start at once
		CREATE TABLE IF NOT EXISTS support_refunds (customer text, order_id text, key text NOT NULL, PRIMARY KEY (customer, order_id))`)
	return tableLedger{pool}, err
}

func (l tableLedger) has(ctx context.Context, customer, orderID string) (found bool, err error) {
	err = l.pool.QueryRow(ctx, `SELECT EXISTS (SELECT FROM support_refunds WHERE customer = $1 AND order_id = $2)`, unnamed, customer, orderID).Scan(&found)
	return found, err
}

func (l tableLedger) add(ctx context.Context, customer, orderID, key string) (first string, err error) {
	err = l.pool.QueryRow(ctx, `INSERT INTO support_refunds VALUES ($1, $2, $3)
		ON CONFLICT (customer, order_id) DO UPDATE SET key = support_refunds.key RETURNING key`, unnamed, customer, orderID, key).Scan(&first)
	return first, err
}
