package nanoagent

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nanoagent/nanoagent/internal/ids"
	"github.com/nanoagent/nanoagent/internal/media"
	"github.com/nanoagent/nanoagent/internal/text"
)

const (
	noOutput       = "(no output)"
	fillerID       = "filler" // of a message that the loop wrote in place of a reply
	stoppedNote    = "(I was stopped here, and will not go on with this unless asked.)"
	outcomeUnknown = "the call was interrupted and its outcome is unknown: it may or may not have taken effect. Check before repeating it"
)

// repairHistory returns msgs with nothing blank and one result after each call. It leaves msgs alone.
func repairHistory(msgs []Message, callIDs *ids.Calls) ([]Message, error) {
	out := make([]Message, 0, len(msgs))
	for i, m := range msgs {
		switch m.Meta = validMeta(m.Meta); m.Role {
		case RoleUser:
			if n := countFiles(m.Parts); n > maxMessageFiles {
				return nil, fmt.Errorf("message %d has %d files, and the limit is %d", i, n, maxMessageFiles)
			}
			if m.Parts = content(m.Parts); len(m.Parts) > 0 {
				out = append(out, m)
			}
		case RoleAssistant:
			asked := m.ToolCalls()
			if m, ok := normalizeReply(m, callIDs); ok {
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
			if m.CallID != call.ID { // or the preview would send the model to another call's result
				m.Preview = strings.Replace(m.Preview, strconv.Quote(m.CallID), strconv.Quote(call.ID), 1)
			}
			m.CallID, m.ToolName, m.Parts = call.ID, call.Name, resultContent(m.Parts)
		}
		out = append(out, m)
	}
	return out
}

// forModel returns m as a model is shown it after the given history: without what only the host may see,
// with calls as it made them, with a preview for a long result, and with a note if it was stopped.
func forModel(m Message, history []Message) Message {
	if m.Meta, m.Time = nil, (time.Time{}); m.Stopped && !strings.HasSuffix(m.Text(), stoppedNote) {
		m.Parts = append(slices.Clip(m.Parts), Text("\n\n"+stoppedNote))
	}
	if m.Preview != "" {
		m.Parts, m.Preview = withText(m.Parts, m.Preview), ""
	}
	if m.Role == RoleTool {
		m.ToolName = calledName(history, m)
	} else if slices.ContainsFunc(m.Parts, func(p Part) bool { return p.Call != nil && p.Call.Via != "" }) {
		m = m.Clone()
		for _, p := range m.Parts {
			if p.Call != nil {
				*p.Call = p.Call.asMade()
			}
		}
	}
	return m
}

// calledName returns the name that the last reply in history used for the call that result answers.
func calledName(history []Message, result Message) string {
	if reply := afterLastReply(history) - 1; reply >= 0 {
		for _, p := range history[reply].Parts {
			if p.Call != nil && p.Call.ID == result.CallID {
				return p.Call.Name
			}
		}
	}
	return result.ToolName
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
	if parts = content(withFewerFiles(parts)); len(parts) == 0 {
		return append(parts, Text(noOutput))
	}
	return parts
}

// inSendableOrder returns msgs in the order that every vendor takes: led by the user,
// never two user messages in a row, and not ended by the model.
func inSendableOrder(msgs []Message) []Message {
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

// afterLastReply returns the index of the first message after the model's last.
func afterLastReply(msgs []Message) int {
	i := len(msgs)
	for i > 0 && (msgs[i-1].Role != RoleAssistant || msgs[i-1].ID == fillerID) {
		i--
	}
	return i
}
