package gateway_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/assistant/bus"
	"github.com/nanoagent/nanoagent/assistant/gateway"
	"github.com/nanoagent/nanoagent/providertest"
	"github.com/nanoagent/nanoagent/tools/ask"
)

const askSeat = `ask_user {"question":"Seat?","choices":["Window","Aisle"]}`

var annsChat = bus.Chat{Address: bus.Address{Channel: "im", Chat: "ann"}}

// adjust changes each agent that the world makes from now on.
func (w *world) adjust(change func(context.Context, *nanoagent.Agent) error) {
	inner := w.opts.Agent
	w.opts.Agent = func(ctx context.Context, chat bus.Chat) (*nanoagent.Agent, string, error) {
		agent, workspace, err := inner(ctx, chat)
		return agent, workspace, errors.Join(err, change(ctx, agent))
	}
}

func (w *world) offer(tools ...nanoagent.Tool) {
	w.adjust(func(_ context.Context, a *nanoagent.Agent) error { return a.Tools.Register(tools...) })
}

// offerHook adds the tool "hook", which defers with wait, and returns what gives its latest id.
func (w *world) offerHook(wait nanoagent.Wait) (id func() string) {
	var last atomic.Value
	w.offer(nanoagent.NewTool("hook", "", func(ctx context.Context, _ struct{}) (string, error) {
		last.Store(nanoagent.PendingID(ctx))
		return "", nanoagent.Defer(wait)
	}))
	return func() string { return fmt.Sprint(last.Load()) }
}

func (w *world) deliver(id, result string) error {
	return w.gateway.Deliver(w.Context(), annsChat, nanoagent.Decision{ID: id, Result: &nanoagent.Output{Parts: []nanoagent.Part{nanoagent.Text(result)}}})
}

func (w *world) lastButtons() (buttons []bus.Button) {
	w.with(func() { buttons = w.sent[len(w.sent)-1].Buttons })
	return buttons
}

// quoteLast is a model that obeys orders, and otherwise repeats the whole of the last message.
func quoteLast(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
	if last := req.Messages[len(req.Messages)-1]; last.CallID != "" {
		return providertest.Reply(last.Parts[0].Text)(ctx, req)
	}
	return obedient(ctx, req)
}

func TestQuestionIsAnsweredAfterARestart(t *testing.T) {
	for name, c := range map[string]struct {
		button     int // or -1 to write
		text, want string
	}{
		"with text":        {-1, "by the exit", "by the exit"},
		"with a plain no":  {-1, "no", "no"},
		"with a button":    {1, "", "Aisle"},
		"by skipping it":   {2, "", "Error: the user gave no answer…"},
		"not with approve": {-1, "/approve", "Write your answer…"},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(w *world) {
				w.offer(ask.Tool(ask.Options{}))
				w.start()
				w.say("ann", askSeat)
				w.expect("ann", "Seat?\n- Window\n- Aisle")
				if c.button >= 0 {
					c.text = w.lastButtons()[c.button].Data
				}
				w.restart()
				w.say("ann", c.text)
				w.expect("ann", c.want)
			})
		})
	}
}

func TestQuestionComesWithTheWordsBeforeIt(t *testing.T) {
	scenario(t, func(w *world) {
		w.offer(ask.Tool(ask.Options{}))
		w.opts.Routes[0].ToolHints = true // A hint would only repeat the question.
		w.setModel(func(context.Context, *nanoagent.Request) (*nanoagent.Response, error) {
			call := nanoagent.NewToolCall("c", ask.ToolName, `{"question":"Which?"}`)
			return &nanoagent.Response{Message: nanoagent.Assistant("There is a red one and a blue one.", call)}, nil
		})
		w.start()
		w.say("ann", "show me")
		w.expect("ann", "There is a red one and a blue one.", "Which?")
	})
}

func TestOnlyTheAskerAnswersInAGroup(t *testing.T) {
	scenario(t, func(w *world) {
		w.offer(ask.Tool(ask.Options{}))
		w.start()
		w.receive(inGroup("ann", askSeat))
		w.expect("club", "Seat?…")
		window := w.lastButtons()[0].Data
		w.restart()
		w.receive(inGroup("bob", window))
		w.expect("club", "That question is not waiting for your answer.")
		w.receive(inGroup("ann", window))
		w.expect("club", "Window")
		w.receive(inGroup("ann", window))
		w.expect("club", "That question is no longer open.")

		w.receive(inGroup("ann", askSeat))
		w.receive(inGroup("bob", "Aisle"))
		w.expect("club", "Seat?…", "re: Aisle")
	})
}

