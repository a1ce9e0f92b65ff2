package codec

import (
	"crypto/sha256"
	"encoding/base32"
	"math"
	"strconv"
	"strings"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/jsonx"
	"github.com/nanoagent/nanoagent/internal/transport"
	"github.com/nanoagent/nanoagent/provider/catalog"
)

// SkipSignature is what Gemini takes in place of a signature on a call that it did not make.
const SkipSignature = "skip_thought_signature_validator"

// A Model is what an encoder knows of the model that it writes for.
type Model struct {
	Name     string // as the vendor knows it
	Protocol catalog.Protocol
	catalog.Quirk

	efforts        []string // those that the model takes; nil if they are not known
	droppedEfforts []string // those that the vendor refused without offering another
	maxTokens      int      // the highest limit on a reply that the vendor takes; 0 if it is not known

	id, mark string
	schemas  *schemaCache
}

func newModel(e *transport.Endpoint) Model {
	return Model{
		Name: e.Info.Model, Protocol: e.Protocol, Quirk: e.Quirks, efforts: e.Efforts,
		id: e.Info.Vendor + "/" + e.Info.Model, mark: mark(e.Protocol), schemas: new(schemaCache),
	}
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
	return s.ReasoningEffort != "none" && (s.ReasoningEffort != "" || m.Has(catalog.ThinksByDefault|catalog.AlwaysThinks))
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
	case !mayForce || m.Has(catalog.OnlyAutoToolChoice) || m.Has(catalog.NoForceWhileThinking) && m.Thinks(req.Settings):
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

// FitAnswerSchema returns a result of [Model.AnswerSchema] without the keywords that a vendor
// may refuse. The answer is validated against the original. A [Strict] schema has none of them.
func (m *Model) FitAnswerSchema(schema string) string {
	if ok, _ := Strict(schema); ok {
		return schema
	}
	return string(m.wireSchema([]byte(schema), true))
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
