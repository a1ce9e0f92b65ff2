package nanoagent

import (
	"context"
	"crypto/rand"
	"maps"
	"slices"
	"sync"

	"github.com/nanoagent/nanoagent/internal/ids"
)

// Steer is [Session.Run] for messages that may join a turn which is running through this same
// Session value. They are stored and shown to the model at that turn's next step, and no tool is
// cancelled for them. The result is then that turn's, with their id in [Result.Joined].
// If that turn is interrupted, Steer resumes it.
//
// They join only a turn with the same [Message.Meta], so that nobody borrows another's
// rights. Otherwise, or if the turn ends first, they start a turn of their own.
func (s *Session) Steer(ctx context.Context, msgs []Message) (*Result, error) {
	if len(msgs) > 0 && msgs[0].ID == "" {
		msgs = slices.Clone(msgs)
		msgs[0].ID = rand.Text()
	}
	joining := *s
	joining.mayJoin = true
	return joining.Run(ctx, msgs)
}

// WithInbox returns s with turns that can be steered from a queue of the host's own, in any
// process. Before each step, waiting is asked for what is queued behind the turn, oldest first.
// Each entry is the input of one [Session.Run], and its first message must have an ID.
//
// Entries join the turn as with [Session.Steer], up to the first that cannot. Leave them in
// the queue all the same: Run then finds that such an entry has joined, and only replays the result.
// Guards see the messages that join, but Turn middleware does not.
func (s *Session) WithInbox(waiting func(ctx context.Context) [][]Message) *Session {
	steered := *s
	steered.inbox = waiting
	return &steered
}

// A steeringQueue holds the inputs of the Steer calls that are under way.
type steeringQueue struct {
	mu      sync.Mutex
	waiting []*[]Message
}

func (q *steeringQueue) add(msgs []Message) (remove func()) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.waiting = append(q.waiting, &msgs)
	return func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		q.waiting = slices.DeleteFunc(q.waiting, func(entry *[]Message) bool { return entry == &msgs })
	}
}

// waiting returns all that may join the session's running turn.
func (s *Session) waiting(ctx context.Context) (entries [][]Message) {
	if s.inbox != nil {
		entries = slices.Clip(s.inbox(ctx))
	}
	s.steering.mu.Lock()
	defer s.steering.mu.Unlock()
	for _, msgs := range s.steering.waiting {
		entries = append(entries, *msgs)
	}
	return entries
}

// joinWaitingMessages adds what was sent during the turn. It stops at the first
// entry that needs a turn of its own, so that none overtakes another.
func (r *run) joinWaitingMessages(ctx context.Context) {
	if r.inbox == nil {
		return
	}
	for _, msgs := range r.inbox(ctx) {
		id := turnID(msgs)
		if id != "" && ids.Known(r.state.RecentTurns, id) {
			continue
		}
		notFromUser := slices.ContainsFunc(msgs, func(m Message) bool { return m.Role != RoleUser })
		if id == "" || notFromUser || !maps.Equal(validMeta(turnMeta(msgs)), r.state.TurnMeta) {
			return
		}
		msgs, blocked, err := r.checkInput(ctx, msgs)
		if blocked != nil || err != nil { // its own turn will report that
			return
		}
		r.record(Record{Steer: true, Messages: msgs})
		r.joined = append(r.joined, id)
	}
}
