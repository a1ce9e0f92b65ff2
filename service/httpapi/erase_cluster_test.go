package httpapi

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/pgtest"
	"github.com/nanoagent/nanoagent/providertest"
	"github.com/nanoagent/nanoagent/service/cluster"
	rt "github.com/nanoagent/nanoagent/service/internal/runnertest"
	"github.com/nanoagent/nanoagent/store/pgstore"
)

// A replicaPair shares a database. Only the busy replica runs turns and takes requests.
type replicaPair struct {
	t     *testing.T
	store *pgstore.Store
	idle  *cluster.Cluster
	busy  client
}

func newReplicaPair(t *testing.T, agent *nanoagent.Agent) *replicaPair {
	pool := pgtest.Pool(t)
	open := func(agent nanoagent.Agent) (*cluster.Cluster, *pgstore.Store) {
		store, err := pgstore.Open(t.Context(), pool, pgstore.Options{})
		rt.Must(t, err)
		agent.Store, agent.Memory = store, store
		fleet, err := cluster.Open(t.Context(), pool, cluster.Options{Agent: &agent})
		rt.Must(t, err)
		t.Cleanup(func() { rt.Must(t, fleet.Shutdown(context.Background())) })
		return fleet, store
	}
	idle, _ := open(*agent)
	busy, store := open(*agent)
	rt.Must(t, busy.Start(context.Background()))
	return &replicaPair{t, store, idle, serve(t, Options{Runner: busy})}
}

// checkErased first lets the busy replica finish all that it has.
func (p *replicaPair) checkErased() {
	ctx := p.t.Context()
	rt.Must(p.t, p.busy.handler.Shutdown(ctx))
	rt.Must(p.t, p.busy.handler.Runner().(*cluster.Cluster).Shutdown(ctx))
	sessions, listErr := p.store.List(ctx, "ann")
	facts, factsErr := p.store.Facts(ctx, "ann")
	notes, notesErr := p.store.SearchHistory(ctx, "ann", "", 10)
	rt.Must(p.t, errors.Join(listErr, factsErr, notesErr))
	if len(sessions) > 0 || facts != "" || len(notes) > 0 {
		p.t.Errorf("left: sessions %v, facts %q, notes %v", sessions, facts, notes)
	}
}

func TestEraseEndsACompletionOnAnotherReplica(t *testing.T) {
	var p *replicaPair
	called, erased := make(chan struct{}), make(chan struct{})
	p = newReplicaPair(t, &nanoagent.Agent{Provider: nanoagent.ChatFunc(func(ctx context.Context, _ *nanoagent.Request) (*nanoagent.Response, error) {
		close(called)
		select {
		case <-ctx.Done():
			time.Sleep(200 * time.Millisecond) // Erase must wait for the end, and not only ask for it.
		case <-erased:
		}
		return nil, errors.Join(ctx.Err(), p.store.EditFacts(context.WithoutCancel(ctx), "ann", func(string) string { return "late" }))
	})})
	var erasing sync.WaitGroup
	erasing.Go(func() {
		<-called
		rt.Equal(t, p.idle.Erase(t.Context(), "ann"), nil)
		close(erased)
	})
	p.busy.refused(completions, with(false), http.StatusUnprocessableEntity, "stopped")
	erasing.Wait()
	p.checkErased()
}

func TestEraseOutlastsAConsolidationOnAnotherReplica(t *testing.T) {
	asked, erased := make(chan struct{}), make(chan struct{})
	model := nanoagent.ChatFunc(func(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
		if !req.Consolidation {
			return rt.Echo(ctx, req)
		}
		close(asked)
		<-erased
		return providertest.Reply(`{"summary": "Tea.", "history": "Ann spoke of tea.", "remember": ["Likes tea"]}`)(ctx, req)
	})
	p := newReplicaPair(t, &nanoagent.Agent{Provider: model, Limits: nanoagent.Limits{MemoryWindow: 2}})
	rt.Send(t, p.idle, annsKey, "I like tea")
	<-asked
	rt.Equal(t, p.idle.Erase(t.Context(), "ann"), nil)
	close(erased)
	p.checkErased()
}

func TestEraseFindsASessionThatAnEndingTurnBegan(t *testing.T) {
	var p *replicaPair
	var first sync.Once
	called := make(chan struct{})
	p = newReplicaPair(t, &nanoagent.Agent{Provider: nanoagent.ChatFunc(func(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
		var err error
		first.Do(func() {
			close(called)
			<-ctx.Done()
			_, err = p.idle.Send(context.WithoutCancel(ctx), nanoagent.Key{Owner: "ann", ID: "report"}, []nanoagent.Message{nanoagent.User("secret")})
		})
		rt.Equal(t, err, nil)
		<-ctx.Done()
		return nil, ctx.Err()
	})})
	rt.Send(t, p.idle, annsKey, "hi")
	<-called
	rt.Must(t, p.idle.Erase(t.Context(), "ann"))
	status, err := p.idle.Status(t.Context(), nanoagent.Key{Owner: "ann", ID: "report"})
	rt.Must(t, err)
	if len(status.Turns) > 0 {
		t.Errorf("left: turns %q", status.Turns)
		rt.Must(t, p.idle.Erase(t.Context(), "ann"))
	}
	p.checkErased()
}
