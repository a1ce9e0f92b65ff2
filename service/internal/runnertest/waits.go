package runnertest

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/providertest"
	"github.com/nanoagent/nanoagent/service"
)

// Tool returns a tool without arguments.
func Tool(name string, run func(context.Context) (string, error)) *nanoagent.FuncTool[struct{}, string] {
	return nanoagent.NewTool(name, "", func(ctx context.Context, _ struct{}) (string, error) { return run(ctx) })
}

// Deferring returns a tool that defers its result.
func Deferring(name string, w nanoagent.Wait) nanoagent.Tool {
	return Tool(name, func(context.Context) (string, error) { return "", nanoagent.Defer(w) })
}

// Answer returns the decision that gives a wait its result.
func Answer(id, text string) nanoagent.Decision {
	return nanoagent.Decision{ID: id, Result: &nanoagent.Output{Parts: []nanoagent.Part{nanoagent.Text(text)}}}
}

// Is fails the test unless err is want.
func Is(t testing.TB, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("got the error %v, want %v", err, want)
	}
}

// Told returns a step that answers "told", and fails the test unless the last message holds want.
func Told(t testing.TB, want string) providertest.Step {
	return func(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
		if got := req.Messages[len(req.Messages)-1].Text(); !strings.Contains(got, want) {
			t.Errorf("the model was told %q, want %q in it", got, want)
		}
		return providertest.Reply("told")(ctx, req)
	}
}

// queued is Resume behind a running turn, where a runner may hold back its reply. It returns
// once the decision has its place, which it knows from a second one being refused.
func queued(t *testing.T, r service.Runner, decisions ...nanoagent.Decision) <-chan error {
	t.Helper()
	replies := make(chan error, 2)
	for range 2 {
		go func() { replies <- r.Resume(t.Context(), key(), decisions...) }()
	}
	refusal := <-replies
	if refusal == nil {
		refusal = <-replies
		replies <- nil
	}
	Is(t, refusal, nanoagent.ErrUnknownDecision)
	return replies
}

func edit(t *testing.T, open Open) {
	type limitKey struct{}
	type refund struct {
		Amount int `json:"amount"`
	}
	tool := nanoagent.NewTool("refund", "", func(_ context.Context, in refund) (int, error) { return in.Amount, nil })
	tool.NeedsApproval = func(refund) bool { return true }
	tool.Check = func(ctx context.Context, in refund) error {
		if limit, _ := ctx.Value(limitKey{}).(int); in.Amount > limit {
			return errors.New("too much")
		}
		return nil
	}
	agent := Agent(t, providertest.Call("refund", `{"amount":9}`), Echo)
	agent.Tools = nanoagent.NewRegistry(tool)
	agent.Middleware = []nanoagent.Middleware{{Turn: func(next nanoagent.TurnFunc) nanoagent.TurnFunc {
		return func(ctx context.Context, msgs []nanoagent.Message) (*nanoagent.Result, error) {
			return next(context.WithValue(ctx, limitKey{}, 10), msgs)
		}
	}}}
	r := open(t, agent)
	Send(t, r, key(), "a")
	paused := Settle(t, r, key())
	id := paused.Pending[0].ID
	for _, args := range []string{`{"amount":"x"}`, `{"amount":11}`, `[`} {
		Is(t, r.Resume(t.Context(), key(), nanoagent.Decision{ID: id, Approve: true, Args: []byte(args)}), nanoagent.ErrInvalidDecision)
	}
	Is(t, r.Resume(t.Context(), key(), Answer(id, "forged")), nanoagent.ErrInvalidDecision)
	Equal(t, Settle(t, r, key()), paused)

	backdated := time.Now().Add(-time.Hour)
	Must(t, r.Resume(t.Context(), key(), nanoagent.Decision{ID: id, Approve: true, Args: []byte(`{"amount":5}`), Time: backdated}))
	client := Follow(t, r, key(), "")
	decision := client.Await(service.EventDecision).Decisions[0]
	Equal(t, string(decision.Args), `{"amount":5}`)
	Equal(t, decision.Time.After(backdated), true)
	client.Await(service.EventEnd)
	Equal(t, slices.Contains(client.Lines(), "a assistant re: 5"), true)
}

