package store_test

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/pgtest"
	"github.com/nanoagent/nanoagent/providertest"
	"github.com/nanoagent/nanoagent/store"
	"github.com/nanoagent/nanoagent/store/filestore"
	"github.com/nanoagent/nanoagent/store/pgstore"
)

// sampleFolder opens a copy of a sample of the file store.
func sampleFolder(t *testing.T, version int) nanoagent.SessionStore {
	dir := t.TempDir()
	check(os.CopyFS(dir, os.DirFS(fmt.Sprintf("filestore/testdata/v%d", version))))
	return must(filestore.OpenSessions(filepath.Join(dir, "sessions")))
}

// sampleTables opens a database that holds a sample, in tables of the sample's version.
func sampleTables(t *testing.T, version int, name string) nanoagent.SessionStore {
	pool := pgtest.Pool(t)
	for v := range version {
		must(pool.Exec(t.Context(), string(must(os.ReadFile(fmt.Sprintf("pgstore/migrations/%03d.sql", v+1))))))
	}
	must(pool.Exec(t.Context(), string(must(os.ReadFile("pgstore/testdata/"+name)))))
	return must(pgstore.Open(t.Context(), pool, pgstore.Options{}))
}

type payment struct {
	N     int `json:"n,omitempty"`
	Order int `json:"order,omitempty"`
}

func TestAPausedTurnOfVersion1GoesOnAndCanBeRewoundAndForked(t *testing.T) {
	for name, c := range map[string]struct {
		open func(*testing.T) nanoagent.SessionStore
		key  nanoagent.Key
		runs payment
		last string // the id of the paused turn
		kept int    // the messages before it
	}{
		"files":      {func(t *testing.T) nanoagent.SessionStore { return sampleFolder(t, 1) }, nanoagent.Key{Owner: "Ada", ID: "order:7"}, payment{Order: 7}, "m2", 2},
		"PostgreSQL": {func(t *testing.T) nanoagent.SessionStore { return sampleTables(t, 1, "v1-paused.sql") }, key, payment{N: 2}, "m3", 3},
	} {
		t.Run(name, func(t *testing.T) {
			var ran []payment
			pay := func(_ context.Context, p payment) (string, error) { ran = append(ran, p); return "paid", nil }
			ctx, sessions := t.Context(), c.open(t)
			model := providertest.New(t, slices.Repeat([]providertest.Step{providertest.Reply("Done.")}, 4)...)
			agent := &nanoagent.Agent{
				Provider: model, Store: sessions,
				Tools: nanoagent.NewRegistry(nanoagent.NewTool("pay", "", pay), nanoagent.NewTool("refund", "", pay)),
			}
			session := agent.Session(c.key)
			before, pending := must(session.Messages(ctx)), must(session.Status(ctx)).Pending
			equal(t, "Done.", must(session.Resume(ctx, nanoagent.Decision{ID: pending[0].ID, Approve: true})).Text())
			equal(t, []payment{c.runs}, ran)
			must(session.Run(ctx, withPDF(5000)))
			all := must(session.Messages(ctx))
			equal(t, before, all[:len(before)])

			fork := nanoagent.Key{Owner: c.key.Owner, ID: "fork"}
			check(session.Fork(ctx, fork, ""))
			equal(t, all, must(agent.Session(fork).Messages(ctx)))
			for _, s := range []*nanoagent.Session{agent.Session(fork), session} {
				check(s.Rewind(ctx, c.last))
				equal(t, before[:c.kept], must(s.Messages(ctx)))
				equal(t, "Done.", must(s.Run(ctx, []nanoagent.Message{nanoagent.User("Again.")})).Text())
			}
			asked := model.Requests()[3].Messages
			if told := asked[len(asked)-1].Text(); !strings.Contains(told, "returned: paid") {
				t.Errorf("the model was not told of the rewound payment: %s", told)
			}
			check(session.Rewind(ctx, before[0].ID)) // which in the files was stored without an id
			equal(t, 0, len(must(session.Messages(ctx))))
		})
	}
}

// Both samples hold the root's sample of records, whose own test takes its turn further.
func TestSamplesWithFilesApart(t *testing.T) {
	var want []nanoagent.Record
	for line := range bytes.Lines(must(os.ReadFile("../testdata/records-v2.jsonl"))) {
		want = append(want, must(store.Decode(line)))
	}
	for name, open := range map[string]func(*testing.T) nanoagent.SessionStore{
		"files":      func(t *testing.T) nanoagent.SessionStore { return sampleFolder(t, 2) },
		"PostgreSQL": func(t *testing.T) nanoagent.SessionStore { return sampleTables(t, 3, "v3.sql") },
		"imported": func(t *testing.T) nanoagent.SessionStore {
			db := must(pgstore.Open(t.Context(), pgtest.Pool(t), pgstore.Options{}))
			check(db.Import(t.Context(), sampleFolder(t, 2), nil))
			return db
		},
	} {
		t.Run(name, func(t *testing.T) {
			sessions := open(t)
			var got []nanoagent.Record
			for rec, err := range sessions.Records(t.Context(), key, 0) {
				got = append(got, must(rec, err))
			}
			equal(t, want, got)
			agent := &nanoagent.Agent{Provider: providertest.Reply("Done."), Store: sessions}
			equal(t, "Done.", must(agent.Session(key).Run(t.Context(), withPDF(5000))).Text())
		})
	}
}
