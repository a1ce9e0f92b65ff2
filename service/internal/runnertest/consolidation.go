package runnertest

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/providertest"
	"github.com/nanoagent/nanoagent/service"
	"github.com/nanoagent/nanoagent/store/memstore"
)

// A SlowSummary is a model that echoes at once, but writes a summary only after Finish.
type SlowSummary struct {
	Finish         func()
	Begun, Stopped atomic.Int32 // summaries

	gate providertest.Step
}

// summaryTokens is the output of one summary. No other reply has usage.
const summaryTokens = 700

// Consolidating returns an agent for which a consolidation is due after every turn, and its model.
func Consolidating() (*nanoagent.Agent, *SlowSummary) {
	m := new(SlowSummary)
	m.gate, m.Finish = Gate()
	return &nanoagent.Agent{Provider: m, Memory: new(memstore.Memory), Limits: nanoagent.Limits{MemoryWindow: 2, Retries: -1}}, m
}

// Chat implements [nanoagent.LLMProvider].
func (m *SlowSummary) Chat(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
	if !req.Consolidation {
		return Echo(ctx, req)
	}
	m.Begun.Add(1)
	if _, err := m.gate(ctx, req); err != nil {
		m.Stopped.Add(1)
		return nil, err
	}
	return providertest.Together(providertest.Reply(`{"summary":"so far","history":"they talked","remember":["likes tea"]}`),
		providertest.Respond(nanoagent.Response{Usage: nanoagent.Usage{OutputTokens: summaryTokens}}))(ctx, req)
}

// Await waits until n summaries have begun.
func (m *SlowSummary) Await(t testing.TB, n int32) {
	t.Helper()
	Eventually(t, "the summary begins", func() bool { return m.Begun.Load() >= n })
}

func answerBeforeConsolidation(t *testing.T, open Open) {
	agent, model := Consolidating()
	agent.Budget = new(nanoagent.Budget)
	r := open(t, agent)
	client := Follow(t, r, key(), "")
	var want []string
	for _, id := range []string{"a", "b", "c", "d", "e", "f"} {
		Send(t, r, key(), id)
		client.Await(service.EventEnd)
		Equal(t, Settle(t, r, key()), service.Status{State: service.StateIdle})
		model.Await(t, 1)
		want = append(want, id+" user "+id, id+" assistant re: "+id, id+" end answer")
	}
	Must(t, r.Cancel(t.Context(), key())) // which is for turns
	Settle(t, r, key())
	model.Finish()
	Eventually(t, "the log has the summary and its usage", func() bool {
		tail, err := agent.Store.Tail(t.Context(), key())
		Must(t, err)
		last := tail[len(tail)-1]
		return last.Checkpoint != nil && last.Checkpoint.Summary == "so far" && last.Usage.OutputTokens == summaryTokens
	})
	Equal(t, model.Begun.Load(), 1)
	Equal(t, agent.Budget.Used().OutputTokens, summaryTokens)
	Equal(t, History(t, r, key()), want)
}

func consolidationIsStopped(t *testing.T, open Open) {
	agent, model := Consolidating()
	r := open(t, agent)
	for i, discard := range []func(nanoagent.Key) error{
		func(key nanoagent.Key) error { return r.Delete(t.Context(), key) },
		func(key nanoagent.Key) error { return r.Erase(t.Context(), key.Owner) },
		func(key nanoagent.Key) error { return r.Rewind(t.Context(), key, "a") },
	} {
		key := nanoagent.Key{Owner: "ann", ID: strings.Repeat("s", i+1)}
		Send(t, r, key, "a")
		model.Await(t, int32(i+1))
		Must(t, discard(key))
		Eventually(t, "the summary is cancelled", func() bool { return model.Stopped.Load() == int32(i+1) })
		Equal(t, Settle(t, r, key), service.Status{State: service.StateIdle})
	}
	Equal(t, History(t, r, nanoagent.Key{Owner: "ann", ID: "s"}), nil)
}
