package gateway_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/assistant/bus"
	"github.com/nanoagent/nanoagent/assistant/gateway"
	"github.com/nanoagent/nanoagent/providertest"
)

var errDown = errors.New("the platform is down")

func down(bus.Outbound) error { return errDown }

func TestChatsKeepOrderAndDoNotWaitForEachOther(t *testing.T) {
	scenario(t, func(w *world) {
		w.start()
		w.say("ann", "sleep 1m")
		w.say("ann", "two")
		w.say("bob", "hello")
		w.expect("bob", "re: hello")
		w.expect("ann")
		w.wait(time.Minute)
		w.expect("ann", "re: sleep 1m", "re: two")
		contains(w, w.transcript("", "im:ann"), "two")
		contains(w, w.transcript("im:bob", "im:bob"), "hello")
	})
}

func TestRedeliveryRunsAndRepliesOnce(t *testing.T) {
	scenario(t, func(w *world) {
		w.start()
		for _, text := range []string{"sleep 1s", "/help", "/new"} {
			msg := private("ann", text)
			msg.ID = text
			w.receive(msg)
			w.receive(msg)
			w.wait(time.Second)
			calls := w.calls.Load()
			w.restart()
			w.receive(msg)
			w.expect("ann", "…")
			equal(w, "model calls", w.calls.Load(), calls)
		}
		other := private("bob", "same id")
		other.ID = "/help"
		w.receive(other)
		w.expect("bob", "re: same id")
	})
}

func TestAcknowledgedMessagesSurviveACrash(t *testing.T) {
	scenario(t, func(w *world) {
		w.opts.Limits.Drain = -1
		w.start()
		w.say("ann", "sleep 1m")
		w.say("ann", "queued")
		w.opts.Dir = w.snapshot()
		w.restart()
		w.wait(time.Minute)
		w.expect("ann", "re: sleep 1m", "re: queued")
		equal(w, "times in the transcript", strings.Count(w.transcript("", "im:ann"), "sleep 1m"), 2)
	})
}

func TestCrashBetweenAnswerAndSendStillSends(t *testing.T) {
	scenario(t, func(w *world) {
		w.start()
		w.setRefuse(down)
		w.say("ann", "sleep 1s")
		w.opts.Dir = w.snapshot() // the session will have the answer, and the queues will not
		w.wait(time.Second)
		w.must(w.stop())
		w.setRefuse(nil)
		w.start()
		w.expect("ann", "re: sleep 1s")
		equal(w, "model calls", w.calls.Load(), 1)
		equal(w, "send id", w.sent[0].ID, w.attempts[0].ID)
	})
}

func TestShutdownDrainsThenResumes(t *testing.T) {
	scenario(t, func(w *world) {
		w.start()
		w.say("ann", "sleep 3s")
		w.say("ann", "next")
		w.say("bob", "sleep 1h")
		began := time.Now()
		w.must(w.stop())
		equal(w, "shutdown time", time.Since(began), 10*time.Second)
		w.expect("ann", "re: sleep 3s", "re: next")
		w.expect("bob")
		if w.host.Receive(w.Context(), private("ann", "late")) == nil {
			w.Fatal("a message was acknowledged after the shutdown")
		}
		w.start()
		w.wait(time.Hour)
		w.expect("bob", "re: sleep 1h")
	})
}

func TestLongReplyIsRetriedFromThePartThatFailed(t *testing.T) {
	scenario(t, func(w *world) {
		long := strings.Repeat("word ", 4000)
		w.setModel(providertest.Reply(long))
		w.start()
		w.setRefuse(func(bus.Outbound) error {
			if len(w.sent) == 2 {
				return bus.RetryAfter(time.Minute, errDown)
			}
			return nil
		})
		w.say("ann", "go")
		w.wait(59 * time.Second)
		equal(w, "attempts before Retry-After", len(w.attempts), 3)
		w.must(w.stop())
		w.setRefuse(nil)
		w.start()
		equal(w, "reply", strings.Join(w.news("ann"), ""), long)
		equal(w, "id of the retry", w.attempts[3].ID, w.attempts[2].ID)
		ids := map[string]bool{}
		for _, msg := range w.sent {
			ids[msg.ID] = true
		}
		equal(w, "distinct ids", len(ids), len(w.sent))
	})
}

func TestFailedSendHoldsOnlyItsChat(t *testing.T) {
	scenario(t, func(w *world) {
		w.start()
		w.setRefuse(func(m bus.Outbound) error { return map[string]error{"ann": errDown}[m.Chat] })
		w.say("ann", "one")
		w.say("ann", "two")
		w.say("bob", "three")
		w.wait(24 * time.Hour)
		w.expect("bob", "re: three")
		w.setRefuse(nil)
		w.wait(8 * time.Minute)
		w.expect("ann", "re: one", "re: two")
	})
}

func TestHeldReplyGoesWhenTheUserWrites(t *testing.T) {
	scenario(t, func(w *world) {
		w.start()
		w.setRefuse(func(bus.Outbound) error { return bus.ErrHold })
		w.say("ann", "one")
		w.wait(5 * time.Minute)
		equal(w, "attempts", len(w.attempts), 1)
		w.setRefuse(nil)
		w.say("ann", "two")
		w.expect("ann", "re: one", "re: two")
	})
}

func TestRefusedSendIsReported(t *testing.T) {
	scenario(t, func(w *world) {
		w.start()
		w.setRefuse(func(m bus.Outbound) error {
			if m.Text == "re: bad" || m.Chat == "bob" {
				return bus.Permanent(errors.New("no thanks"))
			}
			return nil
		})
		w.say("ann", "bad")
		w.say("ann", "good")
		w.say("bob", "blocked")
		w.restart()
		w.expect("ann", "Sorry, a message of mine could not be delivered.", "re: good")
		w.expectLog("no thanks")
		equal(w, "attempts", len(w.attempts), 5)
	})
}