func result(t *testing.T, open Open) {
	agent := Agent(t, providertest.Together(providertest.Call("ask", "{}"), providertest.Call("hook", "{}")), Told(t, "redacted"))
	agent.Tools = nanoagent.NewRegistry(Deferring("ask", nanoagent.Wait{Client: true, Payload: []byte(`{"q":1}`)}), Deferring("hook", nanoagent.Wait{}))
	agent.Middleware = []nanoagent.Middleware{{Tool: func(next nanoagent.CallFunc) nanoagent.CallFunc {
		return func(ctx context.Context, call nanoagent.ToolCall) (nanoagent.Output, error) {
			_, err := next(ctx, call)
			return *Answer("", "redacted").Result, err
		}
	}}}
	r := open(t, agent)
	Send(t, r, key(), "a")
	pending := Settle(t, r, key()).Pending
	Equal(t, []nanoagent.PendingKind{pending[0].Kind, pending[1].Kind}, []nanoagent.PendingKind{nanoagent.PendingClient, nanoagent.PendingHost})
	Equal(t, string(pending[0].Payload), `{"q":1}`)
	Is(t, r.Resume(t.Context(), key(), nanoagent.Decision{ID: pending[1].ID, Approve: true}), nanoagent.ErrInvalidDecision)
	Must(t, r.Resume(t.Context(), key(), Answer(pending[1].ID, "secret")))
	Equal(t, Settle(t, r, key()).Pending, pending[:1])
	Must(t, r.Resume(t.Context(), key(), Answer(pending[0].ID, "blue")))
	client := Follow(t, r, key(), "")
	Equal(t, client.Await(service.EventEnd).Reason, nanoagent.EndAnswer)
	if data, _ := json.Marshal(client.Log); strings.Contains(string(data), "secret") {
		t.Errorf("a follower saw a result that middleware took out: %s", data)
	}
}

// slowHook returns a tool that hands out its id, and defers only once it is released.
func slowHook() (tools *nanoagent.Registry, id <-chan string, release func()) {
	ids, released := make(chan string, 1), make(chan struct{})
	return nanoagent.NewRegistry(Tool("hook", func(ctx context.Context) (string, error) {
		ids <- nanoagent.PendingID(ctx)
		select {
		case <-released:
			return "", nanoagent.Defer(nanoagent.Wait{})
		case <-ctx.Done():
			return "", ctx.Err()
		}
	})), ids, func() { close(released) }
}

func earlyResult(t *testing.T, open Open) {
	agent := Agent(t, providertest.Call("hook", "{}"), Told(t, "paid"))
	tools, id, release := slowHook()
	agent.Tools = tools
	r := open(t, agent)
	Send(t, r, key(), "a")
	reply := queued(t, r, Answer(<-id, "paid"))
	release()
	Must(t, <-reply)
	Equal(t, Settle(t, r, key()), service.Status{State: service.StateIdle})
}

func resultOutlivesCancel(t *testing.T, open Open) {
	agent := Agent(t, providertest.Call("hook", "{}"), Told(t, "paid"))
	tools, id, _ := slowHook()
	agent.Tools = tools
	r := open(t, agent)
	Send(t, r, key(), "a")
	reply := queued(t, r, Answer(<-id, "paid"))
	Must(t, r.Cancel(t.Context(), key()))
	Must(t, <-reply)
	client := Follow(t, r, key(), "")
	Equal(t, client.Await(service.EventEnd).Reason, nanoagent.EndStopped)
	Equal(t, client.Await(service.EventEnd).Reason, nanoagent.EndAnswer)
}