func TestEarlierMessageAnswersNoQuestion(t *testing.T) {
	for _, how := range []string{"it was queued", "it was held up"} {
		t.Run(how, func(t *testing.T) {
			scenario(t, func(w *world) {
				w.offer(ask.Tool(ask.Options{}))
				w.setModel(func(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
					time.Sleep(5 * time.Second)
					return obedient(ctx, req)
				})
				w.start()
				w.receive(written("ann", askSeat))
				early := written("ann", "hello")
				if how == "it was held up" {
					w.wait(6 * time.Second)
				}
				w.receive(early)
				w.wait(time.Minute)
				w.expect("ann", "Seat?…", "re: hello")
			})
		})
	}
}

func TestNoChatUserSettlesAHostWait(t *testing.T) {
	scenario(t, func(w *world) {
		id := w.offerHook(nanoagent.Wait{Payload: []byte(`{"question":"Paid?","choices":["yes"]}`)})
		w.start()
		w.say("ann", "hook {}")
		w.expect("ann", "I am waiting for the result of `hook`…")
		for _, attempt := range []string{"/approve", "/approve " + id(), "/deny " + id(), "/choose " + id() + " 0"} {
			w.say("ann", attempt)
			w.expect("ann", "That …")
		}
		w.say("ann", "paid")
		w.expect("ann", "re: paid")
		contains(w, w.transcript("", "im:ann"), "no result came")
	})
}

func TestTimeOutWakesTheChat(t *testing.T) {
	for _, background := range []bool{false, true} {
		t.Run(fmt.Sprint("background ", background), func(t *testing.T) {
			scenario(t, func(w *world) {
				w.offerHook(nanoagent.Wait{Timeout: time.Hour, Background: background})
				w.setModel(quoteLast)
				w.start()
				w.say("ann", "hook {}")
				w.expect("ann", "…")
				if background {
					w.say("ann", "/stop")
					w.expect("ann", "There was nothing to stop.")
				}
				w.wait(time.Minute)
				w.restart()
				w.wait(59*time.Minute - time.Second)
				w.expect("ann")
				w.wait(time.Second)
				contains(w, strings.Join(w.news("ann"), ""), "no result came in time")
				w.restart()
				w.wait(time.Hour)
				w.expect("ann")
			})
		})
	}
}

func TestDeliveredResultIsAnsweredOnce(t *testing.T) {
	for _, background := range []bool{false, true} {
		t.Run(fmt.Sprint("background ", background), func(t *testing.T) {
			scenario(t, func(w *world) {
				id := w.offerHook(nanoagent.Wait{Timeout: time.Hour, Background: background})
				w.setModel(quoteLast)
				w.start()
				w.say("ann", "hook {}")
				w.expect("ann", "…")
				equal(w, "an unknown id is refused", errors.Is(w.deliver("other", "x"), nanoagent.ErrUnknownDecision), true)
				err := w.gateway.Deliver(w.Context(), annsChat, nanoagent.Decision{ID: id(), Approve: true})
				equal(w, "an approval is refused", errors.Is(err, nanoagent.ErrInvalidDecision), true)

				// It comes in time and twice, but no gateway runs until after the deadline.
				w.must(w.stop())
				w.must(w.deliver(id(), "shipped"))
				w.must(w.deliver(id(), "shipped"))
				w.wait(2 * time.Hour)
				w.start()
				crashed := w.snapshot()
				w.wait(time.Minute)
				news := w.news("ann")
				equal(w, "replies", len(news), 1)
				contains(w, news[0], "shipped")
				equal(w, "a repeat is refused", errors.Is(w.deliver(id(), "x"), nanoagent.ErrUnknownDecision), true)

				w.opts.Dir = crashed
				w.restart()
				w.wait(time.Minute)
				w.expect("ann")
			})
		})
	}
}

func TestResultIsAnsweredAfterACrashInItsTurn(t *testing.T) {
	scenario(t, func(w *world) {
		id := w.offerHook(nanoagent.Wait{Background: true})
		w.start()
		w.say("ann", "hook {}")
		w.expect("ann", "…")
		w.setModel(func(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
			time.Sleep(5 * time.Second)
			return providertest.Reply("It has shipped.")(ctx, req)
		})
		w.must(w.deliver(id(), "shipped"))
		w.wait(2 * time.Second)
		crashed := w.snapshot() // The session will go on to its answer, which these queues never hear of.
		w.wait(time.Minute)
		w.expect("ann", "It has shipped.")
		calls := w.calls.Load()
		w.opts.Dir = crashed
		w.restart()
		w.expect("ann", "It has shipped.")
		equal(w, "model calls", w.calls.Load(), calls)
	})
}

