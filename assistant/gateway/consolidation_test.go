package gateway_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/assistant/bus"
	"github.com/nanoagent/nanoagent/assistant/gateway"
	"github.com/nanoagent/nanoagent/providertest"
	"github.com/nanoagent/nanoagent/tools/toolsearch"
)

// changeAgent applies change to each of the world's agents.
func (w *world) changeAgent(change func(*nanoagent.Agent)) {
	w.opts.Agent = func(ctx context.Context, chat bus.Chat) (*nanoagent.Agent, string, error) {
		agent, workspace, err := w.agent(ctx, chat)
		change(agent)
		return agent, workspace, err
	}
}

// summaries are those of a model that writes none until finish is closed.
type summaries struct {
	finish         chan struct{}
	begun, stopped atomic.Int32
}

// slowSummaries makes a consolidation due after every turn.
func (w *world) slowSummaries() *summaries {
	s := &summaries{finish: make(chan struct{})}
	w.changeAgent(func(a *nanoagent.Agent) { a.Limits.MemoryWindow = 2 })
	w.setModel(func(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
		if !req.Consolidation {
			return obedient(ctx, req)
		}
		s.begun.Add(1)
		select {
		case <-s.finish:
			return providertest.Reply(`{"summary":"so far","history":"they talked"}`)(ctx, req)
		case <-ctx.Done():
			s.stopped.Add(1)
			return nil, ctx.Err()
		}
	})
	return s
}

func (w *world) summary(key nanoagent.Key) string {
	tail, err := w.store.Tail(w.Context(), key)
	w.must(err)
	if c := tail[len(tail)-1].Checkpoint; c != nil {
		return c.Summary
	}
	return ""
}

func (w *world) onlySession() nanoagent.Key {
	owners, err := w.store.Owners(w.Context())
	w.must(err)
	sessions, err := w.store.List(w.Context(), owners[0])
	w.must(err)
	return sessions[0].Key
}

func TestRepliesDoNotWaitForAConsolidation(t *testing.T) {
	scenario(t, func(w *world) {
		s := w.slowSummaries()
		w.start()
		for _, text := range []string{"a", "b", "c"} {
			w.say("ann", text)
			w.expect("ann", "re: "+text)
		}
		w.say("ann", "/stop")
		w.expect("ann", "There was nothing to stop.")
		close(s.finish)
		synctest.Wait()
		equal(w, "summaries", s.begun.Load(), 1)
		equal(w, "the summary", w.summary(w.onlySession()), "so far")
		w.expect("ann")
	})
}

func TestNewAndShutdownStopAConsolidation(t *testing.T) {
	scenario(t, func(w *world) {
		s := w.slowSummaries()
		w.start()
		w.say("bob", "a")
		w.must(w.stop())
		equal(w, "stopped by the shutdown", s.stopped.Load(), 1)

		w.start()
		w.say("bob", "b")
		w.say("bob", "/new")
		equal(w, "stopped by /new", s.stopped.Load(), 2)
		close(s.finish)
		synctest.Wait()
		w.expect("bob", "re: a", "re: b", "Started a new conversation.")
	})
}

func TestAskLeavesAConsolidationToARunningGateway(t *testing.T) {
	scenario(t, func(w *world) {
		s := w.slowSummaries()
		w.start()
		ctx, cancel := context.WithCancel(w.Context())
		var last nanoagent.EventKind
		answer, err := w.gateway.Ask(ctx, gateway.Direct(), "a", gateway.AskOptions{Event: func(e nanoagent.Event) { last = e.Kind }})
		cancel()
		w.must(err)
		equal(w, "the answer", answer, "re: a")
		equal(w, "the last event", last, nanoagent.EventResult)
		synctest.Wait()
		close(s.finish)
		synctest.Wait()
		equal(w, "the summary", w.summary(w.onlySession()), "so far")
	})
}

func TestAskAloneGivesTheAnswerAndThenConsolidates(t *testing.T) {
	scenario(t, func(w *world) {
		s := w.slowSummaries()
		g, err := gateway.New(w.opts)
		w.must(err)
		_, err = g.Ask(w.Context(), gateway.Direct(), "a", gateway.AskOptions{Event: func(e nanoagent.Event) {
			if e.Answered != nil && e.Answered.Text() == "re: a" {
				close(s.finish)
			}
		}})
		w.must(err)
		equal(w, "the summary", w.summary(w.onlySession()), "so far")
	})
}

func TestAFoundToolIsApprovedUnderItsOwnName(t *testing.T) {
	scenario(t, func(w *world) {
		w.changeAgent(func(a *nanoagent.Agent) { a.Tools = nanoagent.NewRegistry(toolsearch.Tools(a.Tools)...) })
		w.start()
		w.say("ann", `use_tool {"name":"wipe","arguments":{"path":"old"}}`)
		news := w.news("ann")
		contains(w, news[0], "wipe", `"old"`)
		equal(w, "use_tool is shown", strings.Contains(news[0], "use_tool"), false)
		w.say("ann", "/approve")
		w.expect("ann", "wiped")
	})
}
