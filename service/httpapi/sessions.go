package httpapi

import (
	"cmp"
	"errors"
	"net/http"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/service"
	"github.com/nanoagent/nanoagent/service/internal/engine"
	"github.com/nanoagent/nanoagent/store"
)

// key is the only place where a stored session's key is made, and always of the request's owner.
func (r request) key(id string) (nanoagent.Key, error) {
	return nanoagent.Key{Owner: r.owner, ID: id}, engine.CheckID("the session's id", id)
}

func inSession(serve func(*Handler, *reply, request, nanoagent.Key) error) func(*Handler, *reply, request) error {
	return func(h *Handler, w *reply, r request) error {
		key, err := r.key(r.PathValue("id"))
		if err != nil {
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
	ID      string            `json:"id"`
	Updated time.Time         `json:"updated"`
	Meta    map[string]string `json:"meta,omitempty"`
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
		meta, err := h.listedMeta(r.Context(), agent.Session(s.Key))
		if err != nil {
			return err
		}
		list.Sessions = append(list.Sessions, sessionInfo{s.Key.ID, s.Updated.UTC(), meta})
	}
	return w.json(http.StatusOK, list)
}

func (h *Handler) readSession(w *reply, r request, key nanoagent.Key) error {
	after, limit, err := r.page()
	if err != nil {
		return err
	}
	start, err := parsePageCursor(after)
	if err != nil {
		return err
	}
	status, err := h.runner.Status(r.Context(), key)
	if err != nil {
		return err
	}
	agent, err := h.runner.Agent(r.Context(), key.Owner)
	if err != nil {
		return err
	}
	reader, err := engine.NewReader(r.Context(), agent.Store, key, start.event)
	if err != nil {
		return err
	}
	t := transcript{ID: key.ID, Status: h.clientStatus(status)}
	if err := h.fillPage(&t, reader.StandingEvents(r.Context()), start, limit); err != nil {
		return err
	}
	if t.Cursor == "" && len(status.Turns)+len(status.Failed)+len(status.Meta) == 0 {
		return notFound("session")
	}
	return w.json(http.StatusOK, t)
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

		// Steering is no route of its own, so that whatever the host has put in front of this one covers it.
		Steer bool `json:"steer"`
	}
	if err := unmarshal(r.body, &body, json.RejectUnknownMembers(true)); err != nil {
		return err
	}
	if body.Steer && !h.opts.AllowSteering {
		return forbidden("this server does not steer: its host has not set Options.AllowSteering")
	}
	if _, err := h.runner.Agent(r.Context(), key.Owner); err != nil { // say so now, rather than accept and fail
		return err
	}
	m := nanoagent.User(body.Text)
	m.ID = cmp.Or(body.ID, r.Header.Get("Idempotency-Key"))
	for _, data := range body.Files {
		m.Parts = append(m.Parts, nanoagent.File(data))
	}
	msgs, submit := []nanoagent.Message{m}, h.runner.Send
	if err := h.addMeta(r, msgs); err != nil {
		return err
	}
	if body.Steer {
		submit = h.runner.Steer
	}
	id, err := submit(r.Context(), key, msgs)
	if err != nil {
		return err
	}
	return w.json(http.StatusAccepted, accepted{id})
}

func (h *Handler) resume(w *reply, r request, key nanoagent.Key) error {
	return w.accept(h.runner.Resume(r.Context(), key))
}

func (h *Handler) cancel(w *reply, r request, key nanoagent.Key) error {
	return w.accept(h.runner.Cancel(r.Context(), key))
}

func (h *Handler) reset(w *reply, r request, key nanoagent.Key) error {
	return w.accept(h.runner.Reset(r.Context(), key))
}

var errNoRewindOrFork = forbidden("this server does not rewind or fork: its host has not set Options.AllowRewindAndFork")

func (h *Handler) rewind(w *reply, r request, key nanoagent.Key) error {
	if !h.opts.AllowRewindAndFork {
		return errNoRewindOrFork
	}
	var body struct {
		TurnID string `json:"turn_id"`
	}
	if err := unmarshal(r.body, &body, json.RejectUnknownMembers(true)); err != nil {
		return err
	}
	if body.TurnID == "" {
		return invalid(`"turn_id" is missing or empty`)
	}
	return w.accept(explainNoTurn(h.runner.Rewind(r.Context(), key, body.TurnID)))
}

func (h *Handler) fork(w *reply, r request, key nanoagent.Key) error {
	if !h.opts.AllowRewindAndFork {
		return errNoRewindOrFork
	}
	var body struct {
		To     string `json:"to"`
		TurnID string `json:"turn_id"`
	}
	if err := unmarshal(r.body, &body, json.RejectUnknownMembers(true)); err != nil {
		return err
	}
	if body.To == "" || body.To == "." || body.To == ".." { // no URL could name these
		return invalid(`"to" must be the id of the new session`)
	}
	to, err := r.key(body.To)
	if err != nil {
		return err
	}
	return w.accept(explainNoTurn(h.runner.Fork(r.Context(), key, to, body.TurnID)))
}

// explainNoTurn replaces the error's own words, which speak of resuming.
func explainNoTurn(err error) error {
	if errors.Is(err, nanoagent.ErrNoTurn) {
		return &apiError{http.StatusConflict, "no_turn", "the session has no such turn; a turn's id is that of its first message"}
	}
	return err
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
	after, err := parsePageCursor(cmp.Or(r.Header.Get("Last-Event-ID"), r.URL.Query().Get("after")))
	if err != nil {
		return err
	}
	for e, err := range h.runner.Follow(ctx, key, after.event) {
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
		e, visible := h.clientEvent(e)
		if !visible {
			continue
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
