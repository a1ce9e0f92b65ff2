package gateway_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/assistant/bus"
	"github.com/nanoagent/nanoagent/assistant/gateway"
	"github.com/nanoagent/nanoagent/providertest"
)

const notGettingThrough = "Sorry, a message of mine is not getting through…"

func TestAMessageThatNeverGoesDoesNotBlockItsChat(t *testing.T) {
	for name, refusal := range map[string]error{"an unknown code": errDown, "held whatever the user does": bus.ErrHold} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(w *world) {
				w.start()
				w.setRefuse(func(m bus.Outbound) error { return map[string]error{"re: bad": refusal}[m.Text] })
				w.say("ann", "bad")
				w.say("ann", "good")
				w.wait(4 * time.Minute)
				w.expect("ann")
				w.wait(time.Hour)
				w.restart()
				w.expect("ann", notGettingThrough, "re: good")
				w.expectLog("is not delivered")
			})
		})
	}
}

func TestAnOutageThatEndsOnTheNoticeLosesNothing(t *testing.T) {
	scenario(t, func(w *world) {
		w.start()
		w.setRefuse(func(m bus.Outbound) error {
			if len(w.sent) == 0 && m.Text == "re: one" {
				return errDown
			}
			return nil
		})
		w.say("ann", "one")
		w.wait(time.Hour)
		w.expect("ann", notGettingThrough, "re: one")
	})
}

func TestAThrottledMessageIsNeverGivenUp(t *testing.T) {
	scenario(t, func(w *world) {
		w.start()
		w.setRefuse(func(m bus.Outbound) error {
			return map[string]error{"re: one": bus.RetryAfter(time.Minute, errDown)}[m.Text]
		})
		w.say("ann", "one")
		w.wait(time.Hour)
		w.setRefuse(nil)
		w.wait(time.Minute)
		w.expect("ann", "re: one")
	})
}

func TestAHintThatNeverGoesGivesWayToTheAnswer(t *testing.T) {
	scenario(t, func(w *world) {
		w.opts.Routes[0].ToolHints = true
		w.start()
		w.setRefuse(func(m bus.Outbound) error {
			if strings.HasPrefix(m.Text, "`") {
				return errDown
			}
			return nil
		})
		w.say("ann", "look {}")
		w.wait(time.Hour)
		w.expect("ann", "looked")
	})
}

func TestAStreamedReplyIsFinishedInPlaceAfterACrash(t *testing.T) {
	whole := strings.Repeat("word ", 30)
	for name, after := range map[string]time.Duration{"while it streams": 1500 * time.Millisecond, "before its last edit is recorded": time.Minute} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(w *world) {
				w.opts.Limits.Drain = -1
				w.setModel(slowly(whole))
				w.start()
				w.setRefuse(func(m bus.Outbound) error { return map[string]error{whole: errDown}[m.Text] })
				w.say("ann", "go")
				w.wait(after)
				w.opts.Dir = w.snapshot()
				w.must(w.stop())
				w.setRefuse(nil)
				w.start()
				w.wait(time.Minute)
				w.expect("ann", whole)
			})
		})
	}
}

func TestAResumedAnswerDoesNotOverwriteProgress(t *testing.T) {
	scenario(t, func(w *world) {
		said := strings.Repeat("hmm ", 20)
		look := providertest.Together(slowly(said), providertest.Call("look", "{}"))
		w.setModel(providertest.New(w, look, providertest.Hang(), providertest.Reply("done")).Chat)
		w.opts.Routes[0].Progress = true
		w.start()
		w.say("ann", "go")
		w.wait(10 * time.Second)
		w.restart()
		w.wait(time.Minute)
		w.expect("ann", said, "done")
	})
}

// A distant platform shows a message at once, and says so a second later.
type distant struct{ *platform }

func (d distant) Send(ctx context.Context, msg bus.Outbound) (string, error) {
	id, err := d.platform.Send(ctx, msg)
	select {
	case <-ctx.Done():
		return "", ctx.Err()
	case <-time.After(time.Second):
		return id, err
	}
}

