package anthropic

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/codec"
	"github.com/nanoagent/nanoagent/internal/text"
	"github.com/nanoagent/nanoagent/internal/transport"
	"github.com/nanoagent/nanoagent/provider/catalog"
)

const (
	ephemeral   = `{"type":"ephemeral"}`
	maxCallID   = 64
	minBudget   = 1024
	maxOptional = 24 // fields in a schema for constrained decoding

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

func (a *messages) Settings(f *codec.Fields, req *nanoagent.Request) transport.Call {
	limit := cmp.Or(max(req.Settings.MaxTokens, 0), a.defaultLimit(req.Settings))
	f.Int("max_tokens", limit)
	thinks, output := a.thinking(f, req, limit)
	if t := a.Temperature(req.Settings); t != "" && !thinks {
		f.Raw("temperature", t)
	}
	switch mode, tool := a.ToolChoice(req, !thinks); {
	case tool != "":
		f.Raw("tool_choice", `{"type":"tool","name":`+codec.Quote(tool)+`}`)
	case mode == "required":
		f.Raw("tool_choice", `{"type":"any"}`)
	case mode != "":
		f.Raw("tool_choice", `{"type":"`+mode+`"}`)
	}
	if schema := a.AnswerSchema(req); schema != "" {
		if ok, optional := codec.Strict(schema); ok && optional <= maxOptional {
			output = append(output, `"format":{"type":"json_schema","schema":`+schema+`}`)
		}
	}
	if len(output) > 0 {
		f.Raw("output_config", "{"+strings.Join(output, ",")+"}")
	}
	f.Raw("cache_control", ephemeral)
	if req.OnDelta != nil {
		f.Raw("stream", "true")
	}
	return transport.Call{Path: "/v1/messages", Stream: req.OnDelta != nil}
}

// defaultLimit is the max_tokens that the protocol demands: room for a long file, within what the model allows.
func (a *messages) defaultLimit(s nanoagent.Settings) int {
	switch {
	case a.Has(catalog.ShortReplies):
		return 4096
	case a.Has(catalog.AdaptiveThinking) || a.Thinks(s):
		return 32000
	default:
		return 16384
	}
}

// thinking adds the field of that name, and returns whether it is on and the members for output_config.
func (a *messages) thinking(f *codec.Fields, req *nanoagent.Request, limit int) (on bool, output []string) {
	effort := req.Settings.ReasoningEffort
	switch {
	case effort == "":
		return false, nil
	case effort == "none":
		f.Raw("thinking", `{"type":"disabled"}`)
		return false, nil
	case a.Has(catalog.AdaptiveThinking):
		if effort == "minimal" {
			effort = "low"
		}
		f.Raw("thinking", `{"type":"adaptive","display":"summarized"}`)
		return true, []string{`"effort":` + codec.Quote(effort)}
	case limit <= minBudget || a.turnBeganUnsigned(req.Messages):
		return false, nil
	default:
		budget := max(min(codec.ThinkingBudget(effort), limit*3/4), minBudget)
		f.Raw("thinking", `{"type":"enabled","budget_tokens":`+strconv.Itoa(budget)+`}`)
		return true, nil
	}
}

// turnBeganUnsigned reports whether the history ends in a tool loop that began without this
// model's thinking, as after a change of vendor. A thinking budget is refused until that loop ends.
func (a *messages) turnBeganUnsigned(msgs []nanoagent.Message) bool {
	unsigned := false
	for i := len(msgs) - 1; i >= 0; i-- {
		m := &msgs[i]
		if m.Role == nanoagent.RoleUser && i > 0 && msgs[i-1].Role == nanoagent.RoleAssistant {
			break
		}
		if m.Role == nanoagent.RoleAssistant {
			unsigned = len(m.Parts) == 0 || a.Signature(m, &m.Parts[0]) == ""
		}
	}
	return unsigned
}
