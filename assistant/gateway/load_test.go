package gateway_test

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/assistant/bus"
	"github.com/nanoagent/nanoagent/assistant/gateway"
	"github.com/nanoagent/nanoagent/store/memstore"
)

// A crowd is chats that all write at once, and check each reply as it comes.
// It delivers every fifth message twice and fails every 50th send.
type crowd struct {
	t               testing.TB
	chats, messages int

	mu      sync.Mutex
	replies map[string]int
	sends   int
	left    int
	done    chan struct{}
}

func (c *crowd) Info() bus.Info { return bus.Info{Name: "crowd"} }

func (c *crowd) Run(ctx context.Context, host bus.Host) error {
	var wg sync.WaitGroup
	defer wg.Wait()
	for chat := range c.chats {
		wg.Go(func() {
			for n := range c.messages {
				msg := private(strconv.Itoa(chat), strconv.Itoa(n))
				msg.ID = msg.Text
				err := host.Receive(ctx, msg)
				if err == nil && n%5 == 0 {
					err = host.Receive(ctx, msg)
				}
				if err != nil {
					c.t.Error(err)
				}
			}
		})
	}
	return nil
}

func (c *crowd) Send(_ context.Context, msg bus.Outbound) (string, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.sends++; c.sends%50 == 0 {
		return "", bus.RetryAfter(time.Millisecond, errDown)
	}
	if want := fmt.Sprint("re: ", c.replies[msg.Chat]); msg.Text != want {
		c.t.Errorf("chat %s got %q, want %q", msg.Chat, msg.Text, want)
	}
	c.replies[msg.Chat]++
	if c.left--; c.left == 0 {
		close(c.done)
	}
	return "", nil
}

type model nanoagent.ChatFunc

func (m model) Chat(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
	return m(ctx, req)
}

func serveCrowd(t testing.TB, chats, messages int) {
	c := &crowd{t: t, chats: chats, messages: messages, replies: map[string]int{}, left: chats * messages, done: make(chan struct{})}
	agent := &nanoagent.Agent{Provider: model(obedient), Store: &memstore.Sessions{}}
	_, stop := launch(t, gateway.Options{Dir: t.TempDir(), Routes: []gateway.Route{{Channel: c, AllowFrom: []string{"*"}}},
		Agent: func(context.Context, bus.Chat) (*nanoagent.Agent, string, error) { return agent, "", nil }})
	select {
	case <-c.done:
	case <-time.After(5 * time.Minute):
		t.Error("replies are missing")
	}
	if err := stop(); err != nil {
		t.Error(err)
	}
}

func TestBusyChats(t *testing.T) {
	t.Parallel()
	serveCrowd(t, 200, 7)
}

// BenchmarkBusyChats fails if a reply is lost, repeated or out of order.
func BenchmarkBusyChats(b *testing.B) {
	const messages = 10
	for _, chats := range []int{1, 100, 1000, 4000} {
		b.Run(strconv.Itoa(chats), func(b *testing.B) {
			for b.Loop() {
				serveCrowd(b, chats, messages)
			}
			b.ReportMetric(float64(b.N*chats*messages)/b.Elapsed().Seconds(), "messages/s")
		})
	}
}
