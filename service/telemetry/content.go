package telemetry

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.41.0"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/jsonx"
	"github.com/nanoagent/nanoagent/internal/text"
)

// Every model call carries the whole history, and collectors refuse large batches.
const (
	maxTextBytes    = 16 << 10
	maxHistoryBytes = 128 << 10
)

func clip(s string) string { return text.Valid(text.Clip(s, maxTextBytes)) }

// A message and its parts follow the conventions' JSON schemas.
type message struct {
	Role   nanoagent.Role `json:"role"`
	Parts  []part         `json:"parts"`
	Finish string         `json:"finish_reason,omitempty"`
}

type part struct {
	Type      string `json:"type"`
	Content   string `json:"content,omitempty"`
	ID        string `json:"id,omitempty"`
	Name      string `json:"name,omitempty"`
	Arguments any    `json:"arguments,omitempty"`
	Response  string `json:"response,omitempty"`
	MediaType string `json:"mime_type,omitempty"`
}

// convert leaves out signatures and the bytes of files.
func convert(m nanoagent.Message) message {
	out := message{Role: m.Role, Parts: []part{}}
	if m.Role == nanoagent.RoleTool {
		out.Parts = append(out.Parts, part{Type: "tool_call_response", ID: label(m.CallID), Response: clip(m.Text())})
	}
	for _, p := range m.Parts {
		switch {
		case p.Call != nil:
			out.Parts = append(out.Parts, part{Type: "tool_call", ID: label(p.Call.ID), Name: label(p.Call.Name), Arguments: arguments(p.Call)})
		case p.Kind == nanoagent.PartFile:
			out.Parts = append(out.Parts, part{Type: "attachment", MediaType: label(p.MediaType)})
		case p.Text != "" && m.Role != nanoagent.RoleTool:
			out.Parts = append(out.Parts, part{Type: string(p.Kind), Content: clip(p.Text)})
		}
	}
	return out
}

// arguments returns an object, or a string if they are broken or long.
func arguments(c *nanoagent.ToolCall) any {
	if c.RawArgs == "" && len(c.Args) <= maxTextBytes && json.Valid(c.Args) {
		return c.Args
	}
	return clip(cmp.Or(c.RawArgs, string(c.Args)))
}

func encode[T message | []message | []part](v T) string {
	data, _ := jsonx.Marshal(v) // only strings and checked JSON
	return text.Valid(string(data))
}

// inputMessages keeps the newest messages that fit, and always the last.
func inputMessages(msgs []nanoagent.Message) attribute.KeyValue {
	var kept []string
	size := 0
	for _, m := range slices.Backward(msgs) {
		encoded := encode(convert(m))
		if size += len(encoded); size > maxHistoryBytes && len(kept) > 0 {
			break
		}
		kept = append(kept, encoded)
	}
	slices.Reverse(kept)
	return semconv.GenAIInputMessagesKey.String("[" + strings.Join(kept, ",") + "]")
}

func outputMessages(m nanoagent.Message, finish nanoagent.Finish) attribute.KeyValue {
	m.Role = nanoagent.RoleAssistant
	out := convert(m)
	if out.Finish = string(cmp.Or(finish, nanoagent.FinishStop)); finish == nanoagent.FinishToolCalls {
		out.Finish = "tool_call"
	}
	return semconv.GenAIOutputMessagesKey.String(encode([]message{out}))
}

func requestContent(req *nanoagent.Request) []attribute.KeyValue {
	attrs := []attribute.KeyValue{inputMessages(req.Messages)}
	if req.Instructions != "" {
		attrs = append(attrs, semconv.GenAISystemInstructionsKey.String(encode([]part{{Type: "text", Content: clip(req.Instructions)}})))
	}
	return attrs
}
