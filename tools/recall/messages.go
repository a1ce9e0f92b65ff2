package recall

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"
	"unsafe"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/prompt"
	"github.com/nanoagent/nanoagent/internal/rank"
)

// A messageIndex follows what was said in an owner's sessions. Only searches
// bring it up to date, so turns pay nothing for it and any store will do.
type messageIndex struct {
	words    rank.Index
	passages []passage // by their number in words
	sessions map[string]*session
}

// A passage is the place of a message's text, or of a part of a long one.
type passage struct {
	session *session // nil once it is removed
	seq     int64    // of its record
	millis  int64    // its message's Unix time
	hash    uint64   // of its text
	span
	message  int32 // its place in the record
	position int32 // its place in session.docs
	searched bool  // its turn called search_history
}

// A session is what the index has read of one log.
type session struct {
	key  nanoagent.Key
	docs []int32 // its passages, in order

	updated  time.Time // as the store listed it before the last read
	settled  bool      // any change since that read shows in the listed time
	lastSeq  int64
	lastHash uint64 // of that record, which tells the log from a later one under the same key
	turnSeq  int64  // the record that began the turn under way, or 0
	searched bool   // that turn has called search_history
}

func (x *messageIndex) bytes() int {
	const perSession = 256
	return x.words.Bytes() + (int(unsafe.Sizeof(passage{}))+4)*cap(x.passages) + perSession*len(x.sessions)
}

// update reads what has changed in the owner's sessions, and reports whether all could be read.
// One that could not is left out whole, since the part that is missing may hold a rewind.
func (x *messageIndex) update(ctx context.Context, store nanoagent.SessionStore, current nanoagent.Key) (complete bool) {
	if x.sessions == nil || x.words.Wasteful() {
		*x = messageIndex{sessions: map[string]*session{}}
	}
	listedAt := time.Now()
	list, err := store.List(ctx, current.Owner) // a store may list some sessions beside an error
	complete = err == nil
	listed := make(map[string]bool, len(list))
	for _, info := range list {
		if ctx.Err() != nil {
			break
		}
		listed[info.Key.ID] = true
		s := x.sessions[info.Key.ID]
		if s == nil {
			s = &session{key: nanoagent.Key{Owner: current.Owner, ID: info.Key.ID}}
			x.sessions[s.key.ID] = s
		}
		if s.settled && s.updated.Equal(info.Updated) && s.key != current {
			continue
		}
		err := x.readSession(ctx, store, s)
		s.updated, s.settled = info.Updated, err == nil && isSettled(info.Updated, listedAt)
		if err != nil && ctx.Err() == nil {
			x.reset(s)
			complete = false
		}
	}
	if ctx.Err() != nil { // what has been read is kept for the next search
		return false
	}
	for id, s := range x.sessions {
		if !listed[id] {
			x.reset(s)
			delete(x.sessions, id)
		}
	}
	return complete
}

// isSettled reports whether a store's clock has moved on since a session was updated. Until
// it has, another change could get the same time. A store may also keep no time at all.
func isSettled(updated, now time.Time) bool {
	tick := 50 * time.Millisecond
	if updated.Nanosecond() == 0 {
		tick = 2 * time.Second
	}
	return !updated.IsZero() && now.Sub(updated).Abs() > tick
}

// reset removes all that was read of a session.
func (x *messageIndex) reset(s *session) {
	x.truncate(s, 0)
	*s = session{key: s.key}
}

// truncate removes a session's passages from the nth on.
func (x *messageIndex) truncate(s *session, n int) {
	for _, doc := range s.docs[n:] {
		x.words.Remove(int(doc))
		x.passages[doc] = passage{}
	}
	s.docs = s.docs[:n]
}

var errReplaced = errors.New("the session was deleted and begun anew")

func (x *messageIndex) readSession(ctx context.Context, store nanoagent.SessionStore, s *session) error {
	err := x.readNewRecords(ctx, store, s)
	if errors.Is(err, errReplaced) {
		x.reset(s)
		err = x.readNewRecords(ctx, store, s)
	}
	return err
}

// readNewRecords begins with the last record that it knows, to check that the log is still the same.
func (x *messageIndex) readNewRecords(ctx context.Context, store nanoagent.SessionStore, s *session) error {
	checked := s.lastSeq == 0
	for rec, err := range store.Records(ctx, s.key, max(s.lastSeq-1, 0)) {
		if err == nil {
			err = errors.Join(rec.Validate(), ctx.Err())
		}
		switch {
		case err != nil:
			return err
		case checked:
			x.addRecord(s, &rec)
		case rec.Seq != s.lastSeq || recordHash(&rec) != s.lastHash:
			return errReplaced
		}
		checked = true
	}
	if !checked {
		return errReplaced
	}
	return nil
}

func recordHash(rec *nanoagent.Record) uint64 {
	hash := hashOf(strconv.FormatInt(rec.Time.UnixNano(), 36) + rec.Nonce)
	for _, m := range rec.Messages {
		hash = 31*hash + hashOf(m.Text())
	}
	return hash
}

func (x *messageIndex) addRecord(s *session, rec *nanoagent.Record) {
	s.lastSeq, s.lastHash = rec.Seq, recordHash(rec)
	if c := rec.Checkpoint; rec.Rewind != "" && c != nil && len(c.Rewound) > 0 {
		rewound := c.Rewound[len(c.Rewound)-1]
		x.truncate(s, x.firstFrom(s, rewound.Seq, rewound.Index))
		s.turnSeq, s.searched = 0, false
	}
	if rec.Begin {
		s.turnSeq, s.searched = rec.Seq, false
	}
	for i, m := range rec.Transcript() {
		isSearch := func(call nanoagent.ToolCall) bool { return call.Name == searchName }
		if s.turnSeq > 0 && !s.searched && slices.ContainsFunc(m.ToolCalls(), isSearch) {
			s.searched = true
			for _, doc := range s.docs[x.firstFrom(s, s.turnSeq, 0):] {
				x.passages[doc].searched = true
			}
		}
		said := spokenText(m)
		for at := range splitPassages(said) {
			part := said[at.start:at.end]
			s.docs = append(s.docs, int32(x.words.Add(rank.Field{Text: part, Weight: 1})))
			x.passages = append(x.passages, passage{
				session: s, seq: rec.Seq, millis: m.Time.UnixMilli(), hash: hashOf(part), span: at,
				message: int32(i), position: int32(len(s.docs) - 1), searched: s.searched,
			})
		}
	}
	if rec.End != "" {
		s.turnSeq, s.searched = 0, false
	}
}

// firstFrom returns the place in s.docs of the first passage at or after a message of a record.
func (x *messageIndex) firstFrom(s *session, seq int64, message int) int {
	n := len(s.docs)
	for ; n > 0; n-- {
		if p := &x.passages[s.docs[n-1]]; p.seq < seq || p.seq == seq && int(p.message) < message {
			break
		}
	}
	return n
}

// spokenText returns what the user or the model said in m. That is not a tool's
// result, which comes as a user message from a call in the background, nor what the loop wrote.
func spokenText(m nanoagent.Message) string {
	if m.Role == nanoagent.RoleTool || m.CallID != "" {
		return ""
	}
	if s := m.Text(); !prompt.IsCorrection(s) {
		return s
	}
	return ""
}