func TestAShutdownDoesNotCutASendShort(t *testing.T) {
	scenario(t, func(w *world) {
		w.opts.Routes[0].Channel, w.opts.Limits.Drain = distant{w.platform}, -1
		w.start()
		w.say("ann", "hi")
		w.restart()
		w.wait(time.Minute)
		w.expect("ann", "re: hi")
	})
}

func TestWhatCannotBeReadIsAnswered(t *testing.T) {
	scenario(t, func(w *world) {
		w.opts.Routes[0].OpenGroups = true
		w.start()
		w.say("ann", "")
		w.expect("ann", "I cannot read that kind of message.")
		sticker := inGroup("ann", "")
		sticker.Mentioned = false
		w.receive(sticker)
		w.expect("club")
	})
}

// elsewhere starts a gateway as on another machine, with its own queues and the same store.
func (w *world) elsewhere(channel string) (p *platform, stop func() error) {
	p, opts := newPlatform(channel), w.opts
	opts.Dir, opts.Routes = w.TempDir(), slices.Clone(opts.Routes)
	opts.Routes[0].Channel = p
	_, stop = launch(w.TB, opts)
	return p, stop
}

func TestOneGatewayServesAChannelOfAStore(t *testing.T) {
	scenario(t, func(w *world) {
		w.start()
		same, stop := w.elsewhere("im")
		other, _ := w.elsewhere("other")
		w.wait(2 * time.Minute)
		w.expectLog("waiting for another gateway")
		equal(w, "refused", errors.Is(stop(), gateway.ErrRunning), true)
		equal(w, "runs", []int{len(same.runs), len(other.runs)}, []int{0, 1})

		next, _ := w.elsewhere("im")
		w.wait(10 * time.Second)
		w.must(w.stop())
		w.wait(0)
		equal(w, "runs of the successor", len(next.runs), 1)
	})
}

func TestAMessageThatTwoMachinesAreGivenRunsOnce(t *testing.T) {
	scenario(t, func(w *world) {
		msg := private("ann", "hi")
		msg.ID = "7"
		for range 2 {
			w.opts.Dir = w.TempDir()
			w.start()
			w.receive(msg)
			w.must(w.stop())
		}
		equal(w, "model calls", w.calls.Load(), 1)
		equal(w, "the second reply's nonce", w.sent[1].ID, w.sent[0].ID)
	})
}

// A remote store loses its leases while it cannot be reached.
type remote struct {
	nanoagent.SessionStore
	mu     sync.Mutex
	down   bool
	losses []context.CancelFunc
}

func (r *remote) Hold(ctx context.Context, key nanoagent.Key) (nanoagent.Lease, error) {
	ctx, lose := context.WithCancel(ctx)
	lease, err := r.SessionStore.Hold(ctx, key)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.losses = append(r.losses, lose); err == nil && r.down {
		return nil, errors.Join(errDown, lease.Release())
	}
	return lease, err
}

func (r *remote) setDown(down bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.down = down
	for _, lose := range r.losses {
		lose()
	}
	r.losses = nil
}

func TestAClaimOutlastsAnOutageButNotATakeover(t *testing.T) {
	scenario(t, func(w *world) {
		store := &remote{SessionStore: w.store}
		w.store = store
		w.start()
		store.setDown(true)
		w.wait(time.Hour)
		store.setDown(false)
		w.wait(time.Minute)
		w.say("ann", "hi")
		w.expect("ann", "re: hi")

		successor, _ := w.elsewhere("im")
		w.wait(time.Second)
		equal(w, "runs of a second gateway", len(successor.runs), 0)
		store.setDown(false) // the waiting one is next in line
		w.wait(2 * time.Minute)
		equal(w, "runs of the successor", len(successor.runs), 1)
		equal(w, "the first has stopped", errors.Is(w.stop(), gateway.ErrRunning), true)
	})
}
