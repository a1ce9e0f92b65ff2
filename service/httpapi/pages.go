package httpapi

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/jsonx"
	"github.com/nanoagent/nanoagent/service"
	"github.com/nanoagent/nanoagent/service/internal/engine"
)

const (
	maxPage      = 1000
	maxPageBytes = 4 << 20
	cursorBytes  = 128 // more than any cursor takes
)

// A transcript is a page of a session's messages, as [nanoagent.Session.Messages] has them.
type transcript struct {
	ID       string             `json:"id"`
	Status   service.Status     `json:"status"`
	Messages []*service.Message `json:"messages"`
	Cursor   string             `json:"cursor"`
	More     bool               `json:"more"`
}

// A pageCursor is where a page begins. That is the cursor of an event, unless the page before
// ended among results that are not in the log's order, where no event marks the place.
type pageCursor struct {
	event string

	// The group that follows the event had size messages, and the client has the first sent of them.
	sent, size int
}

func (c pageCursor) String() string {
	if c.sent == 0 {
		return c.event
	}
	return fmt.Sprintf("%s_%d_%d", c.event, c.sent, c.size)
}

func parsePageCursor(s string) (c pageCursor, err error) {
	event, counts, found := strings.Cut(s, "_")
	if c.event = event; !found {
		return c, nil
	}
	if _, err := fmt.Sscanf(counts, "%d_%d", &c.sent, &c.size); err != nil || c.String() != s || c.sent < 1 || c.sent >= c.size {
		return c, invalid("the cursor is not that of a page or an event")
	}
	return c, nil
}

// A group is a message and, if that is a reply with calls, their results. It is read whole before any of
// it is sent, since later records can edit a call's arguments, and results are stored as they come.
type group struct {
	start     pageCursor
	messages  []*service.Message
	cursors   []string          // of the last event before each message's successor in the log
	approvals map[string]string // the ids of the reply's calls, by the ids of their approvals
}

func (g *group) takes(m *service.Message) bool {
	if len(g.messages) == 0 {
		return true
	}
	return m.Role == nanoagent.RoleTool && len(g.messages) <= len(g.messages[0].Calls) && len(g.messages) != g.start.size
}

func (g *group) add(e *service.Event) {
	if e.Message != nil {
		g.messages, g.cursors = append(g.messages, e.Message), append(g.cursors, "")
	}
	if len(g.messages) == 0 {
		g.start.event = e.Cursor
		return
	}
	g.cursors[len(g.cursors)-1] = e.Cursor
	for _, p := range e.Pending {
		if !awaitsResult(p) && len(p.Path) == 0 { // a subagent's call may have the id of one of the reply's
			g.approvals[p.ID] = p.Call.ID
		}
	}
	for _, d := range e.Decisions {
		if i := g.callIndex(g.approvals[d.ID]); i >= 0 && d.Args != nil {
			g.messages[0].Calls[i].Args = d.Args
		}
	}
}

func (g *group) callIndex(id string) int {
	return slices.IndexFunc(g.messages[0].Calls, func(c nanoagent.ToolCall) bool { return c.ID == id })
}

// sortResults puts the results in the order of the calls, and reports whether that moved any.
func (g *group) sortResults() (moved bool) {
	if len(g.messages) < 3 {
		return false
	}
	place := map[string]int{}
	for i, call := range g.messages[0].Calls {
		place[call.ID] = i
	}
	byCall := func(a, b *service.Message) int { return cmp.Compare(place[a.CallID], place[b.CallID]) }
	moved = !slices.IsSortedFunc(g.messages[1:], byCall)
	slices.SortStableFunc(g.messages[1:], byCall)
	return moved
}

// A pageBuilder fills a transcript while that, as it will be sent, stays within its limits.
type pageBuilder struct {
	*transcript
	limit, bytes int
}

func (h *Handler) fillPage(t *transcript, events iter.Seq2[service.Event, error], start pageCursor, limit int) error {
	b := pageBuilder{t, limit, encodedSize(t) + cursorBytes}
	g := group{start: start, approvals: map[string]string{}}
	for e, err := range events {
		switch {
		case errors.Is(err, engine.ErrRewound):
			return notFound("place in this session: it was rewound since")
		case err != nil:
			return err
		case e.Kind == service.EventRestart:
			return notFound("place in this session: it was deleted since")
		case e.Message != nil && !g.takes(e.Message):
			if b.add(&g); t.More || len(t.Messages) == limit {
				t.More = true
				return nil
			}
			g = group{start: pageCursor{event: t.Cursor}, approvals: map[string]string{}}
		}
		e, _ = h.clientEvent(e) // a hidden event still moves the cursor
		g.add(&e)
	}
	b.add(&g)
	return nil
}

// add puts as much of g on the page as fits. The page's first message
// goes in whatever its size, or the client could never get past it.
func (b *pageBuilder) add(g *group) {
	moved := g.sortResults()
	b.Cursor = g.start.String()
	for i := g.start.sent; i < len(g.messages); i++ {
		b.bytes += encodedSize(g.messages[i]) + len(",")
		if len(b.Messages) == b.limit || len(b.Messages) > 0 && b.bytes > maxPageBytes {
			b.More = true
			return
		}
		b.Messages, b.Cursor = append(b.Messages, g.messages[i]), g.cursors[i]
		if moved && i+1 < len(g.messages) {
			b.Cursor = pageCursor{g.start.event, i + 1, len(g.messages)}.String()
		}
	}
}

func encodedSize(v any) int {
	data, _ := json.Marshal(v, jsonx.Lenient) // sending the page reports the error
	return len(data)
}
