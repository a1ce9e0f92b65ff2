package gateway

import (
	"context"
	"maps"
	"slices"

	"github.com/nanoagent/nanoagent"
)

// steering returns the waiting messages that may join the running turn, up to the first that may not.
// They stay in the inbox until that turn's reply is in the outbox.
func (l *lane) steering(ctx context.Context, t *turn) (inputs [][]nanoagent.Message) {
	wrapsTurns := func(m nanoagent.Middleware) bool { return m.Turn != nil }
	if slices.ContainsFunc(t.agent.Middleware, wrapsTurns) && !t.gateway.opts.SteerPastMiddleware {
		return nil
	}
	var waiting, unmarked []*entry
	l.inLane(l.addr, func(l *lane) {
		waiting = slices.DeleteFunc(slices.Clone(l.inbox), func(e *entry) bool { return e == l.running })
	})
	turnMeta := nanoagent.MetaFrom(ctx)
	for _, e := range waiting {
		if e.offeredTo != t {
			if !e.maySteer() || e.Chat != t.chat || !l.route.stillAdmits(e) {
				break
			}
			meta, err := l.metaOf(ctx, e.Chat, e.Message.Sender)
			if err != nil || !maps.Equal(meta, turnMeta) { // Its own turn will report an error.
				break
			}
			e.offeredTo, unmarked = t, append(unmarked, e)
		}
		msg := l.compose(ctx, t, e)
		msg.Meta = turnMeta
		inputs = append(inputs, []nanoagent.Message{msg})
	}
	if len(unmarked) > 0 && !l.update(func(e *entry) { e.Offered = true }, unmarked...) {
		return nil
	}
	return inputs
}

// maySteer reports whether e is plain talk. Downloading an attachment would hold up the turn.
func (e *entry) maySteer() bool {
	msg := &e.Message
	decides := (e.Asked != "" || e.during != nil) && plainAnswer(msg.Text).name != ""
	return e.Kind == kindMessage && len(msg.Attachments) == 0 && parseCommand(msg.Text).name == "" && !decides
}

// joined returns those of entries that an earlier turn took in. Its result usually
// says so, but not after a crash or a cancel, so this asks the session.
func (t *turn) joined(ctx context.Context, entries ...*entry) ([]*entry, error) {
	offered := slices.DeleteFunc(slices.Clone(entries), func(e *entry) bool { return !e.Offered })
	if len(offered) == 0 {
		return nil, nil
	}
	msgs, err := t.session.Messages(ctx)
	stored := map[string]bool{}
	for _, m := range msgs {
		stored[m.ID] = true
	}
	return slices.DeleteFunc(offered, func(e *entry) bool { return !stored[e.ID] }), err
}

// withJoined returns e, and after it the waiting messages that its turn took in.
// They leave the inbox from its head, so any that are further back wait for [turn.joined].
func (l *lane) withJoined(e *entry, ids []string) []*entry {
	done := []*entry{e}
	l.inLane(l.addr, func(l *lane) {
		for _, waiting := range l.inbox {
			if slices.Contains(ids, waiting.ID) && waiting != e {
				done = append(done, waiting)
			} else if waiting != e {
				break
			}
		}
	})
	return done
}
