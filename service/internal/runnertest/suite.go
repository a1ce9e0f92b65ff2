package runnertest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/providertest"
	"github.com/nanoagent/nanoagent/service"
	"github.com/nanoagent/nanoagent/service/internal/engine"
	"github.com/nanoagent/nanoagent/store/memstore"
)

// Grace is what the runners under test give a cancelled turn.
const Grace = 3 * time.Second

// An Open gives agent a new store, and returns a runner for it.
type Open func(t *testing.T, agent *nanoagent.Agent) service.Runner

func key() nanoagent.Key { return nanoagent.Key{Owner: "ann", ID: "chat"} }

// Run checks a runner. If live, its followers get drafts.
func Run(t *testing.T, open Open, live bool) {
	tests := map[string]func(*testing.T, Open){
		"Order": order, "Approval": approval, "Cancel": cancel, "Reconnect": reconnect, "Failure": failure,
		"AnyText": anyText, "FullQueue": fullQueue, "Deleted": deleted, "Delete": deleteBusy, "Erase": erase,
		"Steer": steer, "SteerKeepsItsPlace": steerKeepsItsPlace, "Rewind": rewind, "Fork": fork, "ResetAndMeta": resetAndMeta,
		"CannedReply": cannedReply, "StoppedReply": stoppedReply, "HungTool": hungTool,
		"Edit": edit, "Result": result, "EarlyResult": earlyResult, "Background": background,
		"ResultOutlivesCancel": resultOutlivesCancel, "TimeOuts": timeOuts, "SubagentPause": subagentPause,
		"AnswerBeforeConsolidation": answerBeforeConsolidation, "ConsolidationIsStopped": consolidationIsStopped,
		"LongResult": longResult, "FoundTool": foundTool,
		"ResultOutlivesItsBatch": resultOutlivesItsBatch, "RacingForks": racingForks, "EmptySchema": emptySchema,
		"QueuedResult": queuedResult,
	}
	if live {
		tests["Drafts"], tests["RedrawnDraft"] = drafts, redrawnDraft
		tests["LiveCalls"], tests["PartialValues"] = liveCalls, partialValues
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, open)
		})
	}
}

func order(t *testing.T, open Open) {
	gate, release := Gate()
	r := open(t, Agent(t, providertest.Together(gate, Echo), Echo, Echo, Echo))
	stalled := Follow(t, r, key(), "")
	stalled.Await(service.EventStatus) // and never reads again
	var replies []<-chan error
	for _, text := range []string{"a", "b", "b", "c", "a"} {
		replies = append(replies, Queue(t, r, key(), text))
	}
	status, err := r.Status(t.Context(), key())
	Must(t, err)
	Equal(t, status, service.Status{State: service.StateRunning, Turns: []string{"a", "b", "c"}})
	release()
	for _, reply := range replies {
		Must(t, <-reply)
	}
	Settle(t, r, key())
	Send(t, r, key(), "b") // again, after its end
	Send(t, r, key(), "d")
	Equal(t, Settle(t, r, key()), service.Status{State: service.StateIdle})
	var want []string
	for _, id := range []string{"a", "b", "c", "d"} {
		want = append(want, id+" user "+id, id+" assistant re: "+id, id+" end answer")
	}
	Equal(t, History(t, r, key()), want)
	Equal(t, History(t, r, nanoagent.Key{Owner: "an", ID: "nchat"}), nil)
}

// Refund returns tools with one that needs approval, and its count of runs.
func Refund() (*nanoagent.Registry, *atomic.Int32) {
	type order struct {
		Order int `json:"order,omitempty"`
	}
	runs := new(atomic.Int32)
	tool := nanoagent.NewTool("refund", "", func(context.Context, order) (string, error) { runs.Add(1); return "done", nil })
	tool.NeedsApproval = func(order) bool { return true }
	return nanoagent.NewRegistry(tool), runs
}

func approval(t *testing.T, open Open) {
	agent := Agent(t, providertest.Call("refund", "{}"), providertest.Reply("Refunded."))
	tools, runs := Refund()
	agent.Tools = tools
	r := open(t, agent)
	Send(t, r, key(), "a")
	pending := Follow(t, r, key(), "").Await(service.EventPause).Pending
	Equal(t, Settle(t, r, key()), service.Status{State: service.StatePaused, Turns: []string{"a"}, Pending: pending})

	yes, no := nanoagent.Decision{ID: pending[0].ID, Approve: true, Note: "\x00\xff"}, nanoagent.Decision{ID: pending[0].ID}
	refused := func(key nanoagent.Key, decisions ...nanoagent.Decision) {
		t.Helper()
		if err := r.Resume(t.Context(), key, decisions...); !errors.Is(err, nanoagent.ErrUnknownDecision) {
			t.Errorf("Resume(%v, %v) = %v", key, decisions, err)
		}
	}
	refused(nanoagent.Key{Owner: "bob", ID: "chat"}, yes)
	refused(key(), yes, no)
	refused(key(), yes, nanoagent.Decision{ID: "other"})
	Equal(t, runs.Load(), 0)
	Must(t, r.Resume(t.Context(), key(), yes))
	refused(key(), no)
	Equal(t, Settle(t, r, key()), service.Status{State: service.StateIdle})
	Equal(t, runs.Load(), 1)
	Equal(t, History(t, r, key()), []string{"a user a", "a assistant refund{}", "a pause", "a decision",
		"a tool_start", "a tool done", "a assistant Refunded.", "a end answer"})
	if err := r.Resume(t.Context(), key()); !errors.Is(err, nanoagent.ErrNoTurn) {
		t.Errorf("resuming an ended turn: %v", err)
	}
}

