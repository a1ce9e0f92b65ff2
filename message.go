package nanoagent

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nanoagent/nanoagent/internal/jsonx"
	"github.com/nanoagent/nanoagent/internal/media"
)

// A Role says who wrote a message. There is no system role: see [Agent.Instructions].
type Role string

// The roles.
const (
	RoleUser      Role = "user"
	RoleAssistant Role = "assistant"
	RoleTool      Role = "tool" // the result of one call
)

// A Message is plain data: it survives encoding/json whole, with no registration.
type Message struct {
	Role  Role   `json:"role"`
	Parts []Part `json:"parts"`

	// ID, on the first message given to [Session.Run], names the turn. A turn
	// whose id is among the session's last 1,000 is not started again: it is
	// finished if it was interrupted, and otherwise its result is replayed.
	// A session gives an ID and a Time to each message that it stores without them.
	ID   string    `json:"id,omitempty"`
	Time time.Time `json:"time,omitzero"`

	// Meta is the host's own data, such as a role or a locale. It is stored, and
	// never shown to the model. Tools read that of the turn with [MetaFrom].
	Meta map[string]string `json:"meta,omitempty"`

	// Model is the "vendor/model" that wrote an assistant message.
	Model string `json:"model,omitempty"`

	// These describe a tool message. The first three are also set on the user
	// message that brings the result of a call in the background: see [Wait].
	CallID   string `json:"call_id,omitempty"`
	ToolName string `json:"tool_name,omitempty"`
	IsError  bool   `json:"is_error,omitempty"`
	Final    bool   `json:"final,omitempty"` // the tool ended the run: see [Output.Final]

	// Preview is what the model is shown in place of a long result's text. See [Limits.ResultBytes].
	Preview string `json:"preview,omitempty"`

	// Stopped marks as much of a reply as had been shown when it was cancelled.
	Stopped bool `json:"stopped,omitempty"`
}

// A PartKind says which fields of a [Part] are set.
type PartKind string

// The kinds of part.
const (
	PartText      PartKind = "text"      // Text
	PartReasoning PartKind = "reasoning" // Text, which may be empty beside a Signature
	PartFile      PartKind = "file"      // MediaType and Data
	PartCall      PartKind = "call"      // Call
)

// A Part is one piece of a message.
type Part struct {
	Kind      PartKind  `json:"kind"`
	Text      string    `json:"text,omitempty"`
	MediaType string    `json:"media_type,omitempty"`
	Data      []byte    `json:"data,omitempty"`
	Call      *ToolCall `json:"call,omitempty"`

	// Blob stands in for the Data of a file, or the Text of a long result, inside a store. See [FileSkipper].
	Blob string `json:"blob,omitempty"`

	// Signature is whatever the provider needs to send this part back unchanged,
	// such as signed or encrypted reasoning. It goes only to [Message.Model].
	Signature string `json:"signature,omitempty"`
}

// A ToolCall is a model's request to run a tool.
type ToolCall struct {
	ID   string          `json:"id"`
	Name string          `json:"name"`
	Args json.RawMessage `json:"args"` // always a JSON object

	// Via names the tool through which the model made the call, if it found this one in a
	// [ToolSpec.Catalog]. Requests show the call as the model made it, and never have Via.
	Via string `json:"via,omitempty"`

	// RawArgs is where a provider puts the model's text when that is not a JSON
	// object, leaving {} in Args. The loop repairs it or sets Fault.
	RawArgs string `json:"raw_args,omitempty"`

	// Fault is set by the loop on a call that must never run, and says why.
	Fault string `json:"fault,omitempty"`
}

// NewToolCall returns a call with the arguments that a model wrote, broken or not.
func NewToolCall(id, name, args string) ToolCall {
	object, ok := jsonx.Object([]byte(args))
	if ok {
		args = ""
	}
	return ToolCall{ID: id, Name: name, Args: object, RawArgs: args}
}

// UnmarshalJSON undoes the escapes and indentation that encoders add to Args,
// so that a stored call is sent again byte for byte.
func (c *ToolCall) UnmarshalJSON(data []byte) error {
	type plain ToolCall
	if err := json.Unmarshal(data, (*plain)(c)); err != nil {
		return err
	}
	if args, ok := jsonx.Object(c.Args); ok {
		c.Args = args
	}
	return nil
}

// User returns a user message. Append to its Parts to attach a [File].
func User(text string) Message { return Message{Role: RoleUser, Parts: []Part{Text(text)}} }

// Assistant returns a model's message, for providers, tests and imported history.
func Assistant(text string, calls ...ToolCall) Message {
	m := Message{Role: RoleAssistant}
	if text != "" {
		m.Parts = append(m.Parts, Text(text))
	}
	for _, call := range calls {
		m.Parts = append(m.Parts, Part{Kind: PartCall, Call: &call})
	}
	return m
}

// ToolResult returns the message that answers call.
func ToolResult(call ToolCall, text string) Message {
	return Message{Role: RoleTool, CallID: call.ID, ToolName: call.Name, Parts: []Part{Text(text)}}
}

// Text returns a text part.
func Text(text string) Part { return Part{Kind: PartText, Text: text} }

// File returns a part that holds a PNG, JPEG, GIF or WebP image, or a PDF.
// In place of any other data the model gets a note that says so.
func File(data []byte) Part {
	mediaType, _ := media.Type(data)
	return Part{Kind: PartFile, MediaType: mediaType, Data: data}
}

// Text returns the message's text. A model's parts run together, as its deltas
// did; those of other roles are separated by a blank line.
func (m Message) Text() string {
	if m.Role == RoleAssistant {
		return join(m.Parts, PartText, "")
	}
	return join(m.Parts, PartText, "\n\n")
}

// Reasoning returns the thinking that the model showed.
func (m Message) Reasoning() string { return join(m.Parts, PartReasoning, "") }

// ToolCalls returns the message's calls, in order.
func (m Message) ToolCalls() []ToolCall {
	var calls []ToolCall
	for i := range m.Parts {
		if p := &m.Parts[i]; p.Kind == PartCall && p.Call != nil {
			calls = append(calls, *p.Call)
		}
	}
	return calls
}

// Clone returns a copy that can be edited. Only the Data of files stays shared.
func (m Message) Clone() Message {
	m.Parts, m.Meta = slices.Clone(m.Parts), maps.Clone(m.Meta)
	for i, p := range m.Parts {
		if p.Call != nil {
			call := *p.Call
			call.Args = slices.Clone(call.Args)
			m.Parts[i].Call = &call
		}
	}
	return m
}

func join(parts []Part, kind PartKind, sep string) string {
	texts := make([]string, 0, 4)
	for i := range parts {
		if p := &parts[i]; p.Kind == kind && p.Text != "" {
			texts = append(texts, p.Text)
		}
	}
	return strings.Join(texts, sep)
}
