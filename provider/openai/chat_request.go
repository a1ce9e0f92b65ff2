package openai

import (
	"slices"
	"strings"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/codec"
	"github.com/nanoagent/nanoagent/internal/jsonx"
	"github.com/nanoagent/nanoagent/internal/text"
	"github.com/nanoagent/nanoagent/provider/catalog"
)

// Reasoning goes back in the form it came in. Its signature is one of these,
// or an object that holds reasoning_details. A call's is its extra_content.
const (
	inReasoningContent = "reasoning_content"
	inReasoning        = "reasoning"
	inContent          = "content"
)

const ephemeral = `{"type":"ephemeral"}`

// chat is the Chat Completions protocol.
type chat struct{ codec.Model }

func (*chat) Tool(dst []byte, tool nanoagent.ToolSpec) []byte {
	return append(codec.AppendTool(append(dst, `{"type":"function","function":{`...), tool, "parameters"), "}}"...)
}

func (c *chat) Head(dst []byte, instructions string, tools []byte) []byte {
	dst = codec.Append(dst, `{"model":`, c.Name)
	if len(tools) > 0 {
		dst = append(append(append(dst, `,"tools":[`...), tools...), ']')
	}
	dst = append(dst, `,"messages":[`...)
	switch {
	case text.Blank(instructions):
		return dst
	case c.Has(catalog.CacheControl): // a mark of its own lets conversations share this much
		dst = codec.Append(dst, `{"role":"system","content":[{"type":"text","text":`, instructions)
		return append(dst, `,"cache_control":`+ephemeral+`}]}`...)
	default:
		return append(codec.Append(dst, `{"role":"system","content":`, instructions), '}')
	}
}

func (c *chat) ModelTurn(dst []byte, msgs []nanoagent.Message) []byte {
	for i := range msgs {
		dst = c.assistant(dst, &msgs[i])
	}
	return dst
}

func (c *chat) UserTurn(dst []byte, msgs []nanoagent.Message) []byte {
	for i := range msgs {
		if m := &msgs[i]; m.Role == nanoagent.RoleTool {
			dst = codec.Append(dst, `,{"role":"tool","tool_call_id":`, c.CallID(m.CallID, 0))
			if c.Has(catalog.SignedCalls) { // Gemini pairs a result with its call by name
				dst = codec.Append(dst, `,"name":`, m.ToolName)
			}
			dst = append(codec.Append(dst, `,"content":`, codec.ResultText(m)), '}')
		}
	}
	parts := codec.UserParts(msgs)
	if len(parts) == 0 {
		return dst
	}
	if msgs[0].Role == nanoagent.RoleTool && c.Has(catalog.NoUserAfterTool) {
		dst = append(dst, `,{"role":"assistant","content":"(I have the results.)"}`...)
	}
	return append(c.userContent(append(dst, `,{"role":"user","content":`...), parts), '}')
}

func (c *chat) userContent(dst []byte, parts []nanoagent.Part) []byte {
	if c.Has(catalog.StringContent) || !slices.ContainsFunc(parts, codec.IsFile) {
		for i, p := range parts {
			if codec.IsFile(p) {
				parts[i] = nanoagent.Text("[An attached " + p.MediaType + " file is left out here: this model takes only text. Say so if it matters.]")
			}
		}
		return jsonx.AppendString(dst, nanoagent.Message{Parts: parts}.Text())
	}
	start := len(dst)
	for i := range parts {
		switch p := &parts[i]; {
		case !codec.IsFile(*p):
			dst = append(codec.Append(dst, `,{"type":"text","text":`, p.Text), '}')
		case codec.IsImage(p):
			dst = append(appendDataURL(dst, `,{"type":"image_url","image_url":{"url":`, p), "}}"...)
		case c.Has(catalog.DocumentURL):
			dst = append(appendDataURL(dst, `,{"type":"document_url","document_url":`, p), '}')
		default:
			dst = append(appendDataURL(dst, `,{"type":"file","file":{"filename":"document.pdf","file_data":`, p), "}}"...)
		}
	}
	return codec.CloseArray(dst, start)
}

func (c *chat) assistant(dst []byte, m *nanoagent.Message) []byte {
	said, calls := m.Text(), slices.ContainsFunc(m.Parts, func(p nanoagent.Part) bool { return p.Call != nil })
	var reasoning, form string
	if c.Wrote(m) {
		reasoning = m.Reasoning()
		if i := slices.IndexFunc(m.Parts, func(p nanoagent.Part) bool { return p.Kind == nanoagent.PartReasoning }); i >= 0 {
			form = c.Signature(m, &m.Parts[i])
		}
	}
	dst = append(dst, `,{"role":"assistant","content":`...)
	if form == inContent {
		dst = append(codec.Append(dst, `[{"type":"thinking","thinking":[{"type":"text","text":`, reasoning), "}]}"...)
		if said != "" {
			dst = append(codec.Append(dst, `,{"type":"text","text":`, said), '}')
		}
		dst = append(dst, ']')
	} else if said == "" && !c.Has(catalog.StringContent) {
		dst = append(dst, "null"...)
	} else {
		dst = jsonx.AppendString(dst, said)
	}
	if !c.Has(catalog.NoReasoningHistory) {
		dst = c.reasoning(dst, reasoning, form, calls)
	}
	if calls {
		dst = c.calls(append(dst, `,"tool_calls":`...), m)
	}
	return append(dst, '}')
}

func (c *chat) reasoning(dst []byte, reasoning, form string, calls bool) []byte {
	if form == inReasoningContent || calls && c.Has(catalog.ReasoningOnCalls) {
		dst = codec.Append(dst, `,"reasoning_content":`, reasoning)
	} else if form == inReasoning {
		dst = codec.Append(dst, `,"reasoning":`, reasoning)
	}
	if strings.HasPrefix(form, "{") {
		if members, _ := jsonx.Object([]byte(form)); len(members) > len("{}") {
			dst = append(append(dst, ','), members[1:len(members)-1]...)
		}
	}
	return dst
}

func (c *chat) calls(dst []byte, m *nanoagent.Message) []byte {
	start := len(dst)
	for i := range m.Parts {
		p := &m.Parts[i]
		if p.Call == nil {
			continue
		}
		first := len(dst) == start
		dst = codec.Append(dst, `,{"id":`, c.CallID(p.Call.ID, 0))
		dst = codec.Append(dst, `,"type":"function","function":{"name":`, p.Call.Name)
		dst = append(codec.Append(dst, `,"arguments":`, codec.Args(p.Call)), '}')
		if signature := c.Signature(m, p); signature != "" {
			extra, _ := jsonx.Object([]byte(signature))
			dst = append(append(dst, `,"extra_content":`...), extra...)
		} else if first && c.Has(catalog.SignedCalls) && !c.signed(m) {
			dst = append(dst, `,"extra_content":{"google":{"thought_signature":"`+codec.SkipSignature+`"}}`...)
		}
		dst = append(dst, '}')
	}
	return codec.CloseArray(dst, start)
}

// signed reports whether m carries signed reasoning of this model's, as a gateway passes it on.
func (c *chat) signed(m *nanoagent.Message) bool {
	return slices.ContainsFunc(m.Parts, func(p nanoagent.Part) bool { return strings.HasPrefix(c.Signature(m, &p), "{") })
}
