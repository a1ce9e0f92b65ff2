// Package spend keeps model calls that run side by side from passing a limit together.
package spend

import (
	"cmp"
	"context"
	"sync"
)

const (
	// OutputWeight is about how many tokens of input cost as much as one of output.
	OutputWeight = 5

	// A call with no limit on its reply is taken to write at least this much. Earlier
	// replies cannot lower it: short ones end first, and a long one may be rare.
	longOutput = 65536

	// Dollars a token of input until a model's price is known: that of the dearest, OpenAI's o1-pro.
	unknownRate = 150e-6
)

// An Amount is what calls may use.
type Amount struct{ Tokens, Cost float64 }

// A Call is what is known of a model call beforehand.
type Call struct {
	Model     string  // "" if unknown
	MaxInput  int     // tokens
	MaxOutput int     // 0 if there is no limit
	Rate      float64 // dollars a token of input
	Priced    bool    // Rate is known, even if 0
	Continues bool    // its run has already paid for a call, which is wasted unless the run ends
}

// Used is what a call turned out to use.
type Used struct {
	Model         string // that answered; "" if unknown
	Input, Output int
	Cost          float64
	Priced        bool // Cost is known, even if 0
}

// A Gate holds a call back while those under way could use all that is left.
// The zero value is ready.
type Gate struct {
	mu      sync.Mutex
	held    Amount
	inside  int
	waiting [2][]*place // those that continue, then the others

	// The most that a call has used so far.
	extra, output int // extra is input beyond MaxInput
	rate          float64

	priced map[string]bool // the models that rate covers
}

// A place is one call's claim on a gate.
type place struct {
	gate     *Gate
	call     Call
	left     func() Amount
	ready    chan struct{}
	share    Amount
	in, gone bool
}

// enter waits until call is let in, as every call is once nothing is left.
// Even after an error the caller must call leave.
func (g *Gate) enter(ctx context.Context, call Call, left func() Amount) (*place, error) {
	p := &place{gate: g, call: call, left: left, ready: make(chan struct{})}
	g.mu.Lock()
	queue := &g.waiting[1]
	if call.Continues {
		queue = &g.waiting[0]
	}
	*queue = append(*queue, p)
	g.admit()
	g.mu.Unlock()
	select {
	case <-p.ready:
		return p, nil
	case <-ctx.Done():
		return p, ctx.Err()
	}
}

func (g *Gate) admit() {
	for i, queue := range g.waiting {
		for ; len(queue) > 0; queue = queue[1:] {
			p := queue[0]
			if p.gone {
				continue
			}
			room := p.left()
			if room.Tokens > 0 && room.Cost > 0 && (g.held.Tokens >= room.Tokens || g.held.Cost >= room.Cost) {
				g.waiting[i] = queue
				return
			}
			p.share, p.in = g.most(p.call), true
			g.held, g.inside = Amount{g.held.Tokens + p.share.Tokens, g.held.Cost + p.share.Cost}, g.inside+1
			close(p.ready)
		}
		g.waiting[i] = nil
	}
}

// most returns the most that call is likely to use.
func (g *Gate) most(call Call) Amount {
	rate := max(call.Rate, g.rate)
	if !call.Priced && !g.priced[call.Model] {
		rate = max(rate, unknownRate)
	}
	input, output := call.MaxInput+g.extra, cmp.Or(call.MaxOutput, max(g.output, longOutput))
	return Amount{float64(input + output), float64(input+output*OutputWeight) * rate}
}

// learn notes what the call used.
func (p *place) learn(u Used) {
	g := p.gate
	g.mu.Lock()
	defer g.mu.Unlock()
	g.extra, g.output = max(g.extra, u.Input-p.call.MaxInput), max(g.output, u.Output)
	if weight := u.Input + u.Output*OutputWeight; u.Priced && weight > 0 {
		if g.priced == nil {
			g.priced = map[string]bool{}
		}
		// A backup's reply says nothing of the model that was asked.
		g.rate, g.priced[cmp.Or(u.Model, p.call.Model)] = max(g.rate, u.Cost/float64(weight)), true
		if p.call.Model == "" {
			g.priced[""] = true
		}
	}
}

// leave gives up the place. What the call used should already be missing from
// what is left. A second call does nothing.
func (p *place) leave() {
	g := p.gate
	g.mu.Lock()
	defer g.mu.Unlock()
	if p.in {
		g.held = Amount{g.held.Tokens - p.share.Tokens, g.held.Cost - p.share.Cost}
		if g.inside--; g.inside == 0 {
			g.held = Amount{} // whatever rounding has left
		}
	}
	p.in, p.gone = false, true
	g.admit()
}
