package gateway_test

import (
	"errors"
	"testing"
	"time"

	"github.com/nanoagent/nanoagent/assistant/bus"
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
