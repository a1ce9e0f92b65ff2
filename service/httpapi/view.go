package httpapi

import (
	"slices"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/service"
)

// A runner gives the host's view of a session. The functions here return a client's, and change no original.

// clientWaits returns the waits that a client may see and settle.
func clientWaits(waits []nanoagent.Pending) (list []nanoagent.Pending) {
	for _, p := range waits {
		if p.Kind == nanoagent.PendingApproval || p.Kind == nanoagent.PendingClient {
			list = append(list, p)
		}
	}
	return list
}

func awaitsResult(p nanoagent.Pending) bool { return p.Kind != nanoagent.PendingApproval }

func bringsResult(d nanoagent.Decision) bool { return d.Result != nil || d.Error != "" }

// clientDecisions returns the decisions on approvals. One that brings a
// result is left out, since it does not say whether its wait was the host's.
func clientDecisions(decisions []nanoagent.Decision) (list []nanoagent.Decision) {
	for _, d := range decisions {
		if d.Time = (time.Time{}); !bringsResult(d) {
			list = append(list, d)
		}
	}
	return list
}

func (h *Handler) clientMeta(meta map[string]string) (shown map[string]string) {
	for name, value := range meta {
		if slices.Contains(h.opts.ReadableMeta, name) || slices.Contains(h.opts.WritableMeta, name) {
			if shown == nil {
				shown = map[string]string{}
			}
			shown[name] = value
		}
	}
	return shown
}

func (h *Handler) clientStatus(s service.Status) service.Status {
	s.Pending, s.Background, s.Meta = clientWaits(s.Pending), clientWaits(s.Background), h.clientMeta(s.Meta)
	return s
}

// clientEvent also reports whether there is anything in the event for a client.
func (h *Handler) clientEvent(e service.Event) (_ service.Event, visible bool) {
	if e.Message != nil {
		m := *e.Message
		m.Meta = h.clientMeta(m.Meta)
		e.Message = &m
	}
	if e.Status != nil {
		e.Status = new(h.clientStatus(*e.Status))
	}
	aboutWaits := len(e.Pending)+len(e.Decisions) > 0
	e.Pending, e.Decisions = clientWaits(e.Pending), clientDecisions(e.Decisions)
	return e, !aboutWaits || len(e.Pending)+len(e.Decisions) > 0
}
