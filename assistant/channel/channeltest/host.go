package channeltest

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/nanoagent/nanoagent/assistant/bus"
)

const patience = time.Minute

// A Host is a [bus.Host] in memory, for testing a channel without a gateway.
// It allows everyone but [Stranger], and records all that it is given, repeats too.
type Host struct {
	Refuse error // if set, what Receive returns

	mu    sync.Mutex
	got   []bus.Inbound
	saved sync.Map
}

// Receive implements [bus.Host].
func (h *Host) Receive(_ context.Context, msg bus.Inbound) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.Refuse == nil {
		h.got = append(h.got, msg)
	}
	return h.Refuse
}

// Allowed implements [bus.Host].
func (h *Host) Allowed(sender bus.Sender) bool { return sender.ID != Stranger }

// Load implements [bus.Host].
func (h *Host) Load(key string) ([]byte, error) {
	value, _ := h.saved.Load(key)
	data, _ := value.([]byte)
	return data, nil
}

// Save implements [bus.Host].
func (h *Host) Save(key string, value []byte) error {
	h.saved.Store(key, append([]byte(nil), value...))
	return nil
}

// Logger implements [bus.Host].
func (h *Host) Logger() *slog.Logger { return slog.New(slog.DiscardHandler) }

// Start runs a channel once, until stop is called or the test ends.
func (h *Host) Start(t testing.TB, c bus.Channel) (stop func() error) {
	return background(t, func(ctx context.Context) error { return c.Run(ctx, h) })
}

// Await returns all that has been received, once that is at least n messages.
func (h *Host) Await(t testing.TB, n int) (got []bus.Inbound) {
	t.Helper()
	Until(t, "messages to be received", func() bool {
		h.mu.Lock()
		defer h.mu.Unlock()
		got = slices.Clone(h.got)
		return len(got) >= n
	})
	return got
}

// Until waits for a condition, and ends the test if a minute passes first.
func Until(t testing.TB, what string, done func() bool) {
	t.Helper()
	for began := time.Now(); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Since(began) > patience {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func background(t testing.TB, run func(context.Context) error) (stop func() error) {
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error, 1)
	go func() { done <- run(ctx) }()
	stop = sync.OnceValue(func() error {
		cancel()
		return <-done
	})
	t.Cleanup(func() { _ = stop() })
	return stop
}
