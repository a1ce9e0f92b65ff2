package nanoagent

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/nanoagent/nanoagent/internal/args"
	"github.com/nanoagent/nanoagent/internal/jsonx"
	"github.com/nanoagent/nanoagent/internal/media"
	"github.com/nanoagent/nanoagent/internal/text"
)

const (
	noOutput       = "(no output)"
	noReply        = "(I did not get to reply to this.)"
	outcomeUnknown = "the call was interrupted and its outcome is unknown: it may or may not have taken effect. Check before repeating it"
)

// An idSet holds the call ids of a history.
type idSet map[string]bool

func (s *idSet) add(id string) {
	if *s == nil {
		*s = idSet{}
	}
	(*s)[id] = true
}

func (s *idSet) addAll(msgs []Message) {
	for i := range msgs {
		for _, p := range msgs[i].Parts {
			if p.Call != nil {
				s.add(p.Call.ID)
			}
		}
	}
}

// claim returns id, or a replacement if it is empty or taken. The choice depends
// only on the history, so that the same history is always sent the same way.
func (s *idSet) claim(id string) string {
	id = text.Valid(id)
	base := cmp.Or(text.Head(id, 30), "call")
	for n := len(*s) + 1; id == "" || (*s)[id]; n++ {
		id = base + "_" + strconv.Itoa(n)
	}
	s.add(id)
	return id
}

// mend returns msgs with nothing blank and one result after each call. It leaves msgs alone.
func mend(msgs []Message, ids *idSet) ([]Message, error) {
	out := make([]Message, 0, len(msgs))
	for i, m := range msgs {
		switch m.Role {
		case RoleUser:
			if m.Parts = content(m.Parts); len(m.Parts) > 0 {
				out = append(out, m)
			}
		case RoleAssistant:
			asked := m.ToolCalls()
			if m, ok := settleReply(m, ids); ok {
				out = appendResults(append(out, m), asked, m.ToolCalls(), msgs[i+1:])
			}
		case RoleTool: // placed with its call, or dropped for want of one
		default:
			return nil, fmt.Errorf("message %d has the role %q: use user, assistant or tool, and Agent.Instructions for a system prompt", i, m.Role)
		}
	}
	return out, nil
}

// appendResults answers calls from the messages that follow them, which know them as asked.
func appendResults(out []Message, asked, calls []ToolCall, following []Message) []Message {
	if len(calls) == 0 {
		return out
	}
	results := map[string][]Message{}
	for _, m := range following {
		if m.Role == RoleAssistant {
			break
		}
		if m.Role == RoleTool {
			results[m.CallID] = append(results[m.CallID], m)
		}
	}
	for i, call := range calls {
		m := failure(call, outcomeUnknown)
		if found := results[asked[i].ID]; len(found) > 0 {
			m, results[asked[i].ID] = found[0], found[1:]
			m.CallID, m.ToolName, m.Parts = call.ID, call.Name, resultContent(m.Parts)
		}
		out = append(out, m)
	}
	return out
}

func failure(call ToolCall, why string) Message {
	m := ToolResult(call, "Error: "+why)
	m.IsError = true
	return m
}

// content returns a copy of the parts that a user or a tool can send.
func content(parts []Part) []Part {
	out := make([]Part, 0, len(parts))
	for _, p := range parts {
		if p.Kind == PartFile {
			if _, ok := media.Type(p.Data); ok {
				out = append(out, File(p.Data)) // vendors check the type against the bytes
			} else {
				out = append(out, Text("[A file was left out here: it is not a readable image or PDF.]"))
			}
		} else if (p.Kind == PartText || p.Kind == "") && !text.Blank(p.Text) {
			out = append(out, Text(text.Valid(p.Text)))
		}
	}
	return out
}

func resultContent(parts []Part) []Part {
	if parts = content(parts); len(parts) == 0 {
		return append(parts, Text(noOutput))
	}
	return parts
}

