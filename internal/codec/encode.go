package codec

import (
	"encoding/base64"
	"slices"
	"strings"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/jsonx"
	"github.com/nanoagent/nanoagent/internal/text"
)

// Quote returns s as a JSON string.
func Quote(s string) string { return string(jsonx.AppendString(nil, s)) }

// Append appends some JSON and then s as a string.
func Append[S ~string | ~[]byte](dst []byte, json string, s S) []byte {
	return jsonx.AppendString(append(dst, json...), s)
}

// AppendBase64 appends some JSON and then, as one string, lead and the data in base64.
func AppendBase64(dst []byte, json, lead string, data []byte) []byte {
	dst = slices.Grow(Append(dst, json, lead), base64.StdEncoding.EncodedLen(len(data))+64)
	return append(base64.StdEncoding.AppendEncode(dst[:len(dst)-1], data), '"')
}

// CloseArray ends the array whose items, each led by a comma, start at dst[start].
func CloseArray(dst []byte, start int) []byte {
	if len(dst) == start {
		return append(dst, "[]"...)
	}
	dst[start] = '['
	return append(dst, ']')
}

// AppendMessage appends an object that starts with open and ends with an array of items, unless there are none.
func AppendMessage(dst []byte, open string, items func([]byte) []byte) []byte {
	before, start := len(dst), len(dst)+len(open)
	if dst = items(append(dst, open...)); len(dst) == start {
		return dst[:before]
	}
	return append(CloseArray(dst, start), '}')
}

// AppendTool appends the members that describe a tool, with its schema under the given name.
func AppendTool(dst []byte, tool nanoagent.ToolSpec, schemaName string) []byte {
	dst = Append(dst, `"name":`, tool.Name)
	if tool.Description != "" {
		dst = Append(dst, `,"description":`, tool.Description)
	}
	return append(append(Append(dst, ",", schemaName), ':'), tool.Schema...)
}

// Args returns a call's arguments, or {} for anything that would make vendors refuse the history.
func Args(call *nanoagent.ToolCall) []byte {
	args, _ := jsonx.Object(call.Args)
	return args
}

// Says reports whether p is text that is not blank.
func Says(p *nanoagent.Part) bool { return p.Kind == nanoagent.PartText && !text.Blank(p.Text) }

// Answers reports whether parts hold text or a call.
func Answers(parts []nanoagent.Part) bool {
	for i := range parts {
		if parts[i].Call != nil || Says(&parts[i]) {
			return true
		}
	}
	return false
}

// IsFile reports whether p is an attachment.
func IsFile(p nanoagent.Part) bool { return p.Kind == nanoagent.PartFile }

// IsImage reports whether the file p is an image rather than a document.
func IsImage(p *nanoagent.Part) bool { return strings.HasPrefix(p.MediaType, "image/") }

// ResultText returns the text of a tool's result, which vendors refuse if it is empty.
func ResultText(msg *nanoagent.Message) string {
	switch s := msg.Text(); {
	case !text.Blank(s):
		return s
	case slices.ContainsFunc(msg.Parts, IsFile):
		return "(see the attached file)"
	default:
		return "(no output)"
	}
}

// UserParts returns what a turn says in the user's voice, for protocols whose
// results hold only text: the files that tools returned, then the user's own parts.
func UserParts(msgs []nanoagent.Message) (parts []nanoagent.Part) {
	for i := range msgs {
		m := &msgs[i]
		fromTool := m.Role == nanoagent.RoleTool
		if fromTool && slices.ContainsFunc(m.Parts, IsFile) {
			parts = append(parts, nanoagent.Text("Attached to the result of "+m.ToolName+":"))
		}
		for _, p := range m.Parts {
			if IsFile(p) || !fromTool && Says(&p) {
				parts = append(parts, p)
			}
		}
	}
	return parts
}

// Paragraphs joins neighbouring texts with a blank line, since some servers run parts together.
func Paragraphs(parts []nanoagent.Part) (out []nanoagent.Part) {
	for len(parts) > 0 {
		n := slices.IndexFunc(parts, IsFile)
		if n == 0 {
			out, parts = append(out, parts[0]), parts[1:]
			continue
		}
		if n < 0 {
			n = len(parts)
		}
		if said := (nanoagent.Message{Parts: parts[:n]}).Text(); !text.Blank(said) {
			out = append(out, nanoagent.Text(said))
		}
		parts = parts[n:]
	}
	return out
}
