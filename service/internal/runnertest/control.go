package runnertest

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/providertest"
	"github.com/nanoagent/nanoagent/service"
	"github.com/nanoagent/nanoagent/store/memstore"
)

// slowTool returns a tool that runs until it is released, and a channel that tells when it has begun.
func slowTool() (tools *nanoagent.Registry, begun <-chan struct{}, release func()) {
	started, released := make(chan struct{}), make(chan struct{})
	return nanoagent.NewRegistry(Tool("slow", func(ctx context.Context) (string, error) {
		close(started)
		nanoagent.Progress(ctx, "half way")
		select {
		case <-released:
			return "done", nil
		case <-ctx.Done():
			return "", ctx.Err()
		}
	})), started, func() { close(released) }
}

func steer(t *testing.T, open Open) {
	gate, answer := Gate()
	agent := Agent(t, providertest.Call("slow", "{}"), providertest.Together(gate, Echo), Echo)
	tools, begun, release := slowTool()
	agent.Tools = tools
	r := open(t, agent)
	Send(t, r, key(), "a")
	<-begun
	joined := queue(t, r, key(), "b", r.Steer)
	release()
	Must(t, <-joined) // while the turn still runs
	client := Follow(t, r, key(), "")
	client.Until(func(e service.Event) bool { return e.Message != nil && e.Message.Joined })
	Is(t, r.Rewind(t.Context(), key(), "b"), nanoagent.ErrNoTurn)
	late := queue(t, r, key(), "c", r.Steer)
	answer()
	Must(t, <-late)
	Equal(t, Settle(t, r, key()), service.Status{State: service.StateIdle})
	Equal(t, History(t, r, key())[3:], []string{"a tool done", "a user b", "a assistant re: b", "a end answer",
		"c user c", "c assistant re: c", "c end answer"})
}

func steerKeepsItsPlace(t *testing.T, open Open) {
	agent := Agent(t, providertest.Call("slow", "{}"), Echo, Echo)
	tools, begun, release := slowTool()
	agent.Tools = tools
	r := open(t, agent)
	Send(t, r, key(), "a")
	<-begun
	sent, steered := Queue(t, r, key(), "b"), queue(t, r, key(), "c", r.Steer)
	release()
	Must(t, errors.Join(<-sent, <-steered))
	Settle(t, r, key())
	Equal(t, History(t, r, key())[4:], []string{"a assistant re: done", "a end answer", "b user b", "b user c", "b assistant re: b", "b end answer"})
}

func rewind(t *testing.T, open Open) {
	script := providertest.New(t, Echo, providertest.Hang(), Echo)
	r := open(t, &nanoagent.Agent{Provider: script})
	Send(t, r, key(), "a")
	Send(t, r, key(), "b")
	Eventually(t, "b runs", func() bool { return len(script.Requests()) == 2 })
	Queue(t, r, key(), "dropped")
	for _, unknown := range []string{"", "z"} {
		Is(t, r.Rewind(t.Context(), key(), unknown), nanoagent.ErrNoTurn)
	}
	Must(t, r.Rewind(t.Context(), key(), "b"))
	Must(t, r.Cancel(t.Context(), key())) // which must not drop the rewind
	_, err := r.Send(t.Context(), key(), Say("b", "edited"))
	Must(t, err)
	Equal(t, Settle(t, r, key()), service.Status{State: service.StateIdle})
	Equal(t, History(t, r, key())[3:], []string{"b user b", "b end stopped", "rewind", "b user edited", "b assistant re: edited", "b end answer"})
	Equal(t, Follow(t, r, key(), "").Await(service.EventRewind).MessageID, "b")
	Equal(t, len(script.Requests()[2].Messages), 3)
}

