package pgstore

import (
	"bytes"
	"context"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/nanoagent/nanoagent/internal/pgtest"
)

// A network stands between a pool and the real database, and fails on demand.
type network struct {
	trips       atomic.Int64
	down        atomic.Bool  // connections break, and new ones are refused
	silent      atomic.Bool  // what is sent vanishes
	loseAnswers atomic.Int64 // of so many appends, after the database has committed them
	afterLoss   func()
	conns       sync.Map
}

func (n *network) connect(t testing.TB, url string, edits ...func(*pgxpool.Config)) *pgxpool.Pool {
	defer t.Cleanup(func() { // before the pool's, which would wait for silent connections
		n.down.Store(true)
		for conn := range n.conns.Range {
			conn.(net.Conn).Close()
		}
	})
	return pgtest.Connect(t, url, append(edits, func(c *pgxpool.Config) {
		c.ConnConfig.TLSConfig, c.ConnConfig.Fallbacks = nil, nil
		dial := c.ConnConfig.DialFunc
		c.ConnConfig.DialFunc = func(ctx context.Context, network, addr string) (net.Conn, error) {
			if n.down.Load() {
				return nil, &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}
			}
			conn, err := dial(ctx, network, addr)
			if err != nil {
				return nil, err
			}
			n.conns.Store(conn, nil)
			return &faultyConn{Conn: conn, network: n}, nil
		}
	})...)
}

type faultyConn struct {
	net.Conn
	*network
	appending atomic.Bool
}

func (c *faultyConn) Write(p []byte) (int, error) {
	c.trips.Add(1)
	c.appending.Store(bytes.Contains(p, []byte("INSERT INTO nanoagent_records")) && bytes.Contains(p, []byte(`"seq"`)))
	if c.down.Load() {
		c.Close()
	} else if c.silent.Load() {
		return len(p), nil
	}
	return c.Conn.Write(p)
}

func (c *faultyConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if c.appending.Swap(false) && c.loseAnswers.Add(-1) >= 0 {
		c.Close()
		if c.afterLoss != nil {
			c.afterLoss()
		}
		return 0, io.EOF
	}
	return n, err
}
