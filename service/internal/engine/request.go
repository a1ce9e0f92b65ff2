package engine

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/media"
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

// A Request is one piece of work on a session: a new turn, a stop, or else a resume.
type Request struct {
	TurnID    string               `json:"turn_id,omitempty"`
	Messages  []nanoagent.Message  `json:"messages,omitempty"`
	Decisions []nanoagent.Decision `json:"decisions,omitempty"`
	Stop      bool                 `json:"stop,omitempty"`

	Delete bool `json:"-"` // with Stop: it holds later turns back while the session is deleted
}

// Claims lists what no other request in the session's queue may also claim.
func (r *Request) Claims() []string {
	if len(r.Decisions) == 0 {
		return []string{Digest(fmt.Sprint(len(r.Messages) > 0, r.TurnID))}
	}
	claims := make([]string, len(r.Decisions))
	for i, d := range r.Decisions {
		claims[i] = Digest("decision " + d.ID)
	}
	return claims
}

// Admit says whether r joins b. A repeat of a queued turn does not, and is no error.
func (r *Request) Admit(b Backlog) (bool, error) {
	repeat := slices.ContainsFunc(r.Claims(), func(c string) bool { return slices.Contains(b.Claims, c) })
	switch {
	case repeat && len(r.Decisions) > 0:
		return false, nanoagent.ErrUnknownDecision
	case repeat:
		return false, nil
	case b.Queued >= MaxBacklog:
		return false, fmt.Errorf("%w: %d in this session", service.ErrFull, b.Queued)
	}
	return true, nil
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
	if m.Role != nanoagent.RoleUser {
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

// NewResume checks that the session has a turn for decisions to carry on.
func (e *Engine) NewResume(ctx context.Context, key nanoagent.Key, decisions []nanoagent.Decision) (*Request, error) {
	// In this order, an earlier decision is seen in the queue or else in the log.
	backlog, err := e.Backlog(ctx, key)
	if err != nil {
		return nil, err
	}
	status, err := e.logStatus(ctx, key)
	if err != nil {
		return nil, err
	}
	for _, d := range decisions {
		i := slices.IndexFunc(status.Pending, func(p nanoagent.Pending) bool { return p.ID == d.ID })
		if i < 0 {
			return nil, nanoagent.ErrUnknownDecision
		}
		status.Pending = slices.Delete(status.Pending, i, i+1)
	}
	if !status.Open {
		return nil, nanoagent.ErrNoTurn
	}
	req := &Request{TurnID: status.TurnID}
	for _, d := range decisions {
		d.Note = text.Valid(d.Note) // as the log will have it
		req.Decisions = append(req.Decisions, d)
	}
	_, err = req.Admit(backlog)
	return req, err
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