func fork(t *testing.T, open Open) {
	gate, release := Gate()
	r := open(t, Agent(t, Echo, providertest.Together(gate, Echo), Echo))
	before, whole := nanoagent.Key{Owner: "ann", ID: "before"}, nanoagent.Key{Owner: "ann", ID: "whole"}
	Send(t, r, key(), "a")
	Send(t, r, key(), "b")
	Follow(t, r, key(), "").Until(func(e service.Event) bool { return e.TurnID == "b" })
	Is(t, r.Fork(t.Context(), key(), before, "z"), nanoagent.ErrNoTurn)
	Is(t, r.Fork(t.Context(), key(), nanoagent.Key{Owner: "bob"}, "b"), service.ErrInvalid)
	Must(t, r.Fork(t.Context(), key(), before, "b")) // without waiting for b
	Is(t, r.Fork(t.Context(), key(), before, "b"), service.ErrInvalid)
	Equal(t, History(t, r, before), []string{"user a", "assistant re: a"})

	Queue(t, r, key(), "c")
	forked := make(chan error, 1)
	go func() { forked <- r.Fork(t.Context(), key(), whole, "") }()
	release()
	Must(t, <-forked)
	Equal(t, History(t, r, whole)[4:], []string{"user c", "assistant re: c"})
}

func resetAndMeta(t *testing.T, open Open) {
	script := providertest.New(t, providertest.Call("to_billing", "{}"), providertest.Hang(), providertest.Reply(`{"summary":"a"}`))
	agent := &nanoagent.Agent{Memory: new(memstore.Memory), Provider: nanoagent.ChatFunc(func(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
		if len(script.Requests()) == 0 {
			return script.Chat(ctx, req)
		}
		return providertest.Reply(req.Messages[0].Parts[0].Text)(ctx, req)
	})}
	agent.Tools = nanoagent.NewRegistry((&nanoagent.Agent{Provider: script}).AsHandoff("to_billing", ""))
	r := open(t, agent)
	Must(t, r.SetMeta(t.Context(), key(), map[string]string{"title": "old", "gone": "x"}))
	Send(t, r, key(), "a")
	Eventually(t, "billing is asked", func() bool { return len(script.Requests()) == 2 })
	status, err := r.Status(t.Context(), key())
	Must(t, err)
	Equal(t, status, service.Status{State: service.StateRunning, Turns: []string{"a"}, Agent: "to_billing", Meta: map[string]string{"title": "old", "gone": "x"}})

	renamed := make(chan error, 1)
	go func() { renamed <- r.SetMeta(t.Context(), key(), map[string]string{"title": "new", "gone": ""}) }()
	Must(t, r.Reset(t.Context(), key()))
	Must(t, <-renamed)
	Send(t, r, key(), "b")
	Equal(t, Settle(t, r, key()), service.Status{State: service.StateIdle, Meta: map[string]string{"title": "new"}})
	Equal(t, History(t, r, key())[4:], []string{"a end stopped", "b user b", "b assistant b", "b end answer"})
}

func cannedReply(t *testing.T, open Open) {
	agent := Agent(t)
	agent.Middleware = []nanoagent.Middleware{{Turn: func(nanoagent.TurnFunc) nanoagent.TurnFunc {
		return func(context.Context, []nanoagent.Message) (*nanoagent.Result, error) {
			return &nanoagent.Result{Messages: []nanoagent.Message{nanoagent.Assistant("We are closed.")}}, nil
		}
	}}}
	r := open(t, agent)
	for range 2 {
		_, err := r.Send(t.Context(), key(), Say("a", "secret"))
		Must(t, err)
		Equal(t, Settle(t, r, key()), service.Status{State: service.StateIdle})
	}
	Equal(t, History(t, r, key()), []string{"a user [This message was blocked.]", "a assistant We are closed.", "a end answer"})
}

func stoppedReply(t *testing.T, open Open) {
	shown := make(chan struct{})
	r := open(t, Agent(t, providertest.Together(providertest.Stream("so far"), func(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
		close(shown)
		return providertest.Hang()(ctx, req)
	})))
	Send(t, r, key(), "a")
	<-shown
	Must(t, r.Cancel(t.Context(), key()))
	client := Follow(t, r, key(), "")
	client.Await(service.EventEnd)
	m := client.Log[1].Message
	Equal(t, m.Text == "so far" && m.Stopped && m.ID != "" && !m.Time.IsZero(), true)
}