func cancel(t *testing.T, open Open) {
	script := providertest.New(t, providertest.Hang(), providertest.Reply("fine"))
	r := open(t, &nanoagent.Agent{Provider: script})
	Send(t, r, key(), "a")
	Queue(t, r, key(), "dropped")
	Eventually(t, "the model is called", func() bool { return len(script.Requests()) == 1 })
	Must(t, r.Cancel(t.Context(), key()))
	Must(t, r.Cancel(t.Context(), key()))
	Send(t, r, key(), "c")
	Equal(t, Settle(t, r, key()), service.Status{State: service.StateIdle})
	Equal(t, History(t, r, key()), []string{"a user a", "a end stopped", "c user c", "c assistant fine", "c end answer"})
}

func reconnect(t *testing.T, open Open) {
	r := open(t, Agent(t, providertest.Call("missing", "{}"), providertest.Reply("one"), Echo))
	live := Follow(t, r, key(), "")
	live.Await(service.EventStatus)
	Send(t, r, key(), "a")
	Send(t, r, key(), "b")
	live.Await(service.EventEnd)
	live.Await(service.EventEnd)
	Equal(t, len(live.Log), 8)
	for i, e := range live.Log {
		again := Follow(t, r, key(), e.Cursor)
		again.Await(service.EventStatus)
		Equal(t, append(live.Log[:i+1:i+1], again.Log...), live.Log)
	}
	for _, err := range r.Follow(t.Context(), key(), "7") {
		if !errors.Is(err, service.ErrInvalid) {
			t.Fatalf("a made-up cursor: %v", err)
		}
	}
}

func failure(t *testing.T, open Open) {
	panics := func(context.Context, *nanoagent.Request) (*nanoagent.Response, error) { panic("secret") }
	r := open(t, Agent(t, providertest.Fail(&nanoagent.ProviderError{Kind: nanoagent.ErrBadRequest, Message: "secret \x00"}), panics, Echo))
	client := Follow(t, r, key(), "")
	Send(t, r, key(), "a")
	for _, code := range []string{"bad_request", "internal"} {
		want := service.Status{State: service.StateInterrupted, Turns: []string{"a"}, Failed: []service.Failure{engine.Failure("a", code)}}
		client.Until(func(e service.Event) bool {
			if data, _ := json.Marshal(e); strings.Contains(string(data), "secret") {
				t.Errorf("a client got %s", data)
			}
			return e.Status != nil && len(e.Status.Failed) > 0 && e.Status.Failed[0].Code == code
		})
		Equal(t, Settle(t, r, key()), want)
		Must(t, r.Resume(t.Context(), key()))
	}
	Equal(t, Settle(t, r, key()), service.Status{State: service.StateIdle})
	Equal(t, History(t, r, key()), []string{"a user a", "a assistant re: a", "a end answer"})
}

func anyText(t *testing.T, open Open) {
	r := open(t, Agent(t, Echo))
	key, text := nanoagent.Key{Owner: "\x00\xff'", ID: "../\x00{schema}"}, "nul\x00 \\u0000 '\" 退款\r\n😀"
	Send(t, r, key, text)
	Settle(t, r, key)
	Equal(t, History(t, r, key), []string{text + " user " + text, text + " assistant re: " + text, text + " end answer"})
	for _, msgs := range [][]nanoagent.Message{nil, Say("", " "), Say("\xff", "hi"), {nanoagent.Assistant("hi")}} {
		if _, err := r.Send(t.Context(), key, msgs); !errors.Is(err, service.ErrInvalid) {
			t.Errorf("Send(%v) = %v", msgs, err)
		}
	}
}

func fullQueue(t *testing.T, open Open) {
	r := open(t, &nanoagent.Agent{Provider: providertest.Hang()})
	for i := range engine.MaxBacklog {
		Queue(t, r, key(), fmt.Sprint(i))
	}
	if _, err := r.Send(t.Context(), key(), Say("", "more")); !errors.Is(err, service.ErrFull) {
		t.Errorf("one too many: %v", err)
	}
	Must(t, r.Cancel(t.Context(), key()))
	Equal(t, Settle(t, r, key()), service.Status{State: service.StateIdle})
}

