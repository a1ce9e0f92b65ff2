package openai

import "github.com/nanoagent/nanoagent/internal/codec"

// A callPreviewer shows arguments while their fragments arrive. Unlike assemble it cannot look
// ahead, so it stops for good at the first fragment whose labels leave a doubt about its call.
type callPreviewer struct {
	byID, byIndex map[string]*previewedCall
	latest        *fragment
	current       *previewedCall // that latest belongs to
	stopped       bool
}

type previewedCall struct {
	index, name string
	preview     *codec.Preview
	brackets    bracketCounter
}

// show passes on the piece of arguments that has just been added to f.
func (p *callPreviewer) show(r *codec.Reply, f *fragment, piece string) {
	if p.stopped || r.Request.OnDelta == nil {
		return
	}
	if f != p.latest {
		p.latest, p.current = f, p.callOf(r, f)
	}
	if p.stopped = p.current == nil; p.stopped {
		return
	}
	// What follows whole arguments is an echo, or a call that has no labels of its own.
	if !p.current.brackets.whole() {
		p.current.brackets.add(piece)
		p.current.preview.Show(piece)
	}
}

// callOf returns the call that f begins or continues, or nil if that is not certain.
func (p *callPreviewer) callOf(r *codec.Reply, f *fragment) *previewedCall {
	c := p.byID[f.id]
	if f.id == "" {
		c = p.byIndex[f.index]
	} else if c == nil {
		return p.begin(r, f)
	}
	if c == nil || f.name != "" && f.name != c.name || f.index != "" && f.index != c.index {
		return nil
	}
	return c
}

func (p *callPreviewer) begin(r *codec.Reply, f *fragment) *previewedCall {
	if earlier := p.byIndex[f.index]; f.name == "" || earlier != nil && !earlier.brackets.whole() {
		return nil
	}
	if p.byID == nil {
		p.byID, p.byIndex = map[string]*previewedCall{}, map[string]*previewedCall{}
	}
	c := &previewedCall{index: f.index, name: f.name, preview: r.Preview(f.id, f.name)}
	p.byID[f.id], p.byIndex[f.index] = c, c
	return c
}
