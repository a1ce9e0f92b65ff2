package httpapi

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/jsonx"
	"github.com/nanoagent/nanoagent/service"
	"github.com/nanoagent/nanoagent/service/internal/engine"
	"github.com/nanoagent/nanoagent/store"
)

const (
	maxPage      = 1000
	maxPageBytes = 4 << 20
	cursorBytes  = 128 // more than any cursor takes
)

// inSession is the only place where a key is made, and always of the request's owner.
func inSession(serve func(*Handler, *reply, request, nanoagent.Key) error) func(*Handler, *reply, request) error {
	return func(h *Handler, w *reply, r request) error {
		key := nanoagent.Key{Owner: r.owner, ID: r.PathValue("id")}
		if err := engine.CheckID("the session's id", key.ID); err != nil {
			return err
		}
		return serve(h, w, r, key)
	}
}

func (r request) page() (after string, limit int, err error) {
	query := r.URL.Query()
	limit, err = strconv.Atoi(cmp.Or(query.Get("limit"), strconv.Itoa(maxPage)))
	if err != nil || limit < 1 || limit > maxPage {
		return "", 0, invalid("limit must be from 1 to %d", maxPage)
	}
	return query.Get("after"), limit, nil
}

type sessionList struct {
	Sessions []sessionInfo `json:"sessions"`
	More     bool          `json:"more"`
}

type sessionInfo struct {
	ID      string    `json:"id"`
	Updated time.Time `json:"updated"`
}

func (h *Handler) listSessions(w *reply, r request) error {
	after, limit, err := r.page()
	if err != nil {
		return err
	}
	agent, err := h.runner.Agent(r.Context(), r.owner)
	if err != nil {
		return err
	}
	sessions, err := store.ListPage(r.Context(), agent.Store, r.owner, after, limit+1) // one more tells whether there are more
	if err != nil {
		return err
	}
	list := sessionList{More: len(sessions) > limit}
	for _, s := range sessions[:min(limit, len(sessions))] {
		list.Sessions = append(list.Sessions, sessionInfo{s.Key.ID, s.Updated.UTC()})
	}
	return w.json(http.StatusOK, list)
}

type transcript struct {
	ID       string             `json:"id"`
	Status   service.Status     `json:"status"`
	Messages []*service.Message `json:"messages"`
	Cursor   string             `json:"cursor"`
	More     bool               `json:"more"`
}

func (h *Handler) readSession(w *reply, r request, key nanoagent.Key) error {
	after, limit, err := r.page()
	if err != nil {
		return err
	}
	t := transcript{ID: key.ID, Cursor: after}
	if t.Status, err = h.runner.Status(r.Context(), key); err != nil {
		return err
	}
	agent, err := h.runner.Agent(r.Context(), key.Owner)
	if err != nil {
		return err
	}
	reader, err := engine.NewReader(r.Context(), agent.Store, key, after)
	if err != nil {
		return err
	}
	if err := t.fill(r.Context(), reader, limit); err != nil {
		return err
	}
	if t.Cursor == "" && len(t.Status.Turns) == 0 && len(t.Status.Failed) == 0 {
		return notFound("session")
	}
	return w.json(http.StatusOK, t)
}

// fill adds messages while the page, as it will be sent, stays within maxPageBytes.
// The first goes in whatever its size, or the client could never get past it.
func (t *transcript) fill(ctx context.Context, reader *engine.Reader, limit int) error {
	size := encodedSize(t) + cursorBytes
	for e, err := range reader.Events(ctx) {
		switch {
		case err != nil:
			return err
		case e.Kind == service.EventRestart:
			return notFound("place in this session: it was deleted since")
		case e.Message != nil:
			size += encodedSize(e.Message) + len(",")
			if len(t.Messages) == limit || len(t.Messages) > 0 && size > maxPageBytes {
				t.More = true
				return nil
			}
			t.Messages = append(t.Messages, e.Message)
		}
		t.Cursor = e.Cursor
	}
	return nil
}

func encodedSize(v any) int {
	data, _ := json.Marshal(v, jsonx.Lenient) // sending the page reports the error
	return len(data)
}

func (h *Handler) deleteSession(w *reply, r request, key nanoagent.Key) error {
	ctx, cancel := r.until(h.chats)
	defer cancel()
	if err := h.runner.Delete(ctx, key); err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}

type accepted struct {
	TurnID string `json:"turn_id,omitempty"`
}

func (h *Handler) send(w *reply, r request, key nanoagent.Key) error {
	var body struct {
		ID    string   `json:"id"`
		Text  string   `json:"text"`
		Files [][]byte `json:"files"`
	}
	if err := unmarshal(r.body, &body, json.RejectUnknownMembers(true)); err != nil {
		return err
	}
	if _, err := h.runner.Agent(r.Context(), key.Owner); err != nil { // say so now, rather than accept and fail
		return err
	}
	m := nanoagent.User(body.Text)
	m.ID = cmp.Or(body.ID, r.Header.Get("Idempotency-Key"))
	for _, data := range body.Files {
		m.Parts = append(m.Parts, nanoagent.File(data))
	}
	id, err := h.runner.Send(r.Context(), key, []nanoagent.Message{m})
	if err != nil {
		return err
	}
	return w.json(http.StatusAccepted, accepted{id})
}

func (h *Handler) decide(w *reply, r request, key nanoagent.Key) error {
	var body struct {
		Decisions []struct {
			ID      string `json:"id"`
			Approve *bool  `json:"approve"`
			Note    string `json:"note"`
		} `json:"decisions"`
	}
	if err := unmarshal(r.body, &body, json.RejectUnknownMembers(true)); err != nil {
		return err
	}
	var decisions []nanoagent.Decision
	for _, d := range body.Decisions {
		if d.ID == "" || d.Approve == nil {
			return invalid(`each decision needs "id" and "approve"`)
		}
		decisions = append(decisions, nanoagent.Decision{ID: d.ID, Approve: *d.Approve, Note: d.Note})
	}
	if len(decisions) == 0 {
		return invalid(`"decisions" is missing or empty`)
	}
	return w.accept(h.runner.Resume(r.Context(), key, decisions...))
}

func (h *Handler) resume(w *reply, r request, key nanoagent.Key) error {
	return w.accept(h.runner.Resume(r.Context(), key))
}

func (h *Handler) cancel(w *reply, r request, key nanoagent.Key) error {
	return w.accept(h.runner.Cancel(r.Context(), key))
}

func (w *reply) accept(err error) error {
	if err != nil {
		return err
	}
	return w.json(http.StatusAccepted, accepted{})
}

func (h *Handler) follow(w *reply, r request, key nanoagent.Key) error {
	ctx, cancel := r.until(h.streams)
	defer cancel()
	defer w.keepAlive(cancel)()
	after := cmp.Or(r.Header.Get("Last-Event-ID"), r.URL.Query().Get("after"))
	for e, err := range h.runner.Follow(ctx, key, after) {
		if errors.Is(err, service.ErrInvalid) {
			return err
		}
		if err != nil {
			// An EventSource gives up on an error status, but comes back after a hang-up.
			if ctx.Err() == nil && !errors.Is(err, service.ErrClosed) {
				h.opts.Logger.ErrorContext(ctx, "event stream failed", "error", err)
			}
			return w.stream([]byte("retry: 1000\n\n"))
		}
		fields := "event: " + string(e.Kind) + "\n"
		if e.Cursor != "" || e.Kind == service.EventRestart {
			fields += "id: " + e.Cursor + "\n"
		}
		if err := w.event(fields, e); err != nil || r.Method == http.MethodHead {
			return err
		}
	}
	return nil
}
