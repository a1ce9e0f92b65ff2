package gateway_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/assistant/bus"
	"github.com/nanoagent/nanoagent/assistant/gateway"
	"github.com/nanoagent/nanoagent/providertest"
	"github.com/nanoagent/nanoagent/store/memstore"
)

// A turn lets go of its session before it is closed, so the next may have begun by then.
func TestFailedTurnClosesNoOther(t *testing.T) {
	for _, how := range []string{"the vendor fails", "it is cancelled"} {
		t.Run(how, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				fail, ran := make(chan struct{}), false
				refund := nanoagent.NewTool("refund", "", func(context.Context, struct{}) (string, error) { ran = true; return "done", nil })
				refund.NeedsApproval = func(struct{}) bool { return true }
				failing := func(ctx context.Context, _ *nanoagent.Request) (*nanoagent.Response, error) {
					select {
					case <-fail:
					case <-ctx.Done():
					}
					return nil, errors.New("no reply")
				}
				agent := &nanoagent.Agent{Store: new(memstore.Sessions), Tools: nanoagent.NewRegistry(refund),
					Provider: providertest.New(t, failing, providertest.Call("refund", "{}"), providertest.Reply("Refunded."))}
				g, err := gateway.New(gateway.Options{Dir: t.TempDir(),
					Agent: func(context.Context, bus.Chat) (*nanoagent.Agent, string, error) { return agent, "", nil }})
				if err != nil {
					t.Fatal(err)
				}
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				failed := make(chan struct{})
				go func() {
					defer close(failed)
					_, _ = g.Ask(ctx, gateway.Direct(), "first", gateway.AskOptions{})
				}()
				synctest.Wait()
				go func() {
					synctest.Wait() // for the second to queue
					if how == "it is cancelled" {
						cancel()
					} else {
						close(fail)
					}
				}()
				approve := func(context.Context, nanoagent.ToolCall) (nanoagent.Decision, error) {
					<-failed
					return nanoagent.Decision{Approve: true}, nil
				}
				answer, err := g.Ask(t.Context(), gateway.Direct(), "second", gateway.AskOptions{Approve: approve})
				if answer != "Refunded." || err != nil || !ran {
					t.Errorf("the second turn gave %q, %v; the approved call ran: %v", answer, err, ran)
				}
			})
		})
	}
}

func TestStopDoesNotClaimATurnThatRanElsewhere(t *testing.T) {
	scenario(t, func(w *world) {
		w.start()
		w.say("ann", "sleep 1m")
		reply, err := w.gateway.Ask(w.Context(), bus.Chat{Address: bus.Address{Channel: "im", Chat: "ann"}}, "/stop", gateway.AskOptions{})
		w.must(err)
		contains(w, reply, "ended before it could be stopped")
	})
}

func TestFailedTurnIsClosedThoughMiddlewareRewroteIt(t *testing.T) {
	agent := &nanoagent.Agent{Store: new(memstore.Sessions), Provider: providertest.New(t, providertest.Fail(nanoagent.ErrAuth))}
	agent.Middleware = []nanoagent.Middleware{{Turn: func(next nanoagent.TurnFunc) nanoagent.TurnFunc {
		return func(ctx context.Context, _ []nanoagent.Message) (*nanoagent.Result, error) {
			return next(ctx, []nanoagent.Message{nanoagent.User("my card is [redacted]")})
		}
	}}}
	g, err := gateway.New(gateway.Options{Dir: t.TempDir(),
		Agent: func(context.Context, bus.Chat) (*nanoagent.Agent, string, error) { return agent, "", nil }})
	if err != nil {
		t.Fatal(err)
	}
	chat := gateway.Direct()
	if _, err := g.Ask(t.Context(), chat, "my card is 4242", gateway.AskOptions{}); !errors.Is(err, nanoagent.ErrAuth) {
		t.Fatal(err)
	}
	if status, err := agent.Session(nanoagent.Key{Owner: chat.Owner, ID: chat.String()}).Status(t.Context()); status.Open || err != nil {
		t.Errorf("the failed turn is %+v, %v", status, err)
	}
}
