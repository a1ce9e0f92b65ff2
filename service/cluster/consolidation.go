package cluster

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/service/internal/engine"
)

// A replica claims a session's consolidation with a running job in a queue that no worker serves. So it is
// treated like a turn: heartbeats renew it, its removal cancels it, and a takeover frees it if the replica dies.
// It stands outside the session's queue, where it would hold turns back.
const (
	claimSQL = `INSERT INTO {schema}.river_job (kind, queue, state, max_attempts, attempted_at, args, metadata)
		SELECT 'nanoagent_consolidation', 'consolidations', 'running', 1, now(), '{"v":1}', jsonb_build_object('session', $1::text)
		WHERE NOT EXISTS (SELECT FROM {schema}.river_job WHERE metadata->>'session' = $1::text) RETURNING id`
	dropClaimSQL = `DELETE FROM {schema}.river_job WHERE metadata->>'session' = $1::text`
)

// claimName is what the index of sessions knows the claim of the named session by.
func claimName(session string) string { return "consolidation:" + session }

// claimConsolidation is the Claim of the engine's consolidations.
func (c *Cluster) claimConsolidation(ctx context.Context, key nanoagent.Key, stop context.CancelCauseFunc) (release func(), ok bool) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	name := engine.Name(key)
	var claimed []int64
	b := c.locked(name)
	b.Queue(c.sql(dropClaimSQL+` AND state <> 'running'`), claimName(name))
	b.Queue(c.sql(claimSQL), claimName(name)).Query(func(rows pgx.Rows) (err error) {
		claimed, err = pgx.CollectRows(rows, pgx.RowTo[int64])
		return err
	})
	if err := c.pool.SendBatch(ctx, b).Close(); err != nil || len(claimed) == 0 {
		c.warn("claiming a consolidation", err)
		return nil, false
	}
	forget := c.track(&attempt{claimed[0], stop})
	return func() {
		forget()
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), queryTimeout)
		defer cancel()
		_, err := c.pool.Exec(ctx, c.sql(`DELETE FROM {schema}.river_job WHERE id = $1::bigint`), claimed[0])
		c.warn("releasing a consolidation", err)
	}, true
}
