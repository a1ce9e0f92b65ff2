package gemini

import (
	"slices"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/codec"
	"github.com/nanoagent/nanoagent/internal/text"
	"github.com/nanoagent/nanoagent/provider/catalog"
)

// generate is the generateContent protocol. A part's signature is its thoughtSignature.
type generate struct{ codec.Model }

func (*generate) Tool(dst []byte, tool nanoagent.ToolSpec) []byte {
	return append(codec.AppendTool(append(dst, '{'), tool, "parametersJsonSchema"), '}')
}

func (*generate) Head(dst []byte, instructions string, tools []byte) []byte {
	dst = append(dst, '{')
	if len(tools) > 0 {
		dst = append(append(append(dst, `"tools":[{"functionDeclarations":[`...), tools...), "]}],"...)
	}
	if !text.Blank(instructions) {
		dst = append(codec.Append(dst, `"systemInstruction":{"parts":[{"text":`, instructions), "}]},"...)
	}
	return append(dst, `"contents":[`...)
}

func (g *generate) ModelTurn(dst []byte, msgs []nanoagent.Message) []byte {
	return codec.AppendMessage(dst, `,{"role":"model","parts":`, func(dst []byte) []byte {
		for i := range msgs {
			dst = g.modelParts(dst, &msgs[i])
		}
		return dst
	})
}

// UserTurn gives the results a content of their own. Gemini refuses one in which anything follows them.
func (g *generate) UserTurn(dst []byte, msgs []nanoagent.Message) []byte {
	const open = `,{"role":"user","parts":`
	var said []nanoagent.Message
	dst = codec.AppendMessage(dst, open, func(dst []byte) []byte {
		for i := range msgs {
			m := &msgs[i]
			nested := m.Role == nanoagent.RoleTool && g.canNestFiles(m)
			if m.Role == nanoagent.RoleTool {
				dst = appendResult(dst, m, nested)
			}
			if !nested {
				said = append(said, *m)
			}
		}
		return dst
	})
	return codec.AppendMessage(dst, open, func(dst []byte) []byte {
		for _, p := range codec.Paragraphs(codec.UserParts(said)) {
			if codec.IsFile(p) {
				dst = appendFile(dst, &p)
			} else {
				dst = append(codec.Append(dst, `,{"text":`, p.Text), '}')
			}
		}
		return dst
	})
}

// canNestFiles reports whether a result's files can go inside it. That began with
// Gemini 3, as signed calls did, and does not cover GIF.
func (g *generate) canNestFiles(m *nanoagent.Message) bool {
	return g.Has(catalog.SignedCalls) && !slices.ContainsFunc(m.Parts, func(p nanoagent.Part) bool { return p.MediaType == "image/gif" })
}

func appendResult(dst []byte, m *nanoagent.Message, withFiles bool) []byte {
	dst = codec.Append(codec.Append(dst, `,{"functionResponse":{"id":`, m.CallID), `,"name":`, m.ToolName)
	field := `,"response":{"output":`
	if m.IsError {
		field = `,"response":{"error":`
	}
	dst = append(codec.Append(dst, field, codec.ResultText(m)), '}')
	if withFiles && slices.ContainsFunc(m.Parts, codec.IsFile) {
		dst = append(dst, `,"parts":`...)
		start := len(dst)
		for _, p := range m.Parts {
			if codec.IsFile(p) {
				dst = appendFile(dst, &p)
			}
		}
		dst = codec.CloseArray(dst, start)
	}
	return append(dst, "}}"...)
}

func appendFile(dst []byte, p *nanoagent.Part) []byte {
	dst = codec.Append(dst, `,{"inlineData":{"mimeType":`, p.MediaType)
	return append(codec.AppendBase64(dst, `,"data":`, "", p.Data), "}}"...)
}

func (g *generate) modelParts(dst []byte, m *nanoagent.Message) []byte {
	firstCall := true
	for i := range m.Parts {
		p := &m.Parts[i]
		signature := g.Signature(m, p)
		switch {
		case p.Call != nil:
			dst = codec.Append(codec.Append(dst, `,{"functionCall":{"id":`, p.Call.ID), `,"name":`, p.Call.Name)
			dst = append(append(append(dst, `,"args":`...), codec.Args(p.Call)...), '}')
			if signature == "" && firstCall && g.Has(catalog.SignedCalls) { // of parallel calls, only the first is signed
				signature = codec.SkipSignature
			}
			firstCall = false
		case p.Kind == nanoagent.PartReasoning && signature != "":
			dst = codec.Append(dst, `,{"thought":true,"text":`, p.Text)
		case codec.Says(p) || signature != "":
			dst = codec.Append(dst, `,{"text":`, p.Text)
		default:
			continue
		}
		if signature != "" {
			dst = codec.Append(dst, `,"thoughtSignature":`, signature)
		}
		dst = append(dst, '}')
	}
	return dst
}
