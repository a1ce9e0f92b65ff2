package nanoagent

import (
	"fmt"
	"slices"

	"github.com/nanoagent/nanoagent/internal/ids"
	"github.com/nanoagent/nanoagent/internal/progress"
	"github.com/nanoagent/nanoagent/internal/text"
)

// A state is a pure function of a log, and decides what the loop does next.
type state struct {
	Checkpoint
	seq  int64
	open bool // the turn has not ended

	calls   []openCall // of the last reply, and not yet answered
	final   bool       // a tool has given the answer
	callIDs ids.Calls

	lastFailure string // of the last model call, if the prompt may have caused it: see [Record.Failed]

	knownMemory string // Memory, and the changes told since
	postponedAt int    // the length of Context when a consolidation failed
	lastTokens  int    // the vendor's count of Context[:lastCounted]
	lastCounted int

	progress progress.Watch
}

type openCall struct {
	ToolCall
	index     int // in its reply
	started   bool
	pendingID string
	decision  *Decision
}

func (c *openCall) waiting() bool { return c.pendingID != "" && c.decision == nil }

// load folds stored records, which unlike the loop's own may be anything.
func (s *state) load(records []Record) error {
	for i := range records {
		rec := &records[i]
		if err := rec.Validate(); err != nil {
			return err
		}
		if i > 0 && rec.Seq != s.seq+1 {
			return fmt.Errorf("record %d follows record %d: the log is damaged", rec.Seq, s.seq)
		}
		s.apply(rec)
	}
	return nil
}

func (s *state) apply(rec *Record) {
	if rec.Checkpoint != nil {
		s.restore(*rec.Checkpoint, rec.Seq)
	}
	if rec.Begin {
		s.begin(rec)
	} else {
		for i := range rec.Messages {
			s.add(&rec.Messages[i])
		}
	}
	if rec.Tokens > 0 {
		s.lastTokens, s.lastCounted = rec.Tokens, len(s.Context)
	}
	if rec.Failed != "" {
		s.lastFailure = rec.Failed
	} else if rec.End == endRefused {
		s.lastFailure = endRefused
	}
	if rec.Postponed {
		s.postponedAt = len(s.Context)
	}
	for i := range s.calls {
		s.calls[i].apply(rec)
	}
	s.seq = rec.Seq
	s.Usage = s.Usage.Add(rec.Usage)
	if rec.End != "" {
		s.open = false
	}
	if last := len(s.Context) - 1; rec.End == endSuperseded && last >= 0 && s.Context[last].Role == RoleUser {
		filler := Assistant("(I did not get to reply to this.)") // merging would change what was already sent
		filler.ID = fillerID
		s.Context = append(s.Context, filler)
	}
	if rec.End == endStopped { // or the model would take the request up again with the next one
		s.Context = append(s.Context, Assistant("(I was stopped here, and will not go on with this unless asked.)"))
	}
}

func (c *openCall) apply(rec *Record) {
	c.started = c.started || rec.Started == c.ID
	for _, p := range rec.Pending {
		if p.Call.ID == c.ID {
			c.pendingID, c.Args = p.ID, p.Call.Args // what is approved is what runs
		}
	}
	for i, d := range rec.Decisions {
		if c.waiting() && c.pendingID == d.ID {
			c.decision = &rec.Decisions[i]
		}
	}
}

func (s *state) restore(c Checkpoint, seq int64) {
	c.Context, c.RecentTurns = slices.Clip(c.Context), slices.Clip(c.RecentTurns)
	*s = state{Checkpoint: c, open: c.TurnSeq != 0, knownMemory: c.Memory, progress: s.progress, lastFailure: s.lastFailure}
	s.callIDs = ids.Calls{Era: seq, Recent: c.RecentCalls}
	s.noteIDs(c.Context)
}

func (s *state) noteIDs(msgs []Message) {
	for i := range msgs {
		for _, p := range msgs[i].Parts {
			if p.Call != nil {
				s.callIDs.Add(p.Call.ID)
			}
		}
	}
}

func (s *state) begin(rec *Record) {
	s.open, s.final, s.calls, s.progress = true, false, nil, progress.Watch{}
	s.TurnSeq, s.TurnID, s.TurnStart = rec.Seq, turnID(rec.Messages), len(s.Context)
	s.Nonce, s.Steps, s.Usage = rec.Nonce, 0, Usage{}
	if s.TurnID != "" {
		s.RecentTurns = ids.Remember(s.RecentTurns, s.TurnID)
	}
	if rec.Memory != nil {
		s.knownMemory = *rec.Memory
	}
	s.Context = append(s.Context, rec.Messages...)
	s.noteIDs(rec.Messages)
	for i := len(s.Context) - 1; i >= s.TurnStart && rec.Briefing != ""; i-- {
		if m := &s.Context[i]; m.Role == RoleUser {
			m.Parts = append(slices.Clip(m.Parts), Text(rec.Briefing))
			break
		}
	}
}

func (s *state) add(m *Message) {
	s.Context = append(roomy(s.Context), *m)
	switch m.Role {
	case RoleAssistant:
		s.Steps, s.lastFailure = s.Steps+1, ""
		s.calls = nil
		for i := range m.Parts {
			if call := m.Parts[i].Call; call != nil {
				s.calls = append(s.calls, openCall{ToolCall: *call, index: i})
				s.callIDs.Add(call.ID)
			}
		}
	case RoleTool:
		if len(s.calls) == 0 {
			return
		}
		s.progress.Note(s.calls[0].Name, s.calls[0].Args)
		for i := range m.Parts {
			s.progress.Note(m.Parts[i].Text, m.Parts[i].Data)
		}
		s.calls = s.calls[1:] // results are recorded in call order
		s.final = s.final || m.Final
		if len(s.calls) == 0 {
			s.progress.EndStep()
		}
	case RoleUser:
	}
}

func (s *state) pending() (list []Pending) {
	for _, c := range s.calls {
		if c.waiting() {
			list = append(list, Pending{c.pendingID, c.ToolCall})
		}
	}
	return list
}

// roomy grows a history in few steps once it is clear that tools are in use.
// Left to append, copying it is a third of all that a step allocates.
func roomy(msgs []Message) []Message {
	if len(msgs) < 2 || len(msgs) < cap(msgs) {
		return msgs
	}
	return slices.Grow(msgs, max(len(msgs), 18))
}

func turnID(msgs []Message) string {
	if len(msgs) == 0 {
		return ""
	}
	return text.Valid(msgs[0].ID)
}
