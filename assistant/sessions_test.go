package assistant_test

import (
	"context"
	"testing"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/assistant/bus"
	"github.com/nanoagent/nanoagent/assistant/gateway"
	"github.com/nanoagent/nanoagent/assistant/internal/hometest"
)

// A hostedChannel hands over the host that the gateway gives it.
type hostedChannel struct {
	bus.Channel
	host chan bus.Host
}

func (hostedChannel) Info() bus.Info { return bus.Info{Name: "im"} }

func (c hostedChannel) Run(ctx context.Context, host bus.Host) error {
	c.host <- host
	<-ctx.Done()
	return nil
}

func TestDeletingASessionErasesWhatItsChannelKept(t *testing.T) {
	h := hometest.New(t)
	r := start(t, h)
	serve := func(use func(bus.Host)) {
		channel := hostedChannel{host: make(chan bus.Host)}
		g, err := gateway.New(r.GatewayOptions(gateway.Route{Channel: channel}))
		h.Must(err)
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		done := make(chan error, 1)
		go func() { done <- g.Run(ctx) }()
		select {
		case host := <-channel.host:
			use(host)
		case err := <-done:
			t.Fatal(err)
		}
		cancel()
		h.Must(<-done)
	}
	remove := func(id string) { h.Must(r.Storage().Sessions.Delete(t.Context(), nanoagent.Key{ID: id})) }

	chats := map[string]string{"stopped": "", "running": "", "../kept": "figs"}
	serve(func(host bus.Host) {
		for chat := range chats {
			h.Must(host.Save(bus.ChatKeyPrefix+chat, []byte("figs")))
		}
	})
	remove("im:stopped")
	serve(func(host bus.Host) {
		remove("im:running")
		for chat, want := range chats {
			if got, err := host.Load(bus.ChatKeyPrefix + chat); err != nil || string(got) != want {
				t.Errorf("%s: got %q, %v, want %q", chat, got, err, want)
			}
		}
	})
	holds(t, h.Read(".nanoagent/state/gateway/gateway.db"), "!figs")
}