func background(t *testing.T, open Open) {
	role := func(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
		return providertest.Reply("for "+nanoagent.MetaFrom(ctx)["role"])(ctx, req)
	}
	agent := Agent(t, providertest.Together(providertest.Call("job", "{}"), providertest.Call("job", "{}")), role,
		role, providertest.Call("ask", "{}"), role, role)
	agent.Tools = nanoagent.NewRegistry(Deferring("job", nanoagent.Wait{Background: true}), Deferring("ask", nanoagent.Wait{}))
	r := open(t, agent)
	client := Follow(t, r, key(), "")
	reply := func() string {
		client.Await(service.EventEnd)
		return client.Log[len(client.Log)-2].Message.Text
	}
	msgs := Say("a", "a")
	msgs[0].Meta = map[string]string{"role": "admin"}
	_, err := r.Send(t.Context(), key(), msgs)
	Must(t, err)
	jobs := slices.Concat(client.Await(service.EventBackground).Pending, client.Await(service.EventBackground).Pending)
	Equal(t, reply(), "for admin")
	Equal(t, client.Log[0].Message.Meta, msgs[0].Meta)
	Equal(t, Settle(t, r, key()), service.Status{State: service.StateIdle, Background: jobs})

	Must(t, r.Resume(t.Context(), key(), Answer(jobs[0].ID, "built")))
	told := client.Await(service.EventMessage).Message
	Equal(t, told.Background && told.CallID == jobs[0].Call.ID && strings.Contains(told.Text, "built"), true)
	Equal(t, reply(), "for admin")

	// This result waits behind a paused turn, and then needs no further request.
	Send(t, r, key(), "b")
	question := client.Await(service.EventPause).Pending[0]
	Must(t, r.Resume(t.Context(), key(), Answer(jobs[1].ID, "tested")))
	Equal(t, Settle(t, r, key()).Pending, []nanoagent.Pending{question})
	Must(t, r.Resume(t.Context(), key(), Answer(question.ID, "yes")))
	Equal(t, []string{reply(), reply()}, []string{"for ", "for admin"})
	Equal(t, Settle(t, r, key()), service.Status{State: service.StateIdle})
}

// Nobody reads the status here, since that would wake the session too.
func timeOuts(t *testing.T, open Open) {
	script := providertest.New(t, providertest.Together(providertest.Call("job", "{}"), providertest.Call("ask", "{}")),
		Told(t, "no result came in time"), Told(t, "no result came in time"))
	r := open(t, &nanoagent.Agent{Provider: script, Tools: nanoagent.NewRegistry(
		Deferring("ask", nanoagent.Wait{Timeout: 300 * time.Millisecond}), Deferring("job", nanoagent.Wait{Timeout: time.Second, Background: true}))})
	Send(t, r, key(), "a")
	Eventually(t, "the model is told of both", func() bool { return len(script.Requests()) == 3 })
	Equal(t, Settle(t, r, key()), service.Status{State: service.StateIdle})
}

func subagentPause(t *testing.T, open Open) {
	clerk := Agent(t, providertest.Call("refund", "{}"), providertest.Reply("refunded"))
	tools, runs := Refund()
	clerk.Tools = tools
	agent := Agent(t, providertest.Call("clerk", `{"task":"refund"}`), Echo)
	agent.Tools = nanoagent.NewRegistry(clerk.AsTool("clerk", ""))
	r := open(t, agent)
	Send(t, r, key(), "a")
	pending := Follow(t, r, key(), "").Await(service.EventPause).Pending
	Equal(t, pending[0].Path, []string{"clerk"})
	Equal(t, Settle(t, r, key()).Pending, pending)
	Must(t, r.Resume(t.Context(), key(), nanoagent.Decision{ID: pending[0].ID, Approve: true}))
	Settle(t, r, key())
	Equal(t, runs.Load(), 1)
	Equal(t, History(t, r, key())[2:], []string{"a tool_start", "a pause", "a decision", "a tool refunded", "a assistant re: refunded", "a end answer"})
}
