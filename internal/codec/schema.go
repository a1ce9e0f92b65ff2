package codec

import (
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/nanoagent/nanoagent/internal/jsonx"
)

var strictFormats = strings.Fields("date-time time date duration email hostname ipv4 ipv6 uuid")

type strictSchema struct {
	Type       jsontext.Value          `json:"type"`
	Properties map[string]strictSchema `json:"properties"`
	Required   []string                `json:"required"`
	Additional *bool                   `json:"additionalProperties"`
	Items      *strictSchema           `json:"items"`
	AnyOf      []strictSchema          `json:"anyOf"`
	Format     string                  `json:"format"`

	Title       string         `json:"title"`
	Description string         `json:"description"`
	Enum        jsontext.Value `json:"enum"`
	Const       jsontext.Value `json:"const"`
}

// Strict reports whether a schema keeps to what vendors' constrained decoding
// takes: closed objects, typed values and few keywords. It also counts the optional fields.
func Strict(schema string) (ok bool, optional int) {
	var s strictSchema
	ok = json.Unmarshal([]byte(schema), &s, jsonx.Lenient, json.RejectUnknownMembers(true)) == nil && s.strict(&optional)
	return ok, optional
}

func (s *strictSchema) strict(optional *int) bool {
	is := func(kind string) bool { return strings.Contains(string(s.Type), kind) }
	if s.Type == nil && s.AnyOf == nil || s.Format != "" && !slices.Contains(strictFormats, s.Format) ||
		is("object") && (s.Additional == nil || *s.Additional) || is("array") && (s.Items == nil || !s.Items.strict(optional)) {
		return false
	}
	for name, property := range s.Properties {
		if !slices.Contains(s.Required, name) {
			*optional++
		}
		if !property.strict(optional) {
			return false
		}
	}
	return !slices.ContainsFunc(s.AnyOf, func(choice strictSchema) bool { return !choice.strict(optional) })
}

// Unions counts the values with an anyOf or a list of types, in a schema that is [Strict].
func Unions(schema string) int {
	var s strictSchema
	_ = json.Unmarshal([]byte(schema), &s, jsonx.Lenient) // Strict has read it
	return s.unions()
}

func (s *strictSchema) unions() (n int) {
	if s.AnyOf != nil || s.Type.Kind() == '[' {
		n++
	}
	if s.Items != nil {
		n += s.Items.unions()
	}
	for _, part := range slices.AppendSeq(slices.Clone(s.AnyOf), maps.Values(s.Properties)) {
		n += part.unions()
	}
	return n
}
