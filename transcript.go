package nanoagent

import (
	"slices"
)

// A transcript is what was said in a session, put together from its records: without
// what was rewound, with calls as they ran, and with results in the order of the calls.
type transcript struct {
	msgs   []Message
	starts []turnStart
	state  state // which says what call a decision edits
}

// A turnStart is a message by which a turn can be named.
type turnStart struct {
	id     string
	at     int   // its place in the transcript
	seq    int64 // its record
	index  int   // its place in that record
	input  int   // how many messages from there on began the turn
	length int   // of the whole turn in the transcript, once it has ended
	end    string
	joined []string // the ids of the messages that steered the turn
}

func (t *transcript) add(rec *Record) {
	if rec.Rewind != "" {
		t.rewind(rec.Rewind)
	}
	wasOpen, msgs := t.state.open, rec.Transcript()
	t.state.apply(rec)
	for i, m := range msgs {
		switch {
		case rec.Begin && i == 0:
			t.starts = append(t.starts, turnStart{id: m.ID, at: len(t.msgs), seq: rec.Seq, input: len(msgs)})
		case rec.Steer && i == 0 && len(t.starts) > 0:
			last := &t.starts[len(t.starts)-1]
			last.joined = append(last.joined, m.ID)
		case !rec.Begin && !wasOpen && m.Role == RoleUser: // it was appended, imported or forked
			t.starts = append(t.starts, turnStart{id: m.ID, at: len(t.msgs), seq: rec.Seq, index: i, input: 1, end: EndAnswer})
		}
		t.msgs = appendInCallOrder(t.msgs, m)
	}
	t.msgs = withEdits(t.msgs, &t.state, rec.Decisions)
	if rec.End != "" && len(t.starts) > 0 {
		last := &t.starts[len(t.starts)-1]
		last.end, last.length = rec.End, len(t.msgs)-last.at
	}
}

// find returns the place in t.starts of the last turn that has this id or that it joined, or -1.
func (t *transcript) find(id string) int {
	for i, start := range slices.Backward(t.starts) {
		if start.id == id || slices.Contains(start.joined, id) {
			return i
		}
	}
	return -1
}

func (t *transcript) rewind(id string) {
	if i := t.find(id); i >= 0 {
		t.msgs, t.starts = t.msgs[:t.starts[i].at], t.starts[:i]
	}
}

// replay returns the result of the ith turn.
func (t *transcript) replay(i int) *Result {
	start, end := t.starts[i], len(t.msgs)
	if i+1 < len(t.starts) {
		end = t.starts[i+1].at
	}
	if start.length > 0 {
		end = start.at + start.length
	}
	return &Result{Messages: slices.Clip(t.msgs[start.at+start.input : end]), End: start.end, Joined: start.joined, Replayed: true}
}

// appendInCallOrder appends to a history. A result that came late is put before those of later calls.
func appendInCallOrder(history []Message, msgs ...Message) []Message {
	for i := range msgs {
		history = append(growHistory(history), msgs[i])
		if last := len(history) - 1; last > 0 && history[last].Role == RoleTool && history[last-1].Role == RoleTool {
			sortLastResult(history)
		}
	}
	return history
}

func sortLastResult(history []Message) {
	last := len(history) - 1
	reply := last
	for reply >= 0 && history[reply].Role == RoleTool {
		reply--
	}
	if reply < 0 {
		return
	}
	place := func(i int) int {
		return slices.IndexFunc(history[reply].Parts, func(p Part) bool { return p.Call != nil && p.Call.ID == history[i].CallID })
	}
	for i, own := last, place(last); own >= 0 && i-1 > reply && place(i-1) > own; i-- {
		history[i], history[i-1] = history[i-1], history[i]
	}
}

// growHistory grows a history in few steps once it is clear that tools are in use.
// Left to append, copying it is a third of all that a step allocates.
func growHistory(msgs []Message) []Message {
	if len(msgs) < 2 || len(msgs) < cap(msgs) {
		return msgs
	}
	return slices.Grow(msgs, max(len(msgs), 18))
}

// withEdits returns a history whose last reply has the arguments that decisions, already applied to s, gave its calls.
func withEdits(history []Message, s *state, decisions []Decision) []Message {
	for _, d := range decisions {
		for i := 0; i < len(s.calls) && d.Args != nil; i++ {
			if c := &s.calls[i]; c.approval != nil && c.approval.ID == d.ID {
				history = withArgs(history, c.ID, c.Args)
			}
		}
	}
	return history
}

// withArgs returns a copy of history in which one call of the last reply has other arguments.
func withArgs(history []Message, callID string, args []byte) []Message {
	reply := afterLastReply(history) - 1
	if reply < 0 {
		return history
	}
	history = slices.Clone(history) // earlier requests and checkpoints share it
	history[reply] = history[reply].Clone()
	for _, p := range history[reply].Parts {
		if p.Call != nil && p.Call.ID == callID {
			p.Call.Args = args
		}
	}
	return history
}
