package openai

import (
	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/codec"
	"github.com/nanoagent/nanoagent/internal/jsonx"
	"github.com/nanoagent/nanoagent/internal/text"
)

const maxCallID = 64

// responses is the Responses protocol, with nothing stored at the vendor.
// The signature of reasoning is its whole item; that of text or a call is an itemLabel.
type responses struct{ codec.Model }

// An itemLabel is what an item has besides its content.
type itemLabel struct {
	ID    string `json:"id,omitempty"`
	Phase string `json:"phase,omitempty"`
}

// Tool turns strict mode off, which would make optional fields required.
func (*responses) Tool(dst []byte, tool nanoagent.ToolSpec) []byte {
	return append(codec.AppendTool(append(dst, `{"type":"function",`...), tool, "parameters"), `,"strict":false}`...)
}

func (r *responses) Head(dst []byte, instructions string, tools []byte) []byte {
	dst = codec.Append(dst, `{"model":`, r.Name)
	if len(tools) > 0 {
		dst = append(append(append(dst, `,"tools":[`...), tools...), ']')
	}
	if !text.Blank(instructions) {
		dst = codec.Append(dst, `,"instructions":`, instructions)
	}
	return append(dst, `,"input":[`...)
}

func (r *responses) ModelTurn(dst []byte, msgs []nanoagent.Message) []byte {
	for i := range msgs {
		dst = r.assistant(dst, &msgs[i])
	}
	return dst
}

func (r *responses) UserTurn(dst []byte, msgs []nanoagent.Message) []byte {
	for i := range msgs {
		if m := &msgs[i]; m.Role == nanoagent.RoleTool {
			dst = codec.Append(dst, `,{"type":"function_call_output","call_id":`, r.CallID(m.CallID, maxCallID))
			dst = append(codec.Append(dst, `,"output":`, codec.ResultText(m)), '}')
		}
	}
	parts := codec.UserParts(msgs)
	if len(parts) == 0 {
		return dst
	}
	dst = append(dst, `,{"type":"message","role":"user","content":`...)
	start := len(dst)
	for _, p := range codec.Paragraphs(parts) {
		switch {
		case !codec.IsFile(p):
			dst = codec.Append(dst, `,{"type":"input_text","text":`, p.Text)
		case codec.IsImage(&p):
			dst = appendDataURL(dst, `,{"type":"input_image","detail":"auto","image_url":`, &p)
		default:
			dst = appendDataURL(dst, `,{"type":"input_file","filename":"document.pdf","file_data":`, &p)
		}
		dst = append(dst, '}')
	}
	return append(codec.CloseArray(dst, start), '}')
}

// assistant appends a message's items. OpenAI refuses reasoning without the
// item that followed it, and that item's id without the reasoning.
func (r *responses) assistant(dst []byte, m *nanoagent.Message) []byte {
	reasoned := false
	for i := range m.Parts {
		p := &m.Parts[i]
		signature := r.Signature(m, p)
		var label itemLabel
		if signature != "" && p.Kind != nanoagent.PartReasoning {
			_ = jsonx.Unmarshal([]byte(signature), &label) // the item is valid without one
		}
		if !reasoned {
			label.ID = ""
		}
		switch {
		case p.Kind == nanoagent.PartReasoning && signature != "":
			item, ok := jsonx.Object([]byte(signature))
			if ok && codec.Answers(m.Parts[i:]) {
				dst, reasoned = append(append(dst, ','), item...), true
			}
		case p.Call != nil:
			dst = codec.Append(dst, `,{"type":"function_call","call_id":`, r.CallID(p.Call.ID, maxCallID))
			dst = codec.Append(dst, `,"name":`, p.Call.Name)
			dst = label.close(codec.Append(dst, `,"arguments":`, codec.Args(p.Call)))
		case codec.Says(p) && label.ID != "":
			dst = codec.Append(dst, `,{"type":"message","role":"assistant","status":"completed","content":[{"type":"output_text","text":`, p.Text)
			dst = label.close(append(dst, `,"annotations":[]}]`...))
		case codec.Says(p):
			dst = label.close(codec.Append(dst, `,{"type":"message","role":"assistant","content":`, p.Text))
		}
	}
	return dst
}

func (l itemLabel) close(dst []byte) []byte {
	if l.ID != "" {
		dst = codec.Append(dst, `,"id":`, l.ID)
	}
	if l.Phase != "" {
		dst = codec.Append(dst, `,"phase":`, l.Phase)
	}
	return append(dst, '}')
}
