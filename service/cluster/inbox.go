package cluster

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/nanoagent/nanoagent"
)

// An inbox finds the steering messages that are queued behind a running job. It fetches each once.
type inbox struct {
	cluster *Cluster
	session string
	last    int64 // the id of the last job read
	blocked bool  // by a job that no message may pass
	entries [][]nanoagent.Message
}

const inboxSQL = `SELECT id, metadata->'passable' IS NOT NULL,
		CASE WHEN metadata->'steer' IS NOT NULL AND (args->>'v')::integer <= $3::integer THEN decode(args->>'request', 'base64') END
	FROM {schema}.river_job WHERE metadata->>'session' = $1::text AND id + 0 > $2::bigint AND finalized_at IS NULL ORDER BY id + 0`

// read is [engine.Hooks.Steering]. A message that it fails to read stays queued, and joins a later step or begins a turn.
func (in *inbox) read(ctx context.Context) [][]nanoagent.Message {
	if in.blocked {
		return in.entries
	}
	var (
		id       int64
		passable bool
		payload  []byte
	)
	rows, _ := in.cluster.pool.Query(ctx, in.cluster.sql(inboxSQL), in.session, in.last, turnVersion) // rows has the error
	_, err := pgx.ForEachRow(rows, []any{&id, &passable, &payload}, func() error {
		if in.blocked = in.blocked || !passable; !in.blocked && payload != nil {
			req, err := decodeRequest(payload)
			if err != nil {
				return err
			}
			in.entries = append(in.entries, req.Messages)
		}
		in.last = id
		return nil
	})
	if ctx.Err() == nil {
		in.cluster.warn("reading steering messages", err)
	}
	return in.entries
}

// queuedResults is [engine.Hooks.Results].
func (c *Cluster) queuedResults(ctx context.Context, session string) (results []nanoagent.Decision, err error) {
	var payload []byte
	rows, _ := c.pool.Query(ctx, c.sql(resultJobsSQL), session) // rows has the error
	_, err = pgx.ForEachRow(rows, []any{&payload}, func() error {
		req, err := decodeRequest(payload)
		results = append(results, req.Decisions...)
		return err
	})
	return results, err
}
