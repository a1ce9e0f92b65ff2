package store_test

import (
	"context"
	"testing"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/store"
	"github.com/nanoagent/nanoagent/store/memstore"
)

// A redirected store answers every read from one owner's one session.
type redirected struct{ *memstore.Sessions }

var only = nanoagent.Key{Owner: "ann", ID: "chat"}

func (r redirected) Tail(ctx context.Context, _ nanoagent.Key) ([]nanoagent.Record, error) {
	return r.Sessions.Tail(ctx, only)
}

func (r redirected) List(ctx context.Context, _ string) ([]nanoagent.SessionInfo, error) {
	return r.Sessions.List(ctx, only.Owner)
}

func TestNothingReadsPastAWrapper(t *testing.T) {
	agent := &nanoagent.Agent{Store: redirected{new(memstore.Sessions)}}
	if err := agent.Session(only).SetMeta(t.Context(), map[string]string{"title": "T"}); err != nil {
		t.Fatal(err)
	}
	if status, err := agent.Session(nanoagent.Key{}).Status(t.Context()); err != nil || status.Meta["title"] != "T" {
		t.Errorf("Status = %+v, %v", status, err)
	}
	if page, err := store.ListPage(t.Context(), agent.Store, "", "", 10); err != nil || len(page) != 1 {
		t.Errorf("ListPage = %v, %v", page, err)
	}
}
