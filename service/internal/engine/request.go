package engine

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/media"
	"github.com/nanoagent/nanoagent/internal/schema"
	"github.com/nanoagent/nanoagent/internal/text"
	"github.com/nanoagent/nanoagent/service"
)

const (
	// MaxBacklog is how many requests may be unfinished in one session.
	MaxBacklog = 100

	// maxID is the length of the longest id, in bytes.
	maxID = 256

	// maxFiles is how many files the loop takes in one message.
	maxFiles = 1000
)

// A Request is one piece of work on a session: a new turn, a stop, a change of Meta, or else a resume.
// The cluster stores it as JSON.
type Request struct {
	TurnID string `json:"turn_id,omitempty"`

	Messages     []nanoagent.Message `json:"messages,omitempty"`
	AnswerSchema json.RawMessage     `json:"answer_schema,omitempty"`
	Steer        bool                `json:"steer,omitempty"` // Messages may join the turn before them

	Decisions []nanoagent.Decision `json:"decisions,omitempty"`
	Late      bool                 `json:"late,omitempty"` // they were put behind a stop, which may have ended their waits
	Wake      bool                 `json:"wake,omitempty"` // the runner's own resume, for a time-out or a background result

	Stop   bool   `json:"stop,omitempty"`
	Rewind string `json:"rewind,omitempty"` // with Stop: the turn to take back
	Reset  bool   `json:"reset,omitempty"`  // with Stop
	Delete bool   `json:"-"`                // with Stop: it holds later turns back while the session is deleted

	Meta map[string]string `json:"meta,omitempty"`
}

// Discards reports whether the request throws away the context that a consolidation under way would shorten.
func (r *Request) Discards() bool { return r.Delete || r.Reset || r.Rewind != "" }

// Edits reports whether r changes the session other than by running or stopping a turn. Only a delete drops such a request.
func (r *Request) Edits() bool { return r.Rewind != "" || r.Reset || len(r.Meta) > 0 }

// ClearsFailures reports whether r is a client's next move, after which earlier failures are no longer shown.
func (r *Request) ClearsFailures() bool { return !r.Wake && len(r.Meta) == 0 }

// Passable reports whether a steering message behind r may still join the running turn.
func (r *Request) Passable() bool { return r.Steer || !r.Stop && len(r.Messages) == 0 }

// Results returns what must outlive r if a stop drops it, or nil. Whoever
// sent a result was told that it is safe, and a background wait outlives a stop.
func (r *Request) Results() *Request {
	results := slices.DeleteFunc(slices.Clone(r.Decisions), func(d nanoagent.Decision) bool { return d.Result == nil && d.Error == "" })
	if len(results) == 0 {
		return nil
	}
	return &Request{Decisions: results, Late: true}
}

// editClaim begins the claim of a request that Edits. No digest has a colon.
const editClaim = "edit:"

func steerClaim(id string) string { return Digest("steer " + id) }

// Claims lists what no other request in the session's queue may also claim.
func (r *Request) Claims() []string {
	switch {
	case r.Edits(): // none is a repeat of another
		return []string{editClaim + rand.Text()}
	case r.Wake:
		return []string{Digest("wake")}
	case r.Steer:
		return []string{Digest(fmt.Sprint(true, r.TurnID)), steerClaim(r.TurnID)}
	case len(r.Decisions) == 0:
		return []string{Digest(fmt.Sprint(len(r.Messages) > 0, r.TurnID))}
	}
	claims := make([]string, len(r.Decisions))
	for i, d := range r.Decisions {
		claims[i] = Digest("decision " + d.ID)
	}
	return claims
}

