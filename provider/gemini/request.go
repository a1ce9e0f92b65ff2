package gemini

import (
	"strconv"
	"strings"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/codec"
	"github.com/nanoagent/nanoagent/internal/text"
	"github.com/nanoagent/nanoagent/internal/transport"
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

func (*generate) UserTurn(dst []byte, msgs []nanoagent.Message) []byte {
	return codec.AppendMessage(dst, `,{"role":"user","parts":`, func(dst []byte) []byte { return userParts(dst, msgs) })
}

func userParts(dst []byte, msgs []nanoagent.Message) []byte {
	for i := range msgs {
		if m := &msgs[i]; m.Role == nanoagent.RoleTool {
			dst = codec.Append(codec.Append(dst, `,{"functionResponse":{"id":`, m.CallID), `,"name":`, m.ToolName)
			field := `,"response":{"output":`
			if m.IsError {
				field = `,"response":{"error":`
			}
			dst = append(codec.Append(dst, field, codec.ResultText(m)), "}}}"...)
		}
	}
	for _, p := range codec.Paragraphs(codec.UserParts(msgs)) {
		if codec.IsFile(p) {
			dst = codec.Append(dst, `,{"inlineData":{"mimeType":`, p.MediaType)
			dst = append(codec.AppendBase64(dst, `,"data":`, "", p.Data), "}}"...)
		} else {
			dst = append(codec.Append(dst, `,{"text":`, p.Text), '}')
		}
	}
	return dst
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

func (g *generate) Settings(f *codec.Fields, req *nanoagent.Request) transport.Call {
	switch mode, tool := g.ToolChoice(req, true); {
	case tool != "":
		f.Raw("toolConfig", `{"functionCallingConfig":{"mode":"ANY","allowedFunctionNames":[`+codec.Quote(tool)+`]}}`)
	case mode == "required":
		f.Raw("toolConfig", `{"functionCallingConfig":{"mode":"ANY"}}`)
	case mode != "":
		f.Raw("toolConfig", `{"functionCallingConfig":{"mode":"`+strings.ToUpper(mode)+`"}}`)
	}
	if config := g.config(req); len(config) > 0 {
		f.Raw("generationConfig", "{"+strings.Join(config, ",")+"}")
	}
	model := "/models/" + strings.TrimPrefix(g.Name, "models/")
	if req.OnDelta != nil {
		return transport.Call{Path: model + ":streamGenerateContent", Query: "alt=sse", Stream: true}
	}
	return transport.Call{Path: model + ":generateContent"}
}

func (g *generate) config(req *nanoagent.Request) (members []string) {
	s := req.Settings
	if s.MaxTokens > 0 {
		members = append(members, `"maxOutputTokens":`+strconv.Itoa(s.MaxTokens))
	}
	if t := g.Temperature(s); t != "" {
		members = append(members, `"temperature":`+t)
	}
	if s.ReasoningEffort != "" {
		members = append(members, `"thinkingConfig":{`+g.thinking(s.ReasoningEffort)+`}`)
	}
	// A recursive schema is taken only in some forms, and a forced call rules a JSON reply out.
	mode, _ := g.ToolChoice(req, true)
	if schema := g.AnswerSchema(req); schema != "" && mode != "required" && !strings.Contains(schema, `"$ref"`) {
		members = append(members, `"responseMimeType":"application/json","responseJsonSchema":`+schema)
	}
	return members
}

func (g *generate) thinking(effort string) string {
	switch {
	case effort == "none":
		return `"thinkingBudget":0`
	case g.Has(catalog.AdaptiveThinking):
		return `"includeThoughts":true,"thinkingLevel":` + codec.Quote(strings.ToUpper(effort))
	default:
		return `"includeThoughts":true,"thinkingBudget":` + strconv.Itoa(codec.ThinkingBudget(effort))
	}
}
