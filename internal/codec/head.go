package codec

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/jsonx"
)

// headFor returns the run's head if it still fits, or else the provider's latest, or else a new one.
func (p *Provider) headFor(req *nanoagent.Request, kept *head) (*head, error) {
	var alike *head // it has the same tools
	for _, old := range [...]*head{kept, p.latest.Load()} {
		if old != nil && slices.EqualFunc(old.specs, req.Tools, sameTool) {
			if alike = old; old.instructions == req.Instructions {
				return old, nil
			}
		}
	}
	h := &head{instructions: req.Instructions}
	if alike != nil {
		h.specs, h.tools = alike.specs, alike.tools
	} else if err := h.setTools(p.format, &p.rules, req.Tools); err != nil {
		return nil, err
	}
	h.json = exact(func(dst []byte) []byte { return p.format.Head(dst, h.instructions, h.tools) })
	p.latest.Store(h)
	return h, nil
}

// setTools encodes the tools, each with its schema in the form that vendors take.
func (h *head) setTools(f Format, m *Model, tools []nanoagent.ToolSpec) (err error) {
	h.specs = make([]nanoagent.ToolSpec, len(tools))
	h.tools = bytes.TrimPrefix(exact(func(dst []byte) []byte {
		for i, tool := range tools {
			h.specs[i] = nanoagent.ToolSpec{Name: tool.Name, Description: tool.Description, Schema: bytes.Clone(tool.Schema)}
			var ok bool
			if tool.Schema, ok = jsonx.Object(tool.Schema); !ok {
				err = fmt.Errorf("the schema of the tool %q is not a JSON object", tool.Name)
			}
			tool.Schema = m.wireSchema(tool.Schema, false)
			dst = f.Tool(append(dst, ','), tool)
		}
		return dst
	}), []byte(","))
	return err
}
