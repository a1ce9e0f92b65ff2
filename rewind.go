package nanoagent

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/nanoagent/nanoagent/internal/text"
)

// maxEffects bounds what a model is told of the calls in rewound turns.
const maxEffects = 50

// Rewind takes back a turn and all later ones, for "edit and regenerate". The turn's id is the
// [Message.ID] of its first message, as [Session.Messages] gives it. Those ids are free again,
// and the turns' waits are void. An unknown id is [ErrNoTurn].
//
// A rewind undoes no effect. The next turn tells the model which calls with effects have
// already run, so that it does not refund twice. What a consolidation wrote to [Memory] stays.
// The log keeps the rewound records until the session is deleted.
func (s *Session) Rewind(ctx context.Context, turnID string) error {
	return s.hold(ctx, newRun(s.agent, nil), func(ctx context.Context, r *run) error {
		start, err := s.findTurn(ctx, turnID)
		if err != nil {
			return err
		}
		var before state
		effects, results := effectFinder{tools: s.agent.Tools}, map[string]*Decision{}
		err = s.scan(ctx, s.agent.Store, 0, func(rec *Record) {
			if kept := start.keep(rec); kept != nil {
				before.apply(kept)
			}
			effects.add(rec, rec.Seq >= start.seq)
			for i, d := range rec.Decisions {
				results[d.ID] = &rec.Decisions[i]
			}
		})
		if err != nil {
			return err
		}
		// The waits of the turns that stay go on, and a result that only a rewound turn was told is told again.
		r.state.Background = slices.Clone(before.Background)
		for i := range r.state.Background {
			w := &r.state.Background[i]
			w.Decision = results[w.Pending.ID]
		}
		c := before.betweenTurns()
		c.Effects = append(slices.Clip(c.Effects), effects.lines...)
		c.Effects, c.Memory = c.Effects[max(len(c.Effects)-maxEffects, 0):], before.knownMemory
		c.Rewound = append(slices.Clip(c.Rewound), RewoundSpan{Seq: start.seq, Index: start.index, Until: r.state.seq + 1})
		r.record(Record{Rewind: start.id, Checkpoint: &c})
		return nil
	})
}

// Fork copies what came before a turn, or all for "", into an empty session of the same owner.
// The two then have nothing in common. The copy has the session's Meta and handoff, but none
// of its waits or idempotency keys: an open turn is copied as if it had been stopped. Unlike
// a rewind, a fork does not tell the model what later turns did.
func (s *Session) Fork(ctx context.Context, to Key, turnID string) error {
	if to.Owner != s.key.Owner {
		return errors.New("a fork must have the owner of its session, since it holds that owner's memory")
	}
	if to == s.key {
		return errors.New("a session cannot be forked into itself")
	}
	records, source, err := s.recordsForFork(ctx, turnID)
	if err != nil {
		return err
	}
	return s.agent.Session(to).hold(ctx, newRun(s.agent, nil), func(_ context.Context, r *run) error {
		if r.state.seq > 0 {
			return fmt.Errorf("the session %q is not empty", text.Short(to.ID, 100))
		}
		for i := range records {
			r.journal.add(&records[i], true)
		}
		// Closing the turn on a state of its own leaves its waits behind.
		scratch := newRun(s.agent, nil)
		scratch.state = source
		scratch.closeTurn(EndStopped, "the conversation was forked")
		c := source.betweenTurns()
		c.Memory, c.RecentCalls, c.Background, c.Rewound = source.knownMemory, source.callIDs.All(), nil, nil
		r.journal.add(&Record{Messages: scratch.added}, true)
		r.journal.add(&Record{Checkpoint: &c}, true)
		return nil
	})
}