func TestEarlyResultGoesBeforeWaitingMessages(t *testing.T) {
	scenario(t, func(w *world) {
		w.offer(nanoagent.NewTool("hook", "", func(ctx context.Context, _ struct{}) (string, error) {
			err := w.deliver(nanoagent.PendingID(ctx), "shipped")
			time.Sleep(5 * time.Second)
			return "", errors.Join(err, nanoagent.Defer(nanoagent.Wait{}))
		}))
		w.start()
		w.say("ann", "hook {}")
		w.say("ann", "/approve") // a command, which joins no turn
		w.say("ann", "hello")
		w.wait(time.Minute)
		w.expect("ann", "I am waiting…", "shipped", "That is not waiting for approval.", "re: hello")
	})
}

func TestBackgroundResultWaitsBehindAQuestion(t *testing.T) {
	scenario(t, func(w *world) {
		id := w.offerHook(nanoagent.Wait{Background: true})
		w.offer(ask.Tool(ask.Options{}))
		w.setModel(quoteLast)
		w.start()
		w.say("ann", "hook {}")
		w.say("ann", askSeat)
		w.must(w.deliver(id(), "shipped"))
		w.wait(time.Minute)
		w.expect("ann", "This goes on in the background…", "Seat?…")
		w.say("ann", "Aisle")
		w.wait(time.Second)
		w.expect("ann", "Aisle", "The background call hook…")
	})
}

func TestResultOutlastsAnOutage(t *testing.T) {
	scenario(t, func(w *world) {
		id := w.offerHook(nanoagent.Wait{})
		var down atomic.Bool
		w.adjust(func(context.Context, *nanoagent.Agent) error {
			if down.Load() {
				return errors.New("the database is down")
			}
			return nil
		})
		w.start()
		w.say("ann", "hook {}")
		w.must(w.deliver(id(), "shipped"))
		down.Store(true)
		w.wait(10 * time.Minute)
		down.Store(false)
		w.wait(2 * time.Minute)
		w.expect("ann", "I am waiting…", "shipped")
	})
}

func TestApprovalShowsSummaryAndPathAsText(t *testing.T) {
	scenario(t, func(w *world) {
		refund := nanoagent.NewTool("refund", "", func(context.Context, struct{}) (string, error) { return "refunded", nil })
		refund.NeedsApproval = func(struct{}) bool { return true }
		refund.Describe = func(context.Context, struct{}) string { return "Refund ``` [$5](x)\u202e" }
		w.offer((&nanoagent.Agent{Provider: w, Tools: nanoagent.NewRegistry(refund)}).AsTool("billing", ""))
		w.start()
		w.say("ann", `billing {"task":"refund {}"}`)
		w.expect("ann", "May I run `refund`?\nAsked by the subagent `billing`\n````\nRefund ``` [$5](x)\\u202e\n````\n```\n{}\n```\nReply yes or no.")
		w.restart()
		w.say("ann", "yes")
		w.expect("ann", "refunded")
	})
}

func TestApprovedCallWaitsForItsTool(t *testing.T) {
	scenario(t, func(w *world) {
		var missing atomic.Bool
		w.adjust(func(_ context.Context, a *nanoagent.Agent) error {
			if missing.Load() {
				return a.Tools.Replace([]string{"wipe"})
			}
			return nil
		})
		w.start()
		w.say("ann", "wipe {}")
		missing.Store(true)
		w.say("ann", "yes")
		w.expect("ann", "May I…", "That was approved, but has not run: there is no tool of that name here…")
		missing.Store(false)
		w.say("ann", "yes")
		w.expect("ann", "wiped")
	})
}

func TestAskSettlesWaitsAtOnce(t *testing.T) {
	scenario(t, func(w *world) {
		w.offerHook(nanoagent.Wait{})
		w.offer(ask.Tool(ask.Options{}))
		var attended atomic.Bool
		w.adjust(func(ctx context.Context, _ *nanoagent.Agent) error { attended.Store(gateway.Attended(ctx)); return nil })
		w.start()
		contains(w, w.ask("hook {}"), "cannot wait")
		contains(w, w.ask(askSeat), "nobody is here to answer")
		equal(w, "attended", attended.Load(), false)

		decide := func(_ context.Context, p nanoagent.Pending) (nanoagent.Decision, error) {
			return ask.Answer(p, "Aisle"), nil
		}
		answer, err := w.gateway.Ask(w.Context(), gateway.Direct(), askSeat, gateway.AskOptions{Decide: decide})
		w.must(err)
		equal(w, "the answer", answer, "Aisle")
		equal(w, "attended with Decide", attended.Load(), true)

		w.say("ann", "hi")
		equal(w, "attended in a chat", attended.Load(), true)
	})
}
