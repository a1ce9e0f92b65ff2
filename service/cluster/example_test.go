package cluster_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"os"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/providertest"
	"github.com/nanoagent/nanoagent/service"
	"github.com/nanoagent/nanoagent/service/cluster"
	"github.com/nanoagent/nanoagent/store/pgstore"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func Example() {
	ctx, model := context.Background(), providertest.Reply("It is on its way.")
	pool, err := pgxpool.New(ctx, os.Getenv("DATABASE_URL"))
	check(err)
	defer pool.Close()

	store, err := pgstore.Open(ctx, pool, pgstore.Options{})
	check(err)
	agent := &nanoagent.Agent{Provider: model, Store: store, Memory: store}
	fleet, err := cluster.Open(ctx, pool, cluster.Options{Agent: agent, Logger: slog.Default()})
	check(err)
	defer func() { check(fleet.Shutdown(ctx)) }()
	check(fleet.Start(ctx)) // leave this out on a replica that only serves HTTP

	key := nanoagent.Key{Owner: "ann", ID: "order-1001"}
	id, err := fleet.Send(ctx, key, []nanoagent.Message{nanoagent.User("Where is my tent?")})
	check(err)
	for event, err := range fleet.Follow(ctx, key, "") {
		check(err)
		if event.TurnID == id && event.Message != nil {
			fmt.Println(event.Message.Role, event.Message.Text)
		}
		if event.Status != nil && event.Status.State != service.StateRunning {
			break
		}
	}
}

func ExampleCluster_Resume() {
	var (
		ctx       = context.Background()
		fleet     *cluster.Cluster // as in the package's example
		key       nanoagent.Key    // the webhook brings these two back
		pendingID string
	)
	paid := &nanoagent.Output{Parts: []nanoagent.Part{nanoagent.Text("paid")}}
	check(fleet.Resume(ctx, key, nanoagent.Decision{ID: pendingID, Result: paid}))
}

func ExampleSchedule() {
	var (
		ctx   = context.Background()
		pool  *pgxpool.Pool // as in the package's example
		agent *nanoagent.Agent
	)
	var fleet *cluster.Cluster
	digest := cluster.Schedule{
		Name: "digest",
		Next: cluster.Every(24 * time.Hour),
		Run: func(ctx context.Context, tx pgx.Tx, due time.Time) error {
			ask := nanoagent.User("Sum up the tickets before " + due.UTC().Format(time.DateOnly))
			_, err := fleet.SendTx(ctx, tx, nanoagent.Key{Owner: "ops", ID: "digest"}, []nanoagent.Message{ask})
			return err
		},
	}
	fleet, err := cluster.Open(ctx, pool, cluster.Options{Agent: agent, Schedules: []cluster.Schedule{digest}})
	check(err)
	defer func() { check(fleet.Shutdown(ctx)) }()
	check(fleet.Start(ctx))
}
