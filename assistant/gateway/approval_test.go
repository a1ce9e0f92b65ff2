package gateway_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/assistant/bus"
	"github.com/nanoagent/nanoagent/assistant/gateway"
	"github.com/nanoagent/nanoagent/internal/retry"
)

func written(who, text string) bus.Inbound {
	msg := private(who, text)
	msg.Time = time.Now()
	return msg
}

// At a start, a question that was kept goes out before the platform hands over what it kept.
func TestYesWrittenWhileDownApprovesNothing(t *testing.T) {
	for name, wipes := range map[string]int64{"before the question": 0, "after it": 1} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(w *world) {
				w.setRefuse(func(bus.Outbound) error { return errors.New("down") })
				w.start()
				w.receive(written("ann", "wipe {}"))
				w.must(w.stop())
				yes := written("ann", "yes")
				w.wait(time.Hour)
				w.setRefuse(nil)
				w.start()
				w.expect("ann", "May I…")
				if wipes > 0 {
					yes = written("ann", "yes")
				}
				w.receive(yes)
				equal(w, "wipes", w.wipes.Load(), wipes)
			})
		})
	}
}

// A slowPlatform takes a while over each send, and then fails it if told to.
type slowPlatform struct {
	*platform
	takes time.Duration
}

func (p slowPlatform) Send(ctx context.Context, msg bus.Outbound) (string, error) {
	if !retry.Sleep(ctx, p.takes) {
		return "", ctx.Err()
	}
	return p.platform.Send(ctx, msg)
}

func TestYesDuringASendCountsOnlyIfThatArrives(t *testing.T) {
	for name, c := range map[string]struct {
		takes  time.Duration
		refuse error
		wipes  int64
	}{
		"it arrives":         {takes: 5 * time.Second, wipes: 1},
		"it arrives late":    {takes: 50 * time.Second},
		"it times out":       {takes: time.Hour},
		"it is rate limited": {takes: 5 * time.Second, refuse: bus.RetryAfter(time.Minute, errors.New("slow down"))},
		"it is refused":      {takes: 5 * time.Second, refuse: bus.Permanent(errors.New("no"))},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(w *world) {
				w.opts.Routes[0].Channel = slowPlatform{w.platform, c.takes}
				w.setRefuse(func(bus.Outbound) error { return c.refuse })
				w.start()
				w.receive(written("ann", "wipe {}"))
				w.wait(time.Second)
				w.receive(written("ann", "yes"))
				w.wait(3 * time.Minute)
				equal(w, "wipes", w.wipes.Load(), c.wipes)
			})
		})
	}
}

func TestApprovedTurnResumesNoOther(t *testing.T) {
	scenario(t, func(w *world) {
		w.start()
		w.say("ann", "wipe {}")
		w.expect("ann", "May I…")
		w.setModel(func(ctx context.Context, _ *nanoagent.Request) (*nanoagent.Response, error) {
			<-ctx.Done()
			return nil, ctx.Err()
		})
		w.say("ann", "yes")
		w.must(w.stop())
		w.setModel(obedient)
		_, err := w.gateway.Ask(w.Context(), bus.Chat{Address: bus.Address{Channel: "im", Chat: "ann"}}, "something else", gateway.AskOptions{})
		w.must(err)
		w.start()
		w.expect("ann", "That was not finished…")
	})
}
