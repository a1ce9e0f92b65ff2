package nanoagent

import (
	"context"
	"slices"
	"time"
)

// A Status is where a session stands.
type Status struct {
	Open    bool      `json:"open"` // the last turn is running, paused or interrupted
	TurnID  string    `json:"turn_id,omitempty"`
	Pending []Pending `json:"pending,omitempty"` // the waits that hold up that turn

	// Background lists the waits that hold up no turn, and have no result yet.
	Background []Pending `json:"background,omitempty"`

	// Expected lists further ids for which [Session.Resume] takes a result: those that calls
	// have handed out with [PendingID] and that are running, or were interrupted.
	Expected []string `json:"expected,omitempty"`

	// Ready says that Resume has something new for the model: a time-out, or a background result.
	// WakeAt is when the next wait times out, or zero. Call Resume then, or let a runner do it.
	Ready  bool      `json:"ready,omitempty"`
	WakeAt time.Time `json:"wake_at,omitzero"`

	Agent string            `json:"agent,omitempty"` // the name of the handoff that gave the conversation away, if any
	Meta  map[string]string `json:"meta,omitempty"`  // see [Session.SetMeta]
}

// Status reports on the session, without waiting for its turn.
func (s *Session) Status(ctx context.Context) (Status, error) {
	var st state
	if err := s.load(ctx, withoutFiles(s.agent.Store), &st); err != nil {
		return Status{}, err
	}
	return st.status(time.Now()), nil
}

func (s *state) status(now time.Time) Status {
	status := Status{Open: s.open, TurnID: s.TurnID, Pending: s.pending(now), Meta: s.Meta}
	if len(s.Handoff) > 0 {
		status.Agent = s.Handoff[len(s.Handoff)-1]
	}
	status.Ready = !s.open && len(s.ready(now)) > 0
	s.eachCall(func(owner *state, c *openCall) {
		if c.awaitsResult() && c.wait.expired(now) {
			status.Ready = true
		} else if c.expects && c.wait == nil && c.result == nil {
			status.Expected = append(status.Expected, owner.waitID(c))
		}
	})
	for _, w := range s.Background {
		switch {
		case w.Decision != nil || w.Pending.expired(now):
		case w.Unlisted:
			status.Expected = append(status.Expected, w.Pending.ID)
		default:
			status.Background = append(status.Background, w.Pending)
		}
	}
	for _, p := range slices.Concat(status.Pending, status.Background) {
		if !p.Deadline.IsZero() && (status.WakeAt.IsZero() || p.Deadline.Before(status.WakeAt)) {
			status.WakeAt = p.Deadline
		}
	}
	return status
}