func deleted(t *testing.T, open Open) {
	gate, release := Gate()
	agent := Agent(t, Echo, providertest.Together(gate, Echo))
	r := open(t, agent)
	client := Follow(t, r, key(), "")
	Send(t, r, key(), "old")
	client.Await(service.EventEnd)
	Settle(t, r, key())
	Must(t, agent.Store.Delete(t.Context(), key()))
	Send(t, r, key(), "new")
	client.Await(service.EventRestart)
	client.Await(service.EventMessage)
	time.AfterFunc(100*time.Millisecond, release) // time enough to show the old draft by mistake
	client.Until(func(e service.Event) bool {
		if strings.Contains(client.Draft, "old") {
			t.Errorf("the deleted session's draft came back: %q", client.Draft)
		}
		return e.Kind == service.EventEnd
	})
	Equal(t, client.Lines(), []string{"new user new", "new assistant re: new", "new end answer"})
}

func deleteBusy(t *testing.T, open Open) {
	script := providertest.New(t, providertest.Hang())
	r := open(t, &nanoagent.Agent{Provider: script})
	client := Follow(t, r, key(), "")
	Send(t, r, key(), "a")
	Queue(t, r, key(), "dropped")
	client.Await(service.EventMessage)
	Eventually(t, "the model is called", func() bool { return len(script.Requests()) == 1 })
	Must(t, r.Delete(t.Context(), key()))
	client.Await(service.EventRestart)
	Equal(t, Settle(t, r, key()), service.Status{State: service.StateIdle})
	Equal(t, History(t, r, key()), nil)
}

func erase(t *testing.T, open Open) {
	memory, called := new(memstore.Memory), make(chan struct{})
	lastWords := func(ctx context.Context, _ *nanoagent.Request) (*nanoagent.Response, error) {
		close(called)
		<-ctx.Done()
		return nil, errors.Join(ctx.Err(), memory.EditFacts(context.WithoutCancel(ctx), "ann", func(string) string { return "late" }))
	}
	agent := Agent(t, Echo, Echo, lastWords)
	agent.Memory = memory
	r := open(t, agent)
	idle, other := nanoagent.Key{Owner: "ann", ID: "idle"}, nanoagent.Key{Owner: "bob", ID: "chat"}
	for _, key := range []nanoagent.Key{idle, other} {
		Send(t, r, key, "a")
		Settle(t, r, key)
	}
	client := Follow(t, r, idle, "")
	client.Await(service.EventStatus)
	Send(t, r, key(), "running")
	Queue(t, r, key(), "dropped")
	<-called
	Must(t, r.Erase(t.Context(), "ann"))
	client.Await(service.EventRestart)
	Equal(t, Settle(t, r, key()), service.Status{State: service.StateIdle})
	owners, err := agent.Store.Owners(t.Context())
	Must(t, err)
	Equal(t, owners, []string{"bob"})
	facts, err := memory.Facts(t.Context(), "ann")
	Must(t, err)
	Equal(t, facts, "")
}

func drafts(t *testing.T, open Open) {
	first, cut := Gate()
	second, finish := Gate()
	long := strings.Repeat("退\x00<", 5000) // more than one NOTIFY holds
	agent := Agent(t,
		providertest.Together(providertest.Stream("wrong ", "start"), first, providertest.Fail(nanoagent.ErrCutStream)),
		providertest.Together(providertest.Stream("right ", long), second))
	agent.Limits = nanoagent.Limits{RetryDelay: 1}
	r := open(t, agent)
	client := Follow(t, r, key(), "")
	client.Await(service.EventStatus)
	Send(t, r, key(), "a")
	client.Until(func(service.Event) bool { return client.Draft == "wrong start" })
	cut()
	client.Until(func(service.Event) bool { return client.Draft == "right "+long })
	late := Follow(t, r, key(), client.Log[0].Cursor)
	late.Draft = "right "
	late.Until(func(e service.Event) bool { return e.Kind == service.EventText })
	Equal(t, late.Draft, client.Draft)
	finish()
	client.Until(func(e service.Event) bool { return e.Status != nil && e.Status.State == service.StateIdle })
	Equal(t, client.Draft, "")
	Equal(t, client.Lines(), []string{"a user a", "a assistant right " + long, "a end answer"})
}

// Middleware that asks twice resets the draft without a retry.
func redrawnDraft(t *testing.T, open Open) {
	agent := Agent(t, providertest.Stream("first"), providertest.Together(providertest.Stream("second"), providertest.Hang()))
	agent.Middleware = []nanoagent.Middleware{{Model: func(next nanoagent.ChatFunc) nanoagent.ChatFunc {
		return func(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
			_, _ = next(ctx, req)
			return next(ctx, req)
		}
	}}}
	r := open(t, agent)
	client := Follow(t, r, key(), "")
	client.Await(service.EventStatus)
	Send(t, r, key(), "a")
	client.Until(func(service.Event) bool { return strings.HasSuffix(client.Draft, "second") })
	Equal(t, client.Draft, "second")
}