// settleReply puts a model's message in its final form, and reports whether it says anything.
func settleReply(m Message, ids *idSet) (_ Message, says bool) {
	parts := make([]Part, 0, len(m.Parts))
	for _, p := range m.Parts {
		p.Text = text.Valid(p.Text)
		switch last := len(parts) - 1; {
		case p.Kind == PartCall && p.Call != nil:
			call := *p.Call
			call.ID = ids.claim(call.ID)
			settleArgs(&call)
			settleName(&call)
			p.Call, says = &call, true
		case p.Kind != PartText && p.Kind != PartReasoning:
			continue
		case !text.Blank(p.Text) || p.Signature != "":
			p.Call, says = nil, says || p.Kind == PartText && !text.Blank(p.Text)
		default: // vendors refuse a blank part, but it may be what separates two words
			if last >= 0 && parts[last].Kind == p.Kind && parts[last].Signature == "" {
				parts[last].Text += p.Text
			}
			continue
		}
		parts = append(parts, p)
	}
	m.Role, m.Parts = RoleAssistant, parts
	return m, says
}

// settleArgs leaves a JSON object in Args: the model's, repaired if need be, or {} and a Fault.
func settleArgs(call *ToolCall) {
	object, ok := jsonx.Object(call.Args)
	if !ok {
		call.RawArgs = string(call.Args)
	}
	var err error
	if call.RawArgs != "" && call.Fault == "" {
		if object, err = args.Repair(call.RawArgs); err == nil {
			call.RawArgs = ""
		}
	}
	if call.Args = object; err == nil {
		err = args.CheckDepth(object)
	}
	if err != nil {
		call.Args, call.Fault = []byte("{}"), badArguments(call.Name, err).Error()
		call.RawArgs = text.Valid(text.Clip(call.RawArgs, 1000))
	}
}

// settleName replaces a name that no tool can have, which vendors refuse even in history.
func settleName(call *ToolCall) {
	if !validName(call.Name) {
		call.Fault = fmt.Sprintf("unknown tool %q; use a tool's exact name", text.Short(call.Name, 100))
		call.Name = "invalid_tool_name"
	}
}

// sendable returns msgs in the order that every vendor takes: led by the user,
// never two user messages in a row, and not ended by the model.
func sendable(msgs []Message) []Message {
	sound := msgs[0].Role == RoleUser && msgs[len(msgs)-1].Role != RoleAssistant
	for i := 1; sound && i < len(msgs); i++ {
		sound = msgs[i].Role != msgs[i-1].Role || msgs[i].Role == RoleTool
	}
	if sound {
		return slices.Clip(msgs)
	}
	out := make([]Message, 0, len(msgs)+2)
	if msgs[0].Role != RoleUser {
		out = append(out, User("(The start of this conversation is not shown.)"))
	}
	for i := 0; i < len(msgs); {
		m, n := msgs[i], 1
		for ; i+n < len(msgs) && msgs[i+n].Role == m.Role && m.Role != RoleTool; n++ {
			if m.Role == RoleAssistant { // signed parts must stay as they were made
				out, m = append(out, m, User("(No reply.)")), msgs[i+n]
				continue
			}
			if n == 1 {
				m.Parts = slices.Clone(m.Parts)
			}
			m.Parts = append(m.Parts, msgs[i+n].Parts...)
		}
		out, i = append(out, m), i+n
	}
	if out[len(out)-1].Role == RoleAssistant {
		out = append(out, User("(Continue.)"))
	}
	return out
}

// withoutFiles returns msgs with a note in place of each file in msgs[from:to], or nil if there is none.
func withoutFiles(msgs []Message, from, to int, why string) (out []Message) {
	for i := from; i < to; i++ {
		for j, p := range msgs[i].Parts {
			if p.Kind != PartFile {
				continue
			}
			if out == nil {
				out = slices.Clone(msgs)
			}
			kind, _, _ := strings.Cut(strings.TrimPrefix(p.MediaType, "application/"), "/")
			out[i].Parts = slices.Clone(out[i].Parts)
			out[i].Parts[j] = Text(fmt.Sprintf("[An attached %s is left out here: %s.]", kind, why))
		}
	}
	return out
}

// unseen returns the index of the first message after the model's last.
func unseen(msgs []Message) int {
	i := len(msgs)
	for i > 0 && (msgs[i-1].Role != RoleAssistant || msgs[i-1].Text() == noReply) {
		i--
	}
	return i
}
