package nanoagent

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"

	"github.com/nanoagent/nanoagent/internal/text"
)

const (
	endAnswer     = "answer"
	endStopped    = "stopped"
	endSuperseded = "superseded" // by a new message

	turnHashBytes  = 8
	maxRecentTurns = 1000
)

// endings are the errors that finish a turn. After any other it can be resumed.
var endings = []struct {
	code string
	err  error
}{
	{endStopped, ErrStopped},
	{"truncated", ErrTruncated},
	{"refused", ErrRefused},
	{"iterations", ErrIterationLimit},
	{"no_progress", ErrNoProgress},
	{"budget", ErrBudget},
}

func endCode(err error) string {
	if err == nil {
		return endAnswer
	}
	for _, e := range endings {
		if errors.Is(err, e.err) {
			return e.code
		}
	}
	return ""
}

func endError(code string) error {
	if code == endAnswer {
		return nil
	}
	for _, e := range endings {
		if e.code == code {
			return e.err
		}
	}
	return ErrStopped
}

// A state is a pure function of a log, and decides what the loop does next.
type state struct {
	Checkpoint
	seq  int64
	open bool // the turn has not ended

	calls []openCall // of the last reply, and not yet answered
	final bool       // a tool has given the answer
	ids   idSet

	knownMemory string // Memory, and the changes told since
	postponedAt int    // the length of Context when a consolidation failed
	lastTokens  int    // the vendor's count of Context[:lastCounted]
	lastCounted int

	progress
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
		s.restore(*rec.Checkpoint)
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
		s.Context = append(s.Context, Assistant(noReply)) // merging would change what was already sent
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

func (s *state) each(f func(*openCall)) {
	for i := range s.calls {
		f(&s.calls[i])
	}
}

func (s *state) restore(c Checkpoint) {
	c.Context, c.RecentTurns = slices.Clip(c.Context), slices.Clip(c.RecentTurns)
	*s = state{Checkpoint: c, open: c.TurnSeq != 0, knownMemory: c.Memory, progress: s.progress}
	s.ids.addAll(c.Context)
}

func (s *state) begin(rec *Record) {
	s.open, s.final, s.calls, s.progress = true, false, nil, progress{}
	s.TurnSeq, s.TurnID, s.TurnStart = rec.Seq, turnID(rec.Messages), len(s.Context)
	s.Nonce, s.Steps, s.Usage = rec.Nonce, 0, Usage{}
	if s.TurnID != "" {
		s.RecentTurns = append(s.RecentTurns, turnHash(s.TurnID)...)
		s.RecentTurns = s.RecentTurns[max(0, len(s.RecentTurns)-maxRecentTurns*turnHashBytes):]
	}
	if rec.Memory != nil {
		s.knownMemory = *rec.Memory
	}
	s.Context = append(s.Context, rec.Messages...)
	s.ids.addAll(rec.Messages)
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
		s.Steps++
		s.calls = nil
		s.step.Reset()
		for i := range m.Parts {
			if call := m.Parts[i].Call; call != nil {
				s.calls = append(s.calls, openCall{ToolCall: *call, index: i})
				s.ids.add(call.ID)
			}
		}
	case RoleTool:
		if len(s.calls) == 0 {
			return
		}
		s.noteResult(&s.calls[0].ToolCall, m)
		s.calls = s.calls[1:] // results are recorded in call order
		s.final = s.final || m.Final
		if len(s.calls) == 0 {
			s.noteStep()
		}
	case RoleUser:
	}
}

func (s *state) pending() (list []Pending) {
	s.each(func(c *openCall) {
		if c.waiting() {
			list = append(list, Pending{c.pendingID, c.ToolCall})
		}
	})
	return list
}

func (s *state) ranTurn(id string) bool {
	hash := turnHash(id)
	for h := range slices.Chunk(s.RecentTurns, turnHashBytes) {
		if bytes.Equal(h, hash) {
			return true
		}
	}
	return false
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

func turnHash(id string) []byte {
	sum := sha256.Sum256([]byte(id))
	return sum[:turnHashBytes]
}
