package pgstore_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/providertest"
	"github.com/nanoagent/nanoagent/store/pgstore"
)

func Example() {
	ctx, model := context.Background(), providertest.Reply("Hello!")

	pool, err := pgxpool.New(ctx, os.Getenv("DATABASE_URL"))
	if err != nil {
		log.Fatal(err)
	}
	defer pool.Close()
	store, err := pgstore.Open(ctx, pool, pgstore.Options{})
	if err != nil {
		log.Fatal(err)
	}
	agent := &nanoagent.Agent{Provider: model, Store: store, Memory: store}

	res, err := agent.Session(nanoagent.Key{Owner: "ada", ID: "chat"}).Run(ctx, []nanoagent.Message{nanoagent.User("Hi")})
	fmt.Println(res.Text(), err)
}
