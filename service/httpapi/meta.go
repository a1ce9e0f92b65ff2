package httpapi

import (
	"fmt"
	"slices"

	"github.com/nanoagent/nanoagent"
)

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
