package engine

import (
	"slices"
	"sync"
)

// maxDraft bounds what is kept of a reply being written. The rest comes with the message.
const maxDraft = 1 << 20

// maxProgress bounds how many calls' progress is kept.
const maxProgress = 64

// An UpdateKind says what changed.
type UpdateKind string

// The kinds of update.
const (
	LogGrew      UpdateKind = "log"
	QueueChanged UpdateKind = "queue"
	DraftGrew    UpdateKind = "draft"
	DraftDropped UpdateKind = "drop"
	DraftTyped   UpdateKind = "typed"    // its text is a typed answer
	InputGrew    UpdateKind = "input"    // the arguments of the draft's calls did, which have an Offset of their own
	Progressed   UpdateKind = "progress" // Text replaces the call's progress
)

// An Update is a hint for followers. Losing one delays them, and no more.
type Update struct {
	Session string     `json:"s"` // its [Name]
	Kind    UpdateKind `json:"k"`

	Draft     uint64 `json:"d,omitempty"` // new for each attempt at a reply
	After     int64  `json:"a,omitempty"` // the record that the reply would follow
	Stamp     uint32 `json:"m,omitempty"` // of that record
	Offset    int    `json:"o,omitempty"` // bytes of the draft before this piece
	Reasoning bool   `json:"r,omitempty"`
	Text      string `json:"t,omitempty"`
	CallID    string `json:"c,omitempty"`
	Tool      string `json:"n,omitempty"`
}

// A Hub holds the present of each session in use. Followers are woken and read
// it at their own pace, so a slow one has no queue to fill.
type Hub struct {
	mu       sync.Mutex
	sessions map[string]*watched
}

type watched struct {
	snapshot
	watchers map[chan struct{}]bool
}

type snapshot struct {
	log, queue int // counts of changes
	draft      draft
	progress   []progress // replaced on each change, so that a copy can be read without the lock
}

// A progress is the latest word of a running call.
type progress struct {
	callID, text string
	after        int64 // the log's last record at the time
}

// A draft's slices only grow, so a copy can be read without the lock.
type draft struct {
	id              uint64
	after           place
	typed           bool
	text, reasoning []byte
	input           []byte // the arguments of its calls, in the order in which they came
	spans           []inputSpan
}

// An inputSpan says whose arguments a draft's input holds from start on, up to the next span.
type inputSpan struct {
	callID, tool string
	start        int
}

// Apply takes in u, if anyone here has a use for it.
func (h *Hub) Apply(u Update) {
	h.mu.Lock()
	defer h.mu.Unlock()
	w := h.sessions[u.Session]
	if w == nil {
		return
	}
	switch u.Kind {
	case LogGrew:
		w.log++
	case QueueChanged:
		w.queue++
	case DraftGrew, InputGrew:
		w.draft.grow(u)
	case DraftTyped:
		w.draft.typed = w.draft.typed || w.draft.id == u.Draft
	case Progressed:
		w.noteProgress(u)
	case DraftDropped:
		if w.draft.id == u.Draft {
			w.draft = draft{}
		}
	}
	w.wake()
}

func (d *draft) grow(u Update) {
	if u.Offset == 0 && d.id != u.Draft {
		*d = draft{id: u.Draft, after: place{u.After, u.Stamp}}
	}
	switch {
	case d.id != u.Draft: // a piece was missed: show none after it
	case u.Kind == InputGrew:
		d.growInput(u)
	case u.Offset != len(d.text)+len(d.reasoning):
	case u.Reasoning:
		d.reasoning = append(d.reasoning, u.Text...)
	default:
		d.text = append(d.text, u.Text...)
	}
}

func (d *draft) growInput(u Update) {
	if u.Offset != len(d.input) {
		return
	}
	if n := len(d.spans); n == 0 || d.spans[n-1].callID != u.CallID || d.spans[n-1].tool != u.Tool {
		d.spans = append(d.spans, inputSpan{u.CallID, u.Tool, len(d.input)})
	}
	d.input = append(d.input, u.Text...)
}

func (s *snapshot) noteProgress(u Update) {
	kept := slices.Clone(s.progress[max(len(s.progress)-maxProgress, 0):])
	s.progress = slices.DeleteFunc(kept, func(p progress) bool { return p.callID == u.CallID })
	if u.Text != "" {
		s.progress = append(s.progress, progress{u.CallID, u.Text, u.After})
	}
}

// WakeAll has every follower look again, after updates may have been lost.
func (h *Hub) WakeAll() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, w := range h.sessions {
		w.queue++
		w.wake()
	}
}

func (w *watched) wake() {
	for c := range w.watchers {
		Signal(c)
	}
}

// Signal fills c, unless it is full.
func Signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// watch keeps the session's present until stop is called.
func (h *Hub) watch(name string) (changed <-chan struct{}, stop func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.sessions == nil {
		h.sessions = map[string]*watched{}
	}
	w := h.sessions[name]
	if w == nil {
		w = &watched{watchers: map[chan struct{}]bool{}}
		h.sessions[name] = w
	}
	c := make(chan struct{}, 1)
	w.watchers[c] = true
	return c, func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		if delete(w.watchers, c); len(w.watchers) == 0 {
			delete(h.sessions, name)
		}
	}
}

// read needs a watch on the session.
func (h *Hub) read(name string) snapshot {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.sessions[name].snapshot
}
