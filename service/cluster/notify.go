package cluster

import (
	"context"
	"encoding/json"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/nanoagent/nanoagent/internal/retry"
	"github.com/nanoagent/nanoagent/internal/text"
	"github.com/nanoagent/nanoagent/service/internal/engine"
)

const (
	// NOTIFY takes under 8,000 bytes, and JSON can make six of one.
	noticeBytes = 7500
	pieceBytes  = 1000

	outboxBytes = 8 << 20
	flushEvery  = 25 * time.Millisecond // NOTIFY takes a lock for the whole database, so send few
	pingEvery   = 30 * time.Second
)

// A notice is the payload of one NOTIFY.
type notice struct {
	From      string            `json:"from,omitempty"` // a replica that has applied it already
	Cancelled bool              `json:"cancelled,omitempty"`
	Erasing   bool              `json:"erasing,omitempty"`
	Updates   []json.RawMessage `json:"updates"`
}

func (n notice) String() string { return string(encode(n)) }

func encode[T notice | engine.Update](v T) []byte {
	data, _ := json.Marshal(v) // these types always encode
	return data
}

// An outbox holds updates for other replicas. When full it drops them: followers also poll.
type outbox struct {
	filled chan struct{}

	mu      sync.Mutex
	updates []engine.Update
	last    map[string]int // index by session
	size    int
}

func (o *outbox) add(u engine.Update) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.size > outboxBytes {
		return
	}
	o.size += len(u.Text) + 100
	if i, ok := o.last[u.Session]; ok && len(o.updates[i].Text) < pieceBytes {
		if p := &o.updates[i]; p.Kind == u.Kind && p.Draft == u.Draft && p.Reasoning == u.Reasoning && p.CallID == u.CallID && p.Tool == u.Tool {
			if u.Kind == engine.Progressed { // only the latest counts
				*p = u
			} else {
				p.Text += u.Text
			}
			return
		}
	}
	if o.last == nil {
		o.last = map[string]int{}
	}
	o.last[u.Session], o.updates = len(o.updates), append(o.updates, u)
	engine.Signal(o.filled)
}

// take empties the outbox into payloads.
func (o *outbox) take(from string) (payloads []string) {
	o.mu.Lock()
	updates := o.updates
	o.updates, o.last, o.size = nil, nil, 0
	o.mu.Unlock()

	n, size := notice{From: from}, 0
	for _, u := range updates {
		for rest, first := text.Valid(u.Text), true; first || rest != ""; first = false {
			u.Text = text.Head(rest, pieceBytes)
			data := encode(u)
			if size += len(data) + 1; size > noticeBytes {
				payloads, n.Updates, size = append(payloads, n.String()), nil, len(data)
			}
			n.Updates = append(n.Updates, data)
			rest, u.Offset = rest[len(u.Text):], u.Offset+len(u.Text)
		}
	}
	if len(n.Updates) > 0 {
		payloads = append(payloads, n.String())
	}
	return payloads
}

func (c *Cluster) broadcast() {
	for {
		select {
		case <-c.outbox.filled:
		case <-c.life.Done():
			return
		}
		if payloads := c.outbox.take(c.id); len(payloads) > 0 {
			ctx, cancel := context.WithTimeout(c.life, queryTimeout)
			_, err := c.pool.Exec(ctx, `SELECT pg_notify($1::text, payload) FROM unnest($2::text[]) payload`, c.channel, payloads)
			cancel()
			c.warn("notifying followers", err)
		}
		retry.Sleep(c.life, flushEvery)
	}
}

// subscribe takes a connection out of the pool for good, so the pool can replace it.
func (c *Cluster) subscribe(ctx context.Context) (*pgx.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	pooled, err := c.opts.Direct.Acquire(ctx)
	if err != nil {
		return nil, err
	}
	conn := pooled.Hijack()
	if _, err := conn.Exec(ctx, "LISTEN "+pgx.Identifier{c.channel}.Sanitize()); err != nil {
		hangUp(conn)
		return nil, err
	}
	return conn, nil
}

func hangUp(conn *pgx.Conn) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = conn.Close(ctx) // the socket is closed either way
	<-conn.PgConn().CleanupDone()
}

func (c *Cluster) listen(conn *pgx.Conn) {
	for {
		var err error
		for err == nil {
			err = c.receive(conn)
		}
		hangUp(conn)
		for err != nil {
			c.warn("listening", err)
			if !retry.Sleep(c.life, time.Second/2) {
				return
			}
			conn, err = c.subscribe(c.life)
		}
		c.engine.Hub.WakeAll()
	}
}

func (c *Cluster) receive(conn *pgx.Conn) error {
	ctx, cancel := context.WithTimeout(c.life, pingEvery)
	defer cancel()
	n, err := conn.WaitForNotification(ctx)
	switch {
	case err == nil:
		c.apply(n.Payload)
	case ctx.Err() != nil && c.life.Err() == nil: // silence may be a dead link
		ctx, cancel := context.WithTimeout(c.life, queryTimeout)
		defer cancel()
		err = conn.Ping(ctx)
	}
	return err
}

// apply ignores what it cannot read, which may be from a newer release.
func (c *Cluster) apply(payload string) {
	var n notice
	if json.Unmarshal([]byte(payload), &n) != nil || n.From == c.id {
		return
	}
	if n.Cancelled {
		engine.Signal(c.check)
	}
	if n.Erasing {
		engine.Signal(c.erasures.asked)
	}
	for _, data := range n.Updates {
		var u engine.Update
		if json.Unmarshal(data, &u) == nil {
			c.engine.Hub.Apply(u)
		}
	}
}
