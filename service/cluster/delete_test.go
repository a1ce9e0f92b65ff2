package cluster_test

import (
	"context"
	"errors"
	"iter"
	"sync"
	"testing"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/pgtest"
	"github.com/nanoagent/nanoagent/providertest"
	"github.com/nanoagent/nanoagent/service"
	"github.com/nanoagent/nanoagent/service/cluster"
	rt "github.com/nanoagent/nanoagent/service/internal/runnertest"
)

// A Delete waits behind its own replica's turn in memory, where another replica can pass it.
func TestTurnSentDuringADeleteBeginsTheNextSession(t *testing.T) {
	t.Parallel()
	pool := pgtest.Pool(t)
	called, cancelled, stopped, shown := make(chan struct{}), make(chan struct{}), make(chan struct{}), make(chan string, 1)
	model := providertest.New(t, func(ctx context.Context, _ *nanoagent.Request) (*nanoagent.Response, error) {
		close(called)
		<-ctx.Done()
		close(cancelled)
		<-stopped // a turn takes a while to heed its cancel
		return nil, ctx.Err()
	}, func(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
		shown <- req.Messages[0].Parts[0].Text
		return rt.Echo(ctx, req)
	})
	here := worker(t, pool, cluster.Options{Workers: 1, Agent: &nanoagent.Agent{Provider: model}}) // so the next turn runs there
	rt.Send(t, here, key, "secret")
	<-called
	there := worker(t, pool, cluster.Options{Agent: &nanoagent.Agent{Provider: model}})
	deleted := make(chan error)
	go func() { deleted <- here.Delete(t.Context(), key) }()
	<-cancelled
	rt.Send(t, there, key, "new")
	rt.Eventually(t, "the new turn waits", func() bool {
		return count(t, pool, "nanoagent_sessions WHERE waiter IS NOT NULL")+count(t, pool, "nanoagent_cluster.river_job WHERE state = 'pending'") > 0
	})
	close(stopped)
	rt.Must(t, <-deleted)
	rt.Settle(t, there, key)
	rt.Equal(t, <-shown, "new")
	rt.Equal(t, rt.History(t, there, key), []string{"new user new", "new assistant re: new", "new end answer"})
}

// A gatedDelete waits until open is closed. With none, it stands for a replica that has died.
type gatedDelete struct {
	nanoagent.SessionStore
	begun, open chan struct{}
}

func (s gatedDelete) Delete(ctx context.Context, key nanoagent.Key) error {
	close(s.begun)
	select {
	case <-s.open:
		return s.SessionStore.Delete(ctx, key)
	case <-ctx.Done():
		return ctx.Err()
	}
}

func TestSessionMovesOnFromADeleteThatNeverEnds(t *testing.T) {
	t.Parallel()
	pool := pgtest.Pool(t)
	agent := rt.Agent(t, rt.Echo)
	alive := worker(t, pool, cluster.Options{Agent: agent})
	store := gatedDelete{agent.Store, make(chan struct{}), nil}
	dead := replica(t, pool, cluster.Options{Agent: &nanoagent.Agent{Provider: agent.Provider, Store: store}})
	ctx, cancel := context.WithCancel(t.Context())
	deleted := make(chan error)
	go func() { deleted <- dead.Delete(ctx, key) }()
	defer func() { cancel(); rt.Equal(t, errors.Is(<-deleted, context.Canceled), true) }()
	<-store.begun
	rt.Send(t, alive, key, "a")
	rt.Equal(t, count(t, pool, "nanoagent_cluster.river_job WHERE state = 'pending'"), 1)
	execute(t, pool, "UPDATE nanoagent_cluster.river_job SET scheduled_at = now()") // a minute later
	rt.Settle(t, alive, key)
	rt.Equal(t, rt.History(t, alive, key), []string{"a user a", "a assistant re: a", "a end answer"})
}

func TestDeleteThatIsGivenUpStillClosesTheTurn(t *testing.T) {
	t.Parallel()
	pool := pgtest.Pool(t)
	called, cancelled, stopped := make(chan struct{}), make(chan struct{}), make(chan struct{})
	c := worker(t, pool, cluster.Options{Agent: rt.Agent(t, func(ctx context.Context, _ *nanoagent.Request) (*nanoagent.Response, error) {
		close(called)
		<-ctx.Done()
		close(cancelled)
		<-stopped
		return nil, ctx.Err()
	})})
	rt.Send(t, c, key, "a")
	<-called
	ctx, hangUp := context.WithCancel(t.Context())
	deleted := make(chan error)
	go func() { deleted <- c.Delete(ctx, key) }()
	<-cancelled
	rt.Eventually(t, "the delete is queued", func() bool { return count(t, pool, "nanoagent_cluster.river_job WHERE state = 'scheduled'") == 1 })
	hangUp()
	rt.Equal(t, errors.Is(<-deleted, context.Canceled), true)
	close(stopped)
	rt.Equal(t, rt.Settle(t, c, key).State, service.StateIdle)
	rt.Equal(t, rt.History(t, c, key), []string{"a user a", "a end stopped"})
}

func TestCancelLetsNoTurnPassADelete(t *testing.T) {
	t.Parallel()
	pool := pgtest.Pool(t)
	agent := rt.Agent(t, rt.Echo, rt.Echo)
	there := worker(t, pool, cluster.Options{Agent: agent})
	store := gatedDelete{agent.Store, make(chan struct{}), make(chan struct{})}
	here := replica(t, pool, cluster.Options{Agent: &nanoagent.Agent{Provider: agent.Provider, Store: store}})
	rt.Send(t, there, key, "secret")
	rt.Settle(t, there, key)
	deleted := make(chan error)
	go func() { deleted <- here.Delete(t.Context(), key) }()
	<-store.begun
	rt.Must(t, there.Cancel(t.Context(), key))
	rt.Send(t, there, key, "new")
	rt.Eventually(t, "all has run that can", func() bool {
		return count(t, pool, "nanoagent_cluster.river_job WHERE state IN ('available', 'running')") == 0
	})
	close(store.open)
	rt.Must(t, <-deleted)
	rt.Settle(t, there, key)
	rt.Equal(t, rt.History(t, there, key), []string{"new user new", "new assistant re: new", "new end answer"})
}

// deletedInRead loses its session in the middle of the first read.
type deletedInRead struct {
	nanoagent.SessionStore
	once sync.Once
}

func (s *deletedInRead) Records(ctx context.Context, key nanoagent.Key, after int64) iter.Seq2[nanoagent.Record, error] {
	return func(yield func(nanoagent.Record, error) bool) {
		for rec, err := range s.SessionStore.Records(ctx, key, after) {
			s.once.Do(func() { err = errors.Join(err, s.Delete(ctx, key)) })
			if !yield(rec, err) {
				return
			}
		}
	}
}

func TestFollowerOutlastsADeleteBetweenPages(t *testing.T) {
	t.Parallel()
	agent := rt.Agent(t)
	c := replica(t, pgtest.Pool(t), cluster.Options{Agent: agent})
	for range 210 { // more than a page
		rt.Must(t, agent.Session(key).Append(t.Context(), rt.Say("", "a")))
	}
	agent.Store = &deletedInRead{SessionStore: agent.Store}
	client := rt.Follow(t, c, key, "")
	client.Await(service.EventStatus)
	rt.Equal(t, len(client.Log), 0)
}
