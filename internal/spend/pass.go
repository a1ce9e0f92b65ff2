package spend

import (
	"cmp"
	"context"
	"reflect"
	"slices"
	"time"
)

// A call can itself be waiting for a run behind it, so its places lapse: soon if it
// is stuck in the host's loop over its stream, and otherwise after a long silence.
const (
	hostPatience = time.Second
	patience     = 15 * time.Minute
)

// A Limit is a gate, and what is left behind it.
type Limit struct {
	Gate *Gate
	Left func() Amount
}

// A Pass is one call's places at all of its gates. A nil Pass has none.
type Pass struct {
	places []*place
	outer  *Pass
	lapse  *time.Timer
}

type passKey struct{}

// Admit waits for room under each limit. A call made with the returned context,
// as by middleware, does not wait for the one around it. Even after an error the
// caller must call [Pass.Leave].
func Admit(ctx context.Context, call Call, limits []Limit) (context.Context, *Pass, error) {
	p := new(Pass)
	p.outer, _ = ctx.Value(passKey{}).(*Pass)
	// In one order, or two calls could each hold what the other waits for.
	slices.SortFunc(limits, func(a, b Limit) int {
		return cmp.Compare(reflect.ValueOf(a.Gate).Pointer(), reflect.ValueOf(b.Gate).Pointer())
	})
	for _, l := range limits {
		if p.outer.holds(l.Gate) {
			continue
		}
		at, err := l.Gate.enter(ctx, call, l.Left)
		if p.places = append(p.places, at); err != nil {
			return ctx, p, err
		}
	}
	p.lapse = time.AfterFunc(patience, p.release)
	return context.WithValue(ctx, passKey{}, p), p, nil
}

func (p *Pass) holds(g *Gate) bool {
	return p != nil && (slices.ContainsFunc(p.places, func(at *place) bool { return at.gate == g }) || p.outer.holds(g))
}

// Yield runs the host's code in the middle of the call.
func (p *Pass) Yield(host func()) {
	if p != nil {
		p.lapse.Reset(hostPatience)
		defer p.lapse.Reset(patience)
	}
	host()
}

// Leave ends the call. It may be called again.
func (p *Pass) Leave(u Used) {
	if p == nil {
		return
	}
	if p.lapse != nil {
		p.lapse.Stop()
	}
	for _, at := range p.places {
		at.learn(u)
	}
	p.release()
}

func (p *Pass) release() {
	for _, at := range p.places {
		at.leave()
	}
}
