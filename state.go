package nanoagent

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nanoagent/nanoagent/internal/ids"
	"github.com/nanoagent/nanoagent/internal/progress"
	"github.com/nanoagent/nanoagent/internal/text"
)

// A state is a pure function of a log. A subagent has one of its own, inside the call that runs it.
type state struct {
	Checkpoint
	seq  int64
	open bool      // the turn has not ended
	time time.Time // of the last record

	calls         []openCall // of the last reply, and not yet answered
	replyHandoff  []string   // the Handoff of the agent that wrote that reply
	replyPrepared bool       // see [Record.Prepared]
	final         bool       // a tool has given the answer
	callIDs       ids.Calls

	draft       string // see [Record.Draft]
	lastFailure string // of the last model call, if the prompt may have caused it: see [Record.Failed]

	knownMemory string // Memory, and the changes told since
	postponedAt int    // the length of Context when a consolidation failed
	lastTokens  int    // the vendor's count of Context[:lastCounted]
	lastCounted int

	progress progress.Watch
}

// An action is what a turn does next.
type action int

const (
	actionNone    action = iota // the turn has ended
	actionFinish                // a tool has given the answer
	actionRunCall               // some call can go on
	actionWait                  // every call waits, or stands behind an approval
	actionStep                  // the model is asked
)

// next says what comes next. For actionRunCall it also returns the call's place in s.calls.
func (s *state) next() (action, int) {
	switch {
	case !s.open:
		return actionNone, 0
	case s.final:
		return actionFinish, 0
	case len(s.calls) == 0:
		return actionStep, 0
	}
	for i := range s.calls {
		switch c := &s.calls[i]; {
		case c.awaitsApproval(): // it has not started, so later calls keep their order behind it
			return actionWait, 0
		case !c.awaitsResult() && !c.pausedInside:
			return actionRunCall, i
		}
	}
	return actionWait, 0
}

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
	s.applyToSession(rec)
	if rec.Begin {
		s.begin(rec)
	} else {
		s.addMessages(rec)
	}
	s.applyToCalls(rec)
	if rec.Tokens > 0 {
		s.lastTokens, s.lastCounted = rec.Tokens, len(s.Context)
	}
	if rec.Instructions != nil {
		s.Setup = setupChecksum(*rec.Instructions, slices.Values(rec.Offered))
	}
	if rec.Handoff != nil {
		s.Handoff = *rec.Handoff
	}
	if rec.Draft != "" {
		s.draft = rec.Draft
	}
	if rec.Failed != "" {
		s.lastFailure = rec.Failed
	}
	if rec.Postponed {
		s.postponedAt = len(s.Context)
	}
	if rec.Checkpoint == nil || rec.V == 1 { // since version 2, a checkpoint's usage includes its record's
		s.Usage = s.Usage.Add(rec.Usage)
	}
	if s.seq, s.time = max(s.seq, rec.Seq), rec.Time; rec.End != "" {
		s.endTurn(rec.End)
	}
}

// applyToSession applies the fields that do not depend on where the turn stands.
func (s *state) applyToSession(rec *Record) {
	if rec.Meta != nil {
		s.Meta = mergeMeta(s.Meta, rec.Meta)
	}
	if len(rec.Background) == 0 && (len(s.Background) == 0 || len(rec.Decisions)+len(rec.Told) == 0) {
		return
	}
	s.Background = slices.DeleteFunc(slices.Concat(s.Background, rec.Background), func(w BackgroundWait) bool { return slices.Contains(rec.Told, w.Pending.ID) })
	for i, d := range rec.Decisions {
		if w := s.backgroundWait(d.ID); w != nil && w.Decision == nil {
			w.Decision = &rec.Decisions[i]
		}
	}
	s.dropOldestUnlisted()
}

func (s *state) restore(c Checkpoint, seq int64) {
	c.Context, c.RecentTurns = slices.Clip(c.Context), slices.Clip(c.RecentTurns)
	*s = state{Checkpoint: c, open: c.TurnSeq != 0 && c.End == "", knownMemory: c.Memory, progress: s.progress, lastFailure: s.lastFailure}
	s.callIDs = ids.Calls{Era: seq, Recent: c.RecentCalls}
	s.noteCallIDs(c.Context)
}

func (s *state) noteCallIDs(msgs []Message) {
	for i := range msgs {
		for _, p := range msgs[i].Parts {
			if p.Call != nil {
				s.callIDs.Add(p.Call.ID)
			}
		}
	}
}

