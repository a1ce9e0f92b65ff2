package gateway

import (
	"context"
	"slices"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/assistant/bus"
	"github.com/nanoagent/nanoagent/internal/text"
)

const (
	// maxNotes bounds what a frequent job adds to a quiet chat's session, which
	// only a turn would consolidate: this many at once, and the latest this many
	// before the next turn.
	maxNotes     = 10
	maxNoteBytes = 8 << 10
	noteID       = "note"
)

// report sends a background result to its chat, once, and queues a note of it for
// the chat's session, so that the user can talk about it.
func (s *server) report(chat bus.Chat, id, title, result string, done ...*entry) error {
	m := move{once: "report " + id, remove: done,
		add: &entry{ID: id, Kind: kindNote, Chat: chat, Title: title, Text: text.Clip(result, maxNoteBytes)}}
	s.inLane(chat.Address, func(l *lane) {
		m.remove = append(m.remove, l.notes[:max(0, len(l.notes)+1-maxNotes)]...)
	})
	return s.send(letter{ID: "report " + id, To: chat.Address, Text: result}, m)
}

// offerNotes adds the waiting notes to their session, unless it has had its fill.
func (l *lane) offerNotes(chat bus.Chat) {
	t, err := l.newTurn(l.work, chat, chat.String())
	var records []nanoagent.Record
	if err == nil && t.agent.Store != nil {
		records, err = t.agent.Store.Tail(l.work, chat.Key())
	}
	other := func(r nanoagent.Record) bool { return len(r.Messages) == 0 || r.Messages[0].ID != noteID }
	if err != nil {
		l.log.Warn("cannot tell a session of a background result", "chat", l.addr.String(), "error", err)
	} else if len(records) < maxNotes || slices.ContainsFunc(records[len(records)-maxNotes:], other) {
		l.addNotes(l.work, t)
	}
}

// addNotes leaves them waiting if it fails, as it does while a turn is open.
func (l *lane) addNotes(ctx context.Context, t *turn) {
	var notes []*entry
	l.inLane(l.addr, func(l *lane) { notes = slices.Clone(l.notes) })
	if len(notes) == 0 {
		return
	}
	var msgs []nanoagent.Message
	for _, e := range notes {
		if e.Chat == t.chat { // or the chat has changed owner since
			title := nanoagent.User("[" + e.Title + "]")
			title.ID = noteID
			msgs = append(msgs, title, nanoagent.Assistant(e.Text))
		}
	}
	if err := t.session.Append(ctx, msgs); err != nil {
		l.log.Debug("background results wait for the session", "chat", l.addr.String(), "error", err)
		return
	}
	l.move(l.addr, move{remove: notes})
}
