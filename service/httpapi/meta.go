package httpapi

import (
	"context"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/text"
)

// maxMetaBytes bounds a value that a client sets, which goes into every listing, status and checkpoint.
const maxMetaBytes = 1024

// addMeta gives the host's Meta to the user's newest message, which makes it that of the turn.
func (h *Handler) addMeta(r request, msgs []nanoagent.Message) error {
	if h.opts.MessageMeta == nil {
		return nil
	}
	meta, err := h.opts.MessageMeta(r.Request)
	if err != nil {
		return fmt.Errorf("Options.MessageMeta: %w", err)
	}
	for i, m := range slices.Backward(msgs) {
		if m.Role == nanoagent.RoleUser {
			msgs[i].Meta = meta
			break
		}
	}
	return nil
}

func (h *Handler) setMeta(w *reply, r request, key nanoagent.Key) error {
	var body struct {
		Meta map[string]string `json:"meta"`
	}
	if err := unmarshal(r.body, &body, json.RejectUnknownMembers(true)); err != nil {
		return err
	}
	if len(body.Meta) == 0 {
		return invalid(`"meta" is missing or empty`)
	}
	for name, value := range body.Meta {
		if !slices.Contains(h.opts.WritableMeta, name) {
			return forbidden(fmt.Sprintf("a client may not set %q: it is not in Options.WritableMeta", text.Short(name, 100)))
		} else if len(value) > maxMetaBytes {
			return invalid("the value of %q is over %d bytes", name, maxMetaBytes)
		}
	}
	return w.accept(h.runner.SetMeta(r.Context(), key, body.Meta))
}

// listedMeta returns what a listing shows of a session's Meta. It reads the log only if any could be shown.
func (h *Handler) listedMeta(ctx context.Context, session *nanoagent.Session) (map[string]string, error) {
	if len(h.opts.ReadableMeta)+len(h.opts.WritableMeta) == 0 {
		return nil, nil
	}
	status, err := session.Status(ctx)
	if err != nil && ctx.Err() == nil { // One damaged log must not hide the others, nor keep its owner from deleting it.
		h.opts.Logger.WarnContext(ctx, "listing a session without its Meta", "error", err)
	}
	return h.clientMeta(status.Meta), ctx.Err()
}
