package codec

import (
	"crypto/sha256"
	"encoding/base32"
	"encoding/base64"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/jsonx"
	"github.com/nanoagent/nanoagent/internal/text"
	"github.com/nanoagent/nanoagent/provider/catalog"
)

// SkipSignature is what Gemini takes in place of a signature on a call that it did not make.
const SkipSignature = "skip_thought_signature_validator"

// A Model is what an encoder knows of the model that it writes for.
type Model struct {
	Name string // as the vendor knows it
	catalog.Quirk

	id, mark string
}

// Wrote reports whether msg is this model's own.
func (m *Model) Wrote(msg *nanoagent.Message) bool { return msg.Model == m.id }

// Signature returns what was given to [Reply.Sign] for a part of msg, if that
// came from this model over this protocol, and otherwise "".
func (m *Model) Signature(msg *nanoagent.Message, part *nanoagent.Part) string {
	if signature, ok := strings.CutPrefix(part.Signature, m.mark); ok && m.Wrote(msg) {
		return signature
	}
	return ""
}

// Thinks reports whether the model will think under these settings.
func (m *Model) Thinks(s nanoagent.Settings) bool {
	return s.ReasoningEffort != "none" && (s.ReasoningEffort != "" || m.Has(catalog.ThinksByDefault))
}

// Temperature returns the temperature as JSON, or "" if none is to be sent.
func (m *Model) Temperature(s nanoagent.Settings) string {
	if s.Temperature == nil || m.Has(catalog.NoTemperature) {
		return ""
	}
	t := strconv.FormatFloat(*s.Temperature, 'g', -1, 64)
	if math.IsNaN(*s.Temperature) || math.IsInf(*s.Temperature, 0) {
		return Quote(t) // keeps the body JSON, so that the vendor's error names the field
	}
	return t
}

// ToolChoice returns "", "auto", "none" or "required", the last with a name if one tool is forced.
func (m *Model) ToolChoice(req *nanoagent.Request, mayForce bool) (mode, tool string) {
	switch choice := req.Settings.ToolChoice; {
	case len(req.Tools) == 0:
		return "", ""
	case choice == "" || choice == "auto" || choice == "none":
		return choice, ""
	case !mayForce || m.Has(catalog.NoForceWhileThinking) && m.Thinks(req.Settings):
		return "auto", ""
	case choice == "required":
		return choice, ""
	default:
		return "required", choice
	}
}

// AnswerSchema returns the request's schema if the vendor has a mode for it in this situation.
func (m *Model) AnswerSchema(req *nanoagent.Request) string {
	if len(req.AnswerSchema) > 0 && (m.Has(catalog.SchemaWithTools) || m.Has(catalog.SchemaAlone) && len(req.Tools) == 0) {
		if schema, ok := jsonx.Object(req.AnswerSchema); ok {
			return string(schema)
		}
	}
	return ""
}

// CallID returns id if the vendor takes it, and otherwise a stand-in that depends on id alone.
// A limit above 0 is the protocol's own, on ids of letters, digits, _ and -.
func (m *Model) CallID(id string, limit int) string {
	shortest, allowed := 1, "_-"
	switch {
	case m.Has(catalog.NineCharCallIDs):
		shortest, limit, allowed = 9, 9, ""
	case limit > 0:
	case m.Has(catalog.PlainCallIDs):
		limit = 40
	default:
		return id
	}
	refused := func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && !strings.ContainsRune(allowed, r)
	}
	if len(id) >= shortest && len(id) <= limit && !strings.ContainsFunc(id, refused) {
		return id
	}
	sum := sha256.Sum256([]byte(id))
	return base32.StdEncoding.EncodeToString(sum[:])[:min(limit, 24)]
}

// ThinkingBudget turns an effort into tokens, for models that take no level.
func ThinkingBudget(effort string) int {
	switch effort {
	case "none":
		return 0
	case "minimal":
		return 1024
	case "low":
		return 2048
	case "medium":
		return 8192
	case "high":
		return 16384
	default:
		return 24576
	}
}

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

// Args returns a call's arguments, or {} for anything that would make vendors refuse the history.
func Args(call *nanoagent.ToolCall) []byte {
	args, _ := jsonx.Object(call.Args)
	return args
}

// Says reports whether p is text that is not blank.
func Says(p *nanoagent.Part) bool { return p.Kind == nanoagent.PartText && !text.Blank(p.Text) }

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
