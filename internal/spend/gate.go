// Package spend keeps model calls that run side by side from passing a limit together.
package spend

import (
	"context"
	"sync"
	"time"
)

// Until a call has ended, each is taken to be long and dear.
const (
	firstExtra = 4096 // tokens
	firstRate  = 1e-4 // dollars a token

	// patience bounds one wait, since a call under way may itself be waiting:
	// a host can start a run while it reads another's stream.
	patience = 30 * time.Second
)

// An Amount is what calls use, or may still use.
type Amount struct{ Tokens, Cost float64 }

// A Gate holds a call back while those under way are likely to use all that is
// left. It learns from the largest calls so far. The zero value is ready.
type Gate struct {
	mu      sync.Mutex
	calls   int     // under way
	prompts float64 // their tokens, as estimated
	learned bool
	extra   float64 // the most tokens that a call used beyond its estimate
	rate    float64 // the most that a token cost

	front chan struct{} // held by the one waiter that watches ended
	ended chan struct{}
}

// Enter waits for a call with a prompt of about the given tokens to be let in,
// as every call is once nothing is left. Unless it fails, [Gate.Leave] must follow.
func (g *Gate) Enter(ctx context.Context, prompt int, left func() Amount) error {
	if g.admit(prompt, left, false) {
		return nil
	}
	select {
	case g.front <- struct{}{}:
		defer func() { <-g.front }()
	case <-ctx.Done():
		return ctx.Err()
	}
	for overdue := false; !g.admit(prompt, left, overdue); {
		select {
		case <-g.ended:
		case <-time.After(patience):
			overdue = true
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func (g *Gate) admit(prompt int, left func() Amount, overdue bool) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.front == nil {
		g.front, g.ended, g.extra, g.rate = make(chan struct{}, 1), make(chan struct{}, 1), firstExtra, firstRate
	}
	room, held := left(), g.prompts+float64(g.calls)*g.extra
	spent := room.Tokens <= 0 || room.Cost <= 0
	if !spent && !overdue && (held >= room.Tokens || held*g.rate >= room.Cost) {
		return false
	}
	g.calls, g.prompts = g.calls+1, g.prompts+float64(prompt)
	return true
}

// Leave ends a call. What it used must already be missing from what is left.
func (g *Gate) Leave(prompt int, used Amount) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.calls, g.prompts = g.calls-1, g.prompts-float64(prompt)
	if used.Tokens > 0 {
		if !g.learned {
			g.learned, g.extra, g.rate = true, 0, 0
		}
		g.extra, g.rate = max(g.extra, used.Tokens-float64(prompt)), max(g.rate, used.Cost/used.Tokens)
	}
	select {
	case g.ended <- struct{}{}:
	default:
	}
}
