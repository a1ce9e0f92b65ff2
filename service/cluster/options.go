package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/nanoagent/nanoagent"
)

// Options configure a [Cluster]. Set one of Agent and AgentFor, alike on every replica.
type Options struct {
	Agent *nanoagent.Agent // serves every owner

	// AgentFor is Agent by owner. It is called for every request and turn, so it should be cheap.
	// Keep each owner's Budget between calls; each replica counts its own.
	AgentFor func(ctx context.Context, owner string) (*nanoagent.Agent, error)

	Workers   int        // turns at once on this replica; 0 means 100
	Schedules []Schedule // the same on every replica that is started

	// MaxQueued is how many turns one owner may have unfinished, across the fleet.
	// Past it, Send fails with [service.ErrFull]. Those sent while the owner has as
	// many as Workers wait until other owners' turns have a worker. 0 means 1,000.
	MaxQueued int

	// Takeover is how long a worker may be silent before its turns go to
	// another, which then waits for the store's lease to run out too. A turn
	// itself may take far longer. 0 means 15 seconds; the least is 1.
	Takeover time.Duration

	// Attempts is how often a turn is begun, counting deaths of its worker and
	// passing faults of the vendor or the database, before it is given up and
	// the session moves on. The waits double from about 1 to about 30 seconds. 0 means 8.
	Attempts int

	TurnTimeout time.Duration // gives up a turn whose attempt runs this long; 0 means 1 hour

	// Grace is how long a turn may take to return after TurnTimeout, Cancel, Delete or the deadline of
	// Shutdown. A tool that still runs then is left behind, its outcome is recorded as unknown,
	// and the call is never run again, even if it is Idempotent. 0 means 10 seconds.
	Grace time.Duration

	// Direct reaches PostgreSQL without a pooler, for two connections that
	// LISTEN. Behind PgBouncer and without it, replicas poll instead: all works,
	// but a follower on another replica gets whole messages and no live text.
	Direct *pgxpool.Pool

	// Schema holds River's tables. Do not share it with another River client,
	// which would discard these jobs. "" means "nanoagent_cluster".
	Schema string

	Logger *slog.Logger // gets failures and River's warnings; nil means Agent.Logger, or none
}

func (o Options) withDefaults() Options {
	o.Workers = cmp.Or(o.Workers, 100)
	o.MaxQueued = cmp.Or(o.MaxQueued, 1000)
	o.Takeover = cmp.Or(o.Takeover, 15*time.Second)
	o.Attempts = cmp.Or(o.Attempts, 8)
	o.TurnTimeout = cmp.Or(o.TurnTimeout, time.Hour)
	o.Schema = cmp.Or(o.Schema, "nanoagent_cluster")
	if o.Logger == nil && o.Agent != nil {
		o.Logger = o.Agent.Logger
	}
	o.Logger = cmp.Or(o.Logger, slog.New(slog.DiscardHandler))
	return o
}

// River names its channels after the schema, and they take 63 bytes.
var schemaName = regexp.MustCompile(`^[a-z_][a-z0-9_]{0,39}$`)

func (o Options) check() error {
	switch {
	case !schemaName.MatchString(o.Schema):
		return errors.New("Options.Schema must be up to 40 of a-z, 0-9 and _, not led by a digit")
	case o.Takeover < time.Second:
		return errors.New("Options.Takeover must be at least a second")
	case o.Workers < 0 || o.MaxQueued < 0 || o.TurnTimeout < 0 || o.Grace < 0:
		return errors.New("Options.Workers, Options.MaxQueued, Options.TurnTimeout and Options.Grace cannot be negative")
	case o.Attempts < 0 || o.Attempts > maxAttempts:
		return fmt.Errorf("Options.Attempts must be from 1 to %d", maxAttempts)
	}
	return checkSchedules(o.Schedules)
}