// recordsForFork returns the messages and checkpoints before a turn, and the state there. They hold
// nothing that a Resume could take up, so even a copy that a crash cuts short repeats no call.
func (s *Session) recordsForFork(ctx context.Context, turnID string) (records []Record, _ *state, err error) {
	start := turnStart{seq: 1<<63 - 1}
	if turnID != "" {
		if start, err = s.findTurn(ctx, turnID); err != nil {
			return nil, nil, err
		}
	}
	var t transcript
	var meta map[string]string
	checkpoints := map[int]*Checkpoint{} // by the length of the transcript, so that the fork can be rewound too
	handoffs := map[int]*[]string{}      // likewise
	err = s.scan(ctx, s.agent.Store, 0, func(rec *Record) {
		if rec.Checkpoint != nil {
			meta = rec.Checkpoint.Meta
		} else if rec.Meta != nil {
			meta = mergeMeta(meta, rec.Meta)
		}
		if rec = start.keep(rec); rec == nil {
			return
		}
		if t.add(rec); rec.Rewind != "" {
			maps.DeleteFunc(checkpoints, func(at int, _ *Checkpoint) bool { return at > len(t.msgs) })
			maps.DeleteFunc(handoffs, func(at int, _ *[]string) bool { return at > len(t.msgs) })
		}
		if rec.Handoff != nil {
			handoffs[len(t.msgs)] = rec.Handoff
		}
		if rec.Checkpoint != nil {
			c := rec.Checkpoint.betweenTurns()
			c.Background, c.Meta, c.Rewound = nil, nil, nil
			checkpoints[len(t.msgs)] = &c
			delete(handoffs, len(t.msgs))
		}
	})
	if err == nil && t.state.seq == 0 && turnID == "" {
		err = fmt.Errorf("%w: there is nothing to fork", ErrNoTurn)
	}
	for i := range len(t.msgs) + 1 {
		if c := checkpoints[i]; c != nil {
			records = append(records, Record{Checkpoint: c})
		}
		if names := handoffs[i]; names != nil {
			records = append(records, Record{Handoff: names})
		}
		if i < len(t.msgs) {
			records = append(records, Record{Messages: t.msgs[i : i+1]})
		}
	}
	t.state.Meta = meta
	return records, &t.state, err
}

func (s *Session) findTurn(ctx context.Context, id string) (turnStart, error) {
	var t transcript
	if err := s.scan(ctx, withoutFiles(s.agent.Store), 0, t.add); err != nil {
		return turnStart{}, err
	}
	i := t.find(text.Valid(id))
	switch {
	case i < 0:
		return turnStart{}, fmt.Errorf("%w: none begins with the message %q", ErrNoTurn, text.Short(id, 100))
	case t.starts[i].id != text.Valid(id):
		return turnStart{}, fmt.Errorf("%w: the message %q joined the turn %q, so name that", ErrNoTurn, text.Short(id, 100), t.starts[i].id)
	}
	return t.starts[i], nil
}

// keep returns as much of rec as comes before the turn, or nil.
func (start turnStart) keep(rec *Record) *Record {
	switch {
	case rec.Seq < start.seq:
		return rec
	case rec.Seq == start.seq && start.index > 0:
		return &Record{V: rec.V, Seq: rec.Seq, Time: rec.Time, Messages: rec.Messages[:start.index]}
	}
	return nil
}

// An effectFinder lists the calls that have started and may have changed something.
type effectFinder struct {
	tools *Registry // say which calls were read-only in a version 1 log
	state state
	lines []string
	open  map[string]int // the line of each call that has no result yet, by its path

	copied []ToolCall // of the last reply that came by a fork or an Append, whose calls have no record of a start
}

const outcomeNotRecorded = " (its outcome is unknown)"

func (f *effectFinder) add(rec *Record, wanted bool) {
	if wanted && !f.state.open && !rec.Begin {
		f.addCopied(rec.Messages)
	}
	f.state.apply(rec)
	s, path := &f.state, ""
	for ; rec.Sub != nil; rec = rec.Sub {
		i := s.callIndex(rec.In)
		if i < 0 {
			return
		}
		s, path = s.calls[i].sub, path+rec.In+" "
	}
	if i := s.callIndex(rec.Started); wanted && i >= 0 && !rec.NoEffects {
		c := &s.calls[i]
		_, rerun := f.open[path+c.ID]
		if entry := f.tools.findCall(c.ToolCall); !rerun && (rec.V > 1 || entry == nil || !entry.spec.ReadOnly) {
			if f.open == nil {
				f.open = map[string]int{}
			}
			f.open[path+c.ID] = len(f.lines)
			f.lines = append(f.lines, c.Name+" "+text.Short(string(c.Args), 300)+outcomeNotRecorded)
		}
	}
	for _, m := range rec.Messages {
		if line, ok := f.open[path+m.CallID]; ok && m.Role == RoleTool {
			if !strings.HasPrefix(m.Text(), startedInBackground) { // the rewind voids the result that this promises
				f.lines[line] = strings.TrimSuffix(f.lines[line], outcomeNotRecorded) + " returned: " + text.Short(m.Text(), 200)
			}
			delete(f.open, path+m.CallID)
		}
	}
}

// addCopied takes a call that has a good result for one that ran.
func (f *effectFinder) addCopied(msgs []Message) {
	for _, m := range msgs {
		if m.Role == RoleAssistant {
			f.copied = m.ToolCalls()
		}
		i := slices.IndexFunc(f.copied, func(c ToolCall) bool { return c.ID == m.CallID })
		if m.Role != RoleTool || m.IsError || i < 0 {
			continue
		}
		c := f.copied[i]
		if entry := f.tools.findCall(c); entry == nil || !entry.spec.ReadOnly {
			f.lines = append(f.lines, c.Name+" "+text.Short(string(c.Args), 300)+" returned: "+text.Short(m.Text(), 200))
		}
	}
}