func TestQueuesAreBounded(t *testing.T) {
	scenario(t, func(w *world) {
		w.opts.Limits = gateway.Limits{ChatInbox: 2, Inbox: 3}
		w.start()
		for _, text := range []string{"sleep 1m", "two", "refused", "refused too"} {
			w.say("ann", text)
		}
		w.expect("ann", "Too many messages are waiting…")
		w.say("bob", "sleep 1h")
		w.say("bob", "/help")
		w.expect("bob", "/new starts…")
		began := time.Now()
		w.say("bob", "waits for room")
		equal(w, "wait", time.Since(began), time.Minute)
		w.wait(time.Hour)
		w.expect("ann", "re: sleep 1m", "re: two")
		w.expect("bob", "re: sleep 1h", "re: waits for room")
	})
}

func TestFullOutboxStartsNoTurns(t *testing.T) {
	scenario(t, func(w *world) {
		w.opts.Limits.ChatOutbox = 2
		w.start()
		w.setRefuse(down)
		for i := range 4 {
			w.say("ann", fmt.Sprint(i))
		}
		equal(w, "model calls", w.calls.Load(), 2)
		w.setRefuse(nil)
		w.wait(time.Minute)
		w.expect("ann", "re: 0", "re: 1", "re: 2", "re: 3")
	})
}

func TestChannelsRestartAndFailAlone(t *testing.T) {
	scenario(t, func(w *world) {
		dead := newPlatform("dead")
		dead.runErrs = []error{bus.Permanent(errors.New("token revoked"))}
		w.runErrs = []error{errDown, errDown, bus.RetryAfter(7*time.Second, errDown)}
		w.opts.Routes = append(w.opts.Routes, gateway.Route{Channel: dead})
		w.start()
		w.wait(time.Minute)
		equal(w, "runs", len(w.runs), 4)
		backedOff := w.runs[2].Sub(w.runs[0])
		equal(w, "two back-offs", 375*time.Millisecond <= backedOff && backedOff < 1125*time.Millisecond, true)
		equal(w, "the wait that was asked for", w.runs[3].Sub(w.runs[2]), 7*time.Second)
		equal(w, "runs of the dead channel", len(dead.runs), 1)
		w.say("ann", "hi")
		w.expect("ann", "re: hi")
		w.must(w.stop())

		dead.runErrs = []error{bus.Permanent(errors.New("token revoked"))}
		w.opts.Routes = w.opts.Routes[1:]
		w.start()
		contains(w, fmt.Sprint(w.stop()), "channel dead: token revoked")
	})
}

func TestChannelStateSurvives(t *testing.T) {
	scenario(t, func(w *world) {
		other := newPlatform("other")
		w.opts.Routes = append(w.opts.Routes, gateway.Route{Channel: other})
		w.start()
		w.must(w.host.Save("cursor", []byte("42")))
		w.restart()
		mine, err := w.host.Load("cursor")
		w.must(err)
		theirs, err := other.host.Load("cursor")
		w.must(err)
		equal(w, "state", []string{string(mine), string(theirs)}, []string{"42", ""})
	})
}

func TestRepliesWaitForAChannelThatIsTurnedOff(t *testing.T) {
	scenario(t, func(w *world) {
		w.start()
		w.setRefuse(down)
		w.say("ann", "hi")
		routes := w.opts.Routes
		w.opts.Routes = nil
		w.restart()
		w.setRefuse(nil)
		w.opts.Routes = routes
		w.restart()
		w.expect("ann", "re: hi")
	})
}

func TestSecondGatewayIsRefused(t *testing.T) {
	scenario(t, func(w *world) {
		w.start()
		_, stop := launch(w.TB, w.opts)
		synctest.Wait()
		if err := stop(); !errors.Is(err, gateway.ErrRunning) {
			w.Fatalf("got %v", err)
		}
	})
}

func TestFailureGivesAnApologyAndTheLogItsCause(t *testing.T) {
	scenario(t, func(w *world) {
		w.start()
		w.setModel(providertest.Fail(errors.New("internal.example refused")))
		w.say("ann", "hi")
		w.expect("ann", "Sorry, something went wrong and I could not finish. Please try again.")
		w.expectLog("internal.example refused")
		status, err := w.session("", "im:ann").Status(w.Context())
		w.must(err)
		equal(w, "open", status.Open, false)

		w.setModel(providertest.Respond(nanoagent.Response{Message: nanoagent.Assistant("half an"), Finish: nanoagent.FinishLength}))
		w.say("ann", "again")
		w.expect("ann", "half an", "Sorry, my answer was cut off…")
	})
}

func TestNewChecksOptions(t *testing.T) {
	w := newWorld(t)
	for name, opts := range map[string]gateway.Options{
		"no dir":     {Agent: w.agent},
		"no agent":   {Dir: "d"},
		"no channel": {Dir: "d", Agent: w.agent, Routes: []gateway.Route{{}}},
		"bad name":   {Dir: "d", Agent: w.agent, Routes: []gateway.Route{{Channel: newPlatform("a:b")}}},
		"same name":  {Dir: "d", Agent: w.agent, Routes: []gateway.Route{{Channel: w.platform}, {Channel: w.platform}}},
	} {
		if _, err := gateway.New(opts); err == nil {
			t.Errorf("%s: no error", name)
		}
	}
}
