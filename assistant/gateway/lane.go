package gateway

import (
	"context"
	"slices"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/assistant/bus"
)

type entryKind string

const (
	kindMessage entryKind = "message"
	kindStop    entryKind = "stop"
	kindNew     entryKind = "new"
	kindTask    entryKind = "task"   // spawned; it runs beside the chat's turns
	kindNote    entryKind = "note"   // a background result, for the chat's session to know of
	kindResume  entryKind = "resume" // a deferred call's result, or a time-out
)

// An entry is work in the inbox. It stays there until its replies are in the outbox.
type entry struct {
	ID   string    `json:"id"` // of its turn
	Kind entryKind `json:"kind"`
	Chat bus.Chat  `json:"chat"`

	Message bus.Inbound `json:"message,omitzero"`
	Asked   string      `json:"asked,omitempty"`   // the wait that the chat had been shown when it came, if this may answer it
	Decided bool        `json:"decided,omitempty"` // it was taken as a decision, which may be recorded
	Turn    string      `json:"turn,omitempty"`    // that the decision was for
	Offered bool        `json:"offered,omitempty"` // to a running turn, which it may have joined

	Result   *nanoagent.Decision `json:"result,omitempty"`    // of a resume, unless an alarm queued it
	TurnOpen bool                `json:"turn_open,omitempty"` // Turn had not ended when the resume began

	Title string            `json:"title,omitempty"` // of a task or note
	Text  string            `json:"text,omitempty"`
	Meta  map[string]string `json:"meta,omitempty"` // of the turn that spawned a task

	key       string
	recovered bool
	offeredTo *turn
	notBefore time.Time               // of a resume that was postponed
	during    *asking                 // what was being sent when it came
	cancel    context.CancelCauseFunc // set once it runs
}

func (e *entry) interrupts() bool { return e.Kind == kindStop || e.Kind == kindNew }

// A lane is one chat's queues in memory, for as long as they hold anything.
// The server's mutex guards it.
type lane struct {
	*server
	addr  bus.Address
	route *route // nil if another process serves the channel

	inbox, tasks, notes []*entry
	resumes             []*entry
	running             *entry // the message or resume whose turn is under way
	notesWait           bool   // for the next message or note
	interrupts          int    // in the inbox
	working             bool
	lastID              string        // of the last message received
	lead                time.Duration // of the platform's clock over ours, at least; 0 if unknown
	refusing            bool          // the user has been told that the inbox is full

	outbox   []*parcel
	draft    *draft
	sending  bool
	asking   *asking // nil unless a question is being sent
	lastEdit time.Time
	queuedUp chan struct{} // there is more to send
	written  chan struct{} // the user has written
}

func (s *server) lane(addr bus.Address) *lane {
	l := s.lanes[addr]
	if l == nil {
		l = &lane{server: s, addr: addr, route: s.routes[addr.Channel], queuedUp: make(chan struct{}, 1), written: make(chan struct{}, 1)}
		s.lanes[addr], l.lead = l, s.leads[addr.Channel]
	}
	return l
}

// inLane runs f on a chat's lane, then starts whatever has become possible.
func (s *server) inLane(addr bus.Address, f func(*lane)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	l := s.lane(addr)
	f(l)
	l.stir()
}

func (l *lane) add(e *entry) {
	switch e.Kind {
	case kindTask:
		l.tasks = append(l.tasks, e)
	case kindNote:
		l.notes, l.notesWait = append(l.notes, e), false
	case kindResume:
		l.resumes = append(l.resumes, e)
	default:
		if e.interrupts() {
			l.interrupts++
			if l.running != nil && e.Kind == kindStop {
				l.running.cancel(errStopped)
			} else if l.running != nil {
				l.running.cancel(nil)
			}
		}
		l.inbox = append(l.inbox, e)
		l.queued[l.addr.Channel]++
	}
}

func (l *lane) remove(e *entry) {
	is := func(o *entry) bool { return o == e }
	switch e.Kind {
	case kindTask:
		l.tasks = slices.DeleteFunc(l.tasks, is)
	case kindNote:
		l.notes = slices.DeleteFunc(l.notes, is)
	case kindResume:
		l.resumes, l.notesWait = slices.DeleteFunc(l.resumes, is), false
	default: // these leave in order
		l.inbox[0], l.inbox, l.notesWait = nil, l.inbox[1:], false
		if e.interrupts() {
			l.interrupts--
		}
		l.queued[l.addr.Channel]--
		l.changed.Broadcast()
	}
}

