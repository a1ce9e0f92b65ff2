package nanoagent

import (
	"crypto/sha256"
	"encoding/base32"
	"slices"
	"strconv"
	"time"
)

// An openCall is a call of the last reply that has no result yet.
type openCall struct {
	ToolCall
	index int // of its part in the reply

	approval *Pending  // was asked for
	decision *Decision // on that

	started   bool
	startedV1 bool   // by a release whose subagents kept no records
	expects   bool   // it has handed out its PendingID
	sub       *state // of the subagent that it runs

	wait   *Pending  // for the result that it deferred
	result *Decision // that has come from outside

	// These hold for one run, and are not in the log.
	pausedInside bool // its subagent waits
	passedOver   bool // Agent.Decide has left its wait to a later Resume
}

func (c *openCall) awaitsApproval() bool { return c.approval != nil && c.decision == nil }
func (c *openCall) awaitsResult() bool   { return c.wait != nil && c.result == nil }
func (c *openCall) approved() bool       { return c.decision != nil && c.decision.Approve }

// pending returns what the call itself waits for, or nil. An approved
// call that could not run is still pending, and can be decided again.
func (c *openCall) pending() *Pending {
	switch {
	case c.awaitsResult():
		return c.wait
	case c.awaitsApproval(), c.approved() && c.approval.Cause != "":
		return c.approval
	}
	return nil
}

func (s *state) callIndex(id string) int {
	for i := range s.calls {
		if s.calls[i].ID == id {
			return i
		}
	}
	return -1
}

func (s *state) applyToCalls(rec *Record) {
	if i := s.callIndex(rec.Started); i >= 0 && rec.Started != "" {
		c := &s.calls[i]
		if c.started, c.startedV1 = true, c.startedV1 || rec.V == 1; c.approval != nil {
			c.approval.Cause = ""
		}
	}
	if rec.Expects != "" {
		if i := s.callIndex(rec.Expects); i >= 0 {
			s.calls[i].expects = true
		}
	}
	if rec.Sub != nil {
		if i := s.callIndex(rec.In); i >= 0 {
			if s.calls[i].sub == nil {
				s.calls[i].sub = new(state)
			}
			s.calls[i].sub.apply(rec.Sub)
		}
	}
	for _, p := range rec.Pending {
		i := s.callIndex(p.Call.ID)
		switch {
		case i < 0:
		case p.Kind == "" || p.Kind == PendingApproval: // version 1 has no other kind
			p.Kind = PendingApproval
			s.calls[i].approval, s.calls[i].Args = &p, p.Call.Args // what is approved is what runs
		default:
			s.calls[i].wait = &p
		}
	}
	for i := range rec.Decisions {
		if owner, c := s.findWaiting(rec.Decisions[i].ID); c != nil {
			owner.settle(c, &rec.Decisions[i])
		}
	}
}

func (s *state) settle(c *openCall, d *Decision) {
	if c.approval == nil || c.approval.ID != d.ID {
		c.result = d
		return
	}
	if c.approved() && d.Approve && d.Args == nil { // approved again, which keeps an earlier edit
		d = c.decision
	}
	if c.decision, c.approval.Cause = d, ""; d.Approve && d.Args != nil {
		c.Args, c.approval.Call.Args = d.Args, d.Args
		s.Context = withArgs(s.Context, c.ID, c.asMade().Args)
	}
}

// findWaiting returns the call that a decision with this id would settle, here or in a subagent, and the state that holds it.
func (s *state) findWaiting(id string) (*state, *openCall) {
	for i := range s.calls {
		c := &s.calls[i]
		if p := c.pending(); p != nil && p.ID == id || c.expects && c.result == nil && s.waitID(c) == id {
			return s, c
		}
		if c.sub != nil {
			if owner, inner := c.sub.findWaiting(id); inner != nil {
				return owner, inner
			}
		}
	}
	return nil, nil
}

// eachCall visits the open calls, and those of their subagents, in order.
func (s *state) eachCall(visit func(owner *state, c *openCall)) {
	for i := range s.calls {
		if visit(s, &s.calls[i]); s.calls[i].sub != nil {
			s.calls[i].sub.eachCall(visit)
		}
	}
}

// pending lists the waits that hold up the turn, but not those that have timed out by now.
func (s *state) pending(now time.Time) (list []Pending) {
	s.eachCall(func(_ *state, c *openCall) {
		if p := c.pending(); p != nil && !p.expired(now) {
			list = append(list, *p)
		}
	})
	return list
}

// paused reports whether the turn is open and can do nothing until some wait is settled.
func (s *state) paused(now time.Time) bool {
	if !s.open || s.final {
		return false
	}
	for i := range s.calls {
		switch c := &s.calls[i]; {
		case c.awaitsApproval():
			return true
		case c.awaitsResult() && !c.wait.expired(now), c.sub != nil && c.sub.paused(now):
		default:
			return false
		}
	}
	return len(s.calls) > 0
}

// callKey names a call by its place in the log.
func callKey(nonce string, step, index int) string {
	return nonce + "-" + strconv.Itoa(step) + "-" + strconv.Itoa(index)
}

// waitIDOf makes the id of a wait. It is a hash, so that whoever is given it does not learn the idempotency keys of the turn.
func waitIDOf(key string) string {
	sum := sha256.Sum256([]byte("wait " + key))
	return base32.StdEncoding.EncodeToString(sum[:])[:26]
}

func (s *state) waitID(c *openCall) string { return waitIDOf(callKey(s.Nonce, s.Steps, c.index)) }

func (s *state) backgroundWait(id string) *BackgroundWait {
	if i := slices.IndexFunc(s.Background, func(w BackgroundWait) bool { return w.Pending.ID == id }); i >= 0 {
		return &s.Background[i]
	}
	return nil
}

// dropOldestUnlisted bounds the waits of interrupted calls, most of which nobody will answer.
func (s *state) dropOldestUnlisted() {
	const maxUnlisted = 100
	unlisted := 0
	for i, w := range slices.Backward(s.Background) {
		if w.Unlisted && w.Decision == nil {
			if unlisted++; unlisted > maxUnlisted {
				s.Background = slices.Delete(s.Background, i, i+1)
			}
		}
	}
}

// ready lists the background waits whose result, or time-out, the model has yet to be told.
func (s *state) ready(now time.Time) (list []BackgroundWait) {
	for _, w := range s.Background {
		if w.Decision != nil || w.Pending.expired(now) {
			list = append(list, w)
		}
	}
	return list
}