// Hung returns an Idempotent tool that ignores its context until release is called, and
// then tries to write to its session. Each of its runs is told on begun.
func Hung(t testing.TB) (tools *nanoagent.Registry, begun <-chan struct{}, release func()) {
	started, released := make(chan struct{}, 10), make(chan struct{})
	var running sync.RWMutex // unlike a WaitGroup, it needs no order between a run's start and release
	tool := Tool("hung", func(ctx context.Context) (string, error) {
		running.RLock()
		defer running.RUnlock()
		started <- struct{}{}
		<-released
		return "too late " + nanoagent.PendingID(ctx), nil
	})
	tool.Idempotent = true
	release = sync.OnceFunc(func() {
		close(released)
		running.Lock()
		defer running.Unlock()
	})
	t.Cleanup(release)
	return nanoagent.NewRegistry(tool), started, release
}

func hungTool(t *testing.T, open Open) {
	call := providertest.Call("hung", "{}")
	agent := Agent(t, call, call, call, Echo)
	tools, begun, release := Hung(t)
	agent.Tools = tools
	r := open(t, agent)
	deleted, erased := nanoagent.Key{Owner: "ann", ID: "deleted"}, nanoagent.Key{Owner: "bob"}
	for _, key := range []nanoagent.Key{key(), deleted, erased} {
		Send(t, r, key, "a")
		<-begun
	}
	done := make(chan error, 3)
	go func() { done <- r.Cancel(t.Context(), key()) }()
	go func() { done <- r.Delete(t.Context(), deleted) }()
	go func() { done <- r.Erase(t.Context(), "bob") }()
	Must(t, errors.Join(<-done, <-done, <-done))
	Send(t, r, key(), "b")
	Equal(t, Settle(t, r, key()), service.Status{State: service.StateIdle})
	release()
	Equal(t, History(t, r, key())[2:], []string{"a tool_start", "a tool", "a end stopped", "b user b", "b assistant re: b", "b end answer"})
	msgs, err := agent.Session(key()).Messages(t.Context())
	Must(t, err)
	Equal(t, strings.Contains(msgs[2].Text(), "outcome is unknown"), true)
	Equal(t, slices.Concat(History(t, r, deleted), History(t, r, erased)), nil)
}

func liveCalls(t *testing.T, open Open) {
	gate, finishCall := Gate()
	agent := Agent(t, func(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
		for _, piece := range []string{"", "{", "}"} {
			req.OnDelta(nanoagent.Delta{Call: &nanoagent.ToolCall{ID: "c1", Name: "slow"}, Args: piece})
		}
		_, err := gate(ctx, req)
		return &nanoagent.Response{Message: nanoagent.Assistant("", nanoagent.NewToolCall("c1", "slow", "{}"))}, err
	}, Echo)
	tools, _, release := slowTool()
	agent.Tools = tools
	r := open(t, agent)
	client := Follow(t, r, key(), "")
	client.Await(service.EventStatus)
	Send(t, r, key(), "a")
	for input := ""; input != "{}"; {
		e := client.Await(service.EventToolInput)
		input += e.Text
		Equal(t, e.CallID+" "+e.Tool, "c1 slow")
	}
	finishCall()
	Equal(t, client.Await(service.EventToolProgress), service.Event{Kind: service.EventToolProgress, CallID: "c1", Text: "half way"})
	release()
	client.Await(service.EventEnd)
}

func partialValues(t *testing.T, open Open) {
	gate, release := Gate()
	r := open(t, Agent(t, providertest.Together(providertest.Stream(`{"city":`, `"Par`), gate, providertest.Stream(`is"}`))))
	client := Follow(t, r, key(), "")
	client.Await(service.EventStatus)
	_, err := r.SendTyped(t.Context(), key(), Say("a", "a"), []byte(`{"type":`))
	Is(t, err, service.ErrInvalid)
	_, err = r.SendTyped(t.Context(), key(), Say("a", "a"), []byte(`{"type":"object","properties":{"city":{"type":"string"}}}`))
	Must(t, err)
	client.Until(func(e service.Event) bool {
		return e.Kind == service.EventPartial && string(e.Value) == `{"city":"Par"}`
	})
	release()
	Equal(t, client.Await(service.EventEnd).Reason, nanoagent.EndAnswer)
}