// stir starts the goroutines that the lane needs, or drops it if it is empty.
func (l *lane) stir() {
	if l.work.Err() != nil {
		return
	}
	for _, e := range l.tasks {
		if e.cancel == nil {
			ctx := l.begin(e)
			l.workers.Go(func() { l.runTask(ctx, e) })
		}
	}
	if !l.working {
		if step := l.next(); step != nil {
			l.working = true
			l.workers.Go(func() {
				step()
				l.inLane(l.addr, func(l *lane) { l.working, l.running = false, nil })
			})
		}
	}
	if !l.sending && (len(l.outbox) > 0 || l.draft.stale()) {
		l.sending = true
		l.workers.Go(l.sendAll)
	}
	if l.working || l.sending || len(l.inbox) > 0 {
		return
	}
	if l.route != nil && l.route.console != nil {
		l.route.console.Idle(l.addr.Chat, l.lastID)
	}
	if len(l.tasks)+len(l.notes)+len(l.resumes) == 0 {
		delete(l.lanes, l.addr)
	}
}

// next returns the chat's next piece of work, if any may begin.
func (l *lane) next() func() {
	switch {
	case l.interrupts > 0:
		upTo := slices.Clone(l.inbox[:slices.IndexFunc(l.inbox, (*entry).interrupts)+1])
		return func() { l.interrupt(upTo) }
	case len(l.notes) > 0 && !l.notesWait:
		chat := l.notes[len(l.notes)-1].Chat
		l.notesWait = true
		return func() { l.offerNotes(chat) }
	}
	e := l.nextTurn()
	if e == nil || l.full(0) {
		return nil
	}
	l.running = e
	ctx := l.begin(e)
	return func() { l.answer(ctx, e) }
}

// nextTurn puts a result before waiting messages, which would end the wait that it is for.
// But whatever may have been interrupted comes first, or another entry would send its reply.
func (l *lane) nextTurn() *entry {
	if i := slices.IndexFunc(l.resumes, func(e *entry) bool { return e.Decided }); i >= 0 {
		return l.resumes[i]
	}
	due := slices.IndexFunc(l.resumes, func(e *entry) bool { return !time.Now().Before(e.notBefore) })
	switch {
	case len(l.inbox) > 0 && (due < 0 || l.inbox[0].recovered):
		return l.inbox[0]
	case due >= 0:
		return l.resumes[due]
	}
	return nil
}

// update changes entries of the inbox and stores them, and reports whether it could.
func (l *lane) update(change func(*entry), entries ...*entry) bool {
	l.inLane(l.addr, func(*lane) {
		for _, e := range entries {
			change(e)
		}
	})
	return l.commit(func(t *txn) {
		for _, e := range entries {
			putJSON(t, inbox, e.key, e)
		}
	})
}

func (l *lane) begin(e *entry) (ctx context.Context) {
	ctx, e.cancel = context.WithCancelCause(l.work)
	return ctx
}

// full reports whether the outbox has no room for a message with a file of this size.
func (l *lane) full(size int) bool {
	if size > 0 {
		for _, p := range l.outbox {
			size += p.Size
		}
	}
	return len(l.outbox) >= l.opts.Limits.ChatOutbox || int64(size) > 4*l.opts.Limits.Attachment
}

// A move is one atomic change to a chat's queues.
type move struct {
	once   string // if an earlier move had this id, nothing happens
	add    *entry
	remove []*entry
	send   []*parcel
	alarm  *alarm      // replaces the chat's
	also   func(*lane) // in memory, as the move takes effect
}

// move stores m and then applies it, and reports whether it could.
func (s *server) move(addr bus.Address, m move) bool {
	fresh := false
	stored := s.commit(func(t *txn) {
		if fresh = t.first(m.once); !fresh {
			return
		}
		if m.add != nil {
			m.add.key = t.nextKey(inbox)
			putJSON(t, inbox, m.add.key, m.add)
		}
		for _, e := range m.remove {
			t.put(inbox, e.key, nil)
		}
		if m.alarm != nil && m.alarm.At.IsZero() {
			t.put(meta, alarmPrefix+addr.String(), nil)
		} else if m.alarm != nil {
			putJSON(t, meta, alarmPrefix+addr.String(), m.alarm)
		}
		for _, p := range m.send {
			p.key = t.nextKey(outbox)
			putJSON(t, outbox, p.key, p)
			t.put(files, p.key, p.data)
		}
	})
	if !stored || !fresh {
		return stored
	}
	s.inLane(addr, func(l *lane) {
		if m.add != nil {
			l.add(m.add)
		}
		for _, e := range m.remove {
			l.remove(e)
		}
		if m.alarm != nil && m.alarm.At.IsZero() {
			delete(l.alarms, addr)
		} else if m.alarm != nil {
			l.alarms[addr] = *m.alarm
		}
		l.queue(m.send...)
		if m.also != nil {
			m.also(l)
		}
	})
	return true
}

// poke signals on a channel of capacity 1 without waiting.
func poke(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
