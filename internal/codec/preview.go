package codec

import (
	"cmp"

	"github.com/nanoagent/nanoagent"
)

// A Preview passes the arguments of one call to the caller as they arrive. A nil Preview shows nothing.
type Preview struct {
	onDelta func(nanoagent.Delta)
	call    nanoagent.ToolCall
	shown   bool
}

// Preview returns the preview of a call that has just begun. It returns nil if the call lacks
// a name or an id of its own. [Reply.Done] then shows it whole, under the id that it is given.
func (r *Reply) Preview(id, name string) *Preview {
	if r.Request.OnDelta == nil || id == "" || name == "" || r.previews[id] != nil {
		return nil
	}
	if r.previews == nil {
		r.previews = map[string]*Preview{}
	}
	r.previews[id] = &Preview{onDelta: r.Request.OnDelta, call: nanoagent.ToolCall{ID: id, Name: name}}
	return r.previews[id]
}

// Show passes on the next piece of the arguments, unless it may be a placeholder for them.
func (p *Preview) Show(piece string) {
	if p == nil || piece == "" || !p.shown && (piece == "{}" || piece == "null") {
		return
	}
	p.shown = true
	p.onDelta(nanoagent.Delta{Call: &p.call, Args: piece})
}

// showRemainingCalls shows, each in one piece, the finished calls of which nothing has been shown.
func (r *Reply) showRemainingCalls() {
	for _, call := range r.Message.ToolCalls() {
		if p := r.previews[call.ID]; call.Name != "" && (p == nil || !p.shown) {
			r.Request.OnDelta(nanoagent.Delta{Call: &nanoagent.ToolCall{ID: call.ID, Name: call.Name}, Args: cmp.Or(call.RawArgs, string(call.Args))})
		}
	}
}