// Admit says whether r joins b. A repeat of a queued turn does not, and is no error.
// Nor does a wake behind other requests, since each of those looks for what is ready when it ends.
func (r *Request) Admit(b Backlog) (bool, error) {
	repeat := slices.ContainsFunc(r.Claims(), func(c string) bool { return slices.Contains(b.Claims, c) })
	switch {
	case r.Late:
	case repeat && len(r.Decisions) > 0:
		return false, nanoagent.ErrUnknownDecision
	case repeat, r.Wake && b.Queued > 0:
		return false, nil
	case b.Queued >= MaxBacklog && (!r.Stop || r.Edits()):
		return false, fmt.Errorf("%w: %d in this session", service.ErrFull, b.Queued)
	}
	return true, nil
}

// NewSteer is [NewTurn] for messages that may join a turn.
func NewSteer(msgs []nanoagent.Message) (*Request, error) {
	req, err := NewTurn(msgs)
	if err != nil {
		return nil, err
	}
	req.Steer = true
	return req, nil
}

// NewTypedTurn is [NewTurn] for an answer that must meet a schema.
func NewTypedTurn(msgs []nanoagent.Message, answerSchema json.RawMessage) (*Request, error) {
	req, err := NewTurn(msgs)
	if err != nil {
		return nil, err
	}
	if len(answerSchema) == 0 {
		return nil, fmt.Errorf("%w: the answer's schema is empty", service.ErrInvalid)
	}
	if _, err := schema.Compile(answerSchema); err != nil {
		return nil, fmt.Errorf("%w: the answer's schema: %w", service.ErrInvalid, err)
	}
	req.AnswerSchema = slices.Clone(answerSchema)
	return req, nil
}

// NewTurn checks msgs now, since nobody waits for the turn's own error.
func NewTurn(msgs []nanoagent.Message) (*Request, error) {
	if len(msgs) == 0 {
		return nil, fmt.Errorf("%w: there is no message", service.ErrInvalid)
	}
	req := &Request{TurnID: msgs[0].ID}
	for _, m := range msgs {
		if err := checkMessage(m); err != nil {
			return nil, fmt.Errorf("%w: %w", service.ErrInvalid, err)
		}
		req.Messages = append(req.Messages, m.Clone())
	}
	if req.TurnID == "" {
		req.TurnID = rand.Text()
	}
	req.Messages[0].ID = req.TurnID
	return req, CheckID("the message's id", req.TurnID)
}

func checkMessage(m nanoagent.Message) error {
	if m.Role != nanoagent.RoleUser || m.CallID != "" { // with a CallID it would pass for a background result
		return errors.New("only user messages can be sent")
	}
	blank := text.Blank(m.Text())
	for _, p := range m.Parts {
		if p.Kind != nanoagent.PartFile {
			continue
		}
		if _, ok := media.Type(p.Data); !ok {
			return errors.New("a file is not a PNG, JPEG, GIF, WebP or PDF")
		}
		blank = false
	}
	if blank {
		return errors.New("the message is blank")
	}
	return CheckFileCount(m)
}

// CheckFileCount refuses what the loop would, while the sender can still be told why.
func CheckFileCount(m nanoagent.Message) error {
	files := 0
	for i := range m.Parts {
		if m.Parts[i].Kind == nanoagent.PartFile {
			files++
		}
	}
	if files > maxFiles {
		return fmt.Errorf("the message has %d files, and the limit is %d", files, maxFiles)
	}
	return nil
}

// CheckID refuses an id that could not be given back as it came.
func CheckID(what, id string) error {
	if len(id) > maxID || !utf8.ValidString(id) {
		return fmt.Errorf("%w: %s must be UTF-8 of at most %d bytes", service.ErrInvalid, what, maxID)
	}
	return nil
}

// A Backlog is what a queue knows of a session.
type Backlog struct {
	Queued int
	Claims []string
	Turns  []string
	Failed []service.Failure
}

// Add notes an unfinished request.
func (b *Backlog) Add(turnID string, claims []string) {
	b.Queued, b.Claims = b.Queued+1, append(b.Claims, claims...)
	if turnID != "" && !slices.Contains(b.Turns, turnID) {
		b.Turns = append(b.Turns, turnID)
	}
}
