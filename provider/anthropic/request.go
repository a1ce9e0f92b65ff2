package anthropic

import (
	"slices"
	"strings"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/codec"
	"github.com/nanoagent/nanoagent/internal/text"
	"github.com/nanoagent/nanoagent/provider/catalog"
)

const (
	ephemeral = `{"type":"ephemeral"}`
	maxCallID = 64

	// The signature of reasoning is one of these and then the vendor's own value.
	signedBy   = "signature:"
	redactedAs = "redacted:"
)

// messages is the Messages protocol.
type messages struct{ codec.Model }

func (*messages) Tool(dst []byte, tool nanoagent.ToolSpec) []byte {
	return append(codec.AppendTool(append(dst, '{'), tool, "input_schema"), '}')
}

// Head marks its own end for caching, so that conversations share it. The mark
// at the end of the history is the request's cache_control, which leaves the messages as they were.
func (a *messages) Head(dst []byte, instructions string, tools []byte) []byte {
	const mark = `,"cache_control":` + ephemeral + `}]`
	dst = codec.Append(dst, `{"model":`, a.Name)
	if len(tools) > 0 {
		dst = append(append(dst, `,"tools":[`...), tools...)
		if text.Blank(instructions) {
			dst = append(dst[:len(dst)-1], mark...)
		} else {
			dst = append(dst, ']')
		}
	}
	if !text.Blank(instructions) {
		dst = append(codec.Append(dst, `,"system":[{"type":"text","text":`, instructions), mark...)
	}
	return append(dst, `,"messages":[`...)
}

func (a *messages) ModelTurn(dst []byte, msgs []nanoagent.Message) []byte {
	return codec.AppendMessage(dst, `,{"role":"assistant","content":`, func(dst []byte) []byte {
		for i := range msgs {
			dst = a.assistantBlocks(dst, &msgs[i])
		}
		return dst
	})
}

func (a *messages) UserTurn(dst []byte, msgs []nanoagent.Message) []byte {
	return codec.AppendMessage(dst, `,{"role":"user","content":`, func(dst []byte) []byte { return a.userBlocks(dst, msgs) })
}

// userBlocks puts the results first, as the protocol demands.
func (a *messages) userBlocks(dst []byte, msgs []nanoagent.Message) []byte {
	var said []nanoagent.Part
	for i := range msgs {
		m := &msgs[i]
		if m.Role != nanoagent.RoleTool {
			said = append(said, m.Parts...)
			continue
		}
		dst = codec.Append(dst, `,{"type":"tool_result","tool_use_id":`, a.CallID(m.CallID, maxCallID))
		if m.IsError {
			dst = append(dst, `,"is_error":true`...)
		}
		if slices.ContainsFunc(m.Parts, codec.IsFile) {
			dst = append(dst, `,"content":`...)
			start := len(dst)
			dst = codec.CloseArray(appendContent(dst, m.Parts), start)
		} else {
			dst = codec.Append(dst, `,"content":`, codec.ResultText(m))
		}
		dst = append(dst, '}')
	}
	return appendContent(dst, said)
}

func appendContent(dst []byte, parts []nanoagent.Part) []byte {
	for _, p := range codec.Paragraphs(parts) {
		if !codec.IsFile(p) {
			dst = append(codec.Append(dst, `,{"type":"text","text":`, p.Text), '}')
			continue
		}
		kind := "document"
		if codec.IsImage(&p) {
			kind = "image"
		}
		dst = codec.Append(codec.Append(dst, `,{"type":`, kind), `,"source":{"type":"base64","media_type":`, p.MediaType)
		dst = append(codec.AppendBase64(dst, `,"data":`, "", p.Data), "}}"...)
	}
	return dst
}

func (a *messages) assistantBlocks(dst []byte, m *nanoagent.Message) []byte {
	for i := range m.Parts {
		p := &m.Parts[i]
		signature := a.Signature(m, p)
		if data, ok := strings.CutPrefix(signature, redactedAs); ok {
			dst = codec.Append(dst, `,{"type":"redacted_thinking","data":`, data)
		} else if signature, ok := strings.CutPrefix(signature, signedBy); ok {
			dst = codec.Append(codec.Append(dst, `,{"type":"thinking","thinking":`, p.Text), `,"signature":`, signature)
		} else if p.Kind == nanoagent.PartReasoning && a.Wrote(m) && a.Has(catalog.ReasoningOnCalls) { // which sign nothing, and want it back
			dst = codec.Append(dst, `,{"type":"thinking","signature":"","thinking":`, p.Text)
		} else if p.Call != nil {
			dst = codec.Append(codec.Append(dst, `,{"type":"tool_use","id":`, a.CallID(p.Call.ID, maxCallID)), `,"name":`, p.Call.Name)
			dst = append(append(dst, `,"input":`...), codec.Args(p.Call)...)
		} else if codec.Says(p) {
			dst = codec.Append(dst, `,{"type":"text","text":`, p.Text)
		} else {
			continue
		}
		dst = append(dst, '}')
	}
	return dst
}