func (s *state) begin(rec *Record) {
	s.Checkpoint = s.betweenTurns()
	s.open, s.End, s.final, s.calls, s.draft, s.progress, s.Effects = true, "", false, nil, "", progress.Watch{}, nil
	s.TurnSeq, s.TurnID, s.TurnStart, s.TurnInput = rec.Seq, turnID(rec.Messages), len(s.Context), len(rec.Messages)
	s.TurnMeta, s.Nonce, s.AnswerSchema = turnMeta(rec.Messages), rec.Nonce, rec.AnswerSchema
	if s.TurnID != "" {
		s.RecentTurns = ids.Remember(s.RecentTurns, s.TurnID)
	}
	if rec.Memory != nil {
		s.knownMemory = *rec.Memory
	}
	s.Context = slices.Grow(s.Context, len(rec.Messages))
	for i := range rec.Messages {
		s.Context = append(s.Context, forModel(rec.Messages[i], s.Context))
	}
	s.noteCallIDs(rec.Messages)
	for i := len(s.Context) - 1; i >= s.TurnStart && rec.Briefing != ""; i-- {
		if m := &s.Context[i]; m.Role == RoleUser {
			m.Parts = append(slices.Clip(m.Parts), Text(rec.Briefing))
			break
		}
	}
}

func (s *state) addMessages(rec *Record) {
	for i := range rec.Messages {
		m := &rec.Messages[i]
		s.Context = appendInCallOrder(s.Context, forModel(*m, s.Context))
		switch {
		case m.Role == RoleAssistant:
			s.addReply(m, rec.Prepared)
		case m.Role == RoleTool:
			s.addResult(m)
		case rec.Steer && i == 0 && m.ID != "":
			s.RecentTurns = ids.Remember(s.RecentTurns, turnID(rec.Messages))
		case !rec.Steer && s.open: // the loop's own, after an answer that missed its schema
			s.Corrections++
		}
	}
}

func (s *state) addReply(m *Message, prepared bool) {
	s.Steps, s.lastFailure, s.draft = s.Steps+1, "", ""
	s.calls, s.replyHandoff, s.replyPrepared = s.calls[:0], s.Handoff, prepared
	for i := range m.Parts {
		if call := m.Parts[i].Call; call != nil {
			s.calls = append(s.calls, openCall{ToolCall: *call, index: i})
			s.callIDs.Add(call.ID)
		}
	}
}

func (s *state) addResult(m *Message) {
	i := s.callIndex(m.CallID)
	if i < 0 {
		return
	}
	s.progress.Note(s.calls[i].Name, s.calls[i].Args)
	for i := range m.Parts {
		s.progress.Note(m.Parts[i].Text, m.Parts[i].Data)
	}
	if i == 0 && len(s.calls) > 1 {
		s.calls = s.calls[1:]
	} else {
		s.calls = slices.Delete(s.calls, i, i+1) // which leaves the room to the next reply's calls
	}
	s.final = s.final || m.Final
	if len(s.calls) == 0 {
		s.progress.EndStep()
	}
}

func (s *state) endTurn(reason string) {
	s.open, s.End, s.draft = false, reason, ""
	last := len(s.Context) - 1
	switch {
	case reason == EndRefused:
		s.lastFailure = EndRefused
	case last < 0:
	case reason == EndSuperseded && s.Context[last].Role == RoleUser:
		filler := Assistant("(I did not get to reply to this.)") // merging would change what was already sent
		filler.ID = fillerID
		s.Context = append(s.Context, filler)
	case reason == EndStopped && !s.Context[last].Stopped: // or the model would take the request up again with the next one
		s.Context = append(s.Context, Assistant(stoppedNote))
	}
}

// turnID returns the id of the turn that msgs begin.
func turnID(msgs []Message) string {
	if len(msgs) == 0 {
		return ""
	}
	return text.Valid(msgs[0].ID)
}

// turnMeta returns the Meta of the turn that msgs begin. They may be a whole
// history, so it is that of the first of the user's newest messages to have any.
func turnMeta(msgs []Message) map[string]string {
	var meta map[string]string
	seenUser := false
	for i := len(msgs) - 1; i >= 0 && (!seenUser || msgs[i].Role == RoleUser); i-- {
		if seenUser = seenUser || msgs[i].Role == RoleUser; msgs[i].Role == RoleUser && len(msgs[i].Meta) > 0 {
			meta = msgs[i].Meta
		}
	}
	return meta
}

func mergeMeta(meta, changes map[string]string) map[string]string {
	merged := map[string]string{}
	maps.Copy(merged, meta)
	maps.Copy(merged, changes)
	maps.DeleteFunc(merged, func(_, value string) bool { return value == "" })
	return validMeta(merged)
}
