package toolsearch

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/jsonx"
	"github.com/nanoagent/nanoagent/internal/text"
)

const (
	maxResultBytes = 16 << 10
	minSpecBytes   = 1 << 10 // that the better matches leave for each later one

	shortenedNote = " [This spec is shortened. A call with wrong arguments does not run, and is told what is wrong.]"
)

// encodeResult returns specs as a JSON array of at most maxResultBytes. Better matches get the room first.
func encodeResult(specs []nanoagent.ToolSpec) (string, error) {
	items := make([]string, len(specs))
	room := maxResultBytes - len("[]") - len(specs)
	for i, spec := range specs {
		item, err := encodeSpec(spec, room-minSpecBytes*(len(specs)-1-i))
		if err != nil {
			return "", err
		}
		items[i], room = string(item), room-len(item)
	}
	return "[" + strings.Join(items, ",") + "]", nil
}

// A detail says how much of a schema an outline keeps.
type detail struct {
	depth            int // of nested properties
	descriptionBytes int
	enumValues       int // a longer enum is left out, since part of one would mislead
	onlyRequired     bool
}

// details go from the most to the least.
var details = []detail{
	{depth: 6, descriptionBytes: 200, enumValues: 50},
	{depth: 3, descriptionBytes: 80, enumValues: 20},
	{depth: 1, descriptionBytes: 80, enumValues: 20},
	{depth: 1},
	{depth: 1, onlyRequired: true},
}

// encodeSpec returns a spec as JSON, with as much detail as fits in limit bytes.
func encodeSpec(spec nanoagent.ToolSpec, limit int) ([]byte, error) {
	data, err := jsonx.Marshal(spec)
	if err != nil || len(data) <= limit {
		return data, err
	}
	// JSON may take six bytes for one, and the description must fit whatever it holds.
	spec.Description = text.Short(spec.Description, limit/8) + shortenedNote
	whole := spec.Schema
	for i := 0; ; i++ {
		if data, err = jsonx.Marshal(spec); err != nil || len(data) <= limit || i > len(details) {
			return data, err
		}
		shorter := &outline{Type: json.RawMessage(`"object"`)}
		if i < len(details) {
			shorter = outlineOf(whole, details[i])
		}
		if spec.Schema, err = jsonx.Marshal(shorter); err != nil {
			return nil, err
		}
	}
}

// An outline is the part of a schema that a model needs most. It accepts all that the schema does.
type outline struct {
	Type        json.RawMessage     `json:"type,omitempty"`
	Description string              `json:"description,omitempty"`
	Enum        []json.RawMessage   `json:"enum,omitempty"`
	Required    []string            `json:"required,omitempty"`
	Properties  map[string]*outline `json:"properties,omitempty"`
	Items       *outline            `json:"items,omitempty"`
	AnyOf       []*outline          `json:"anyOf,omitempty"`
}

func outlineOf(schema json.RawMessage, d detail) *outline {
	var s struct {
		Type, Items        json.RawMessage
		Description        string
		Required           []string
		Properties         map[string]json.RawMessage
		Enum, AnyOf, OneOf []json.RawMessage
	}
	if jsonx.Unmarshal(schema, &s) != nil { // such as the schema true
		return new(outline)
	}
	o := &outline{Type: s.Type}
	if d.descriptionBytes > 0 {
		o.Description = text.Short(s.Description, d.descriptionBytes)
	}
	if len(s.Enum) <= d.enumValues {
		o.Enum = s.Enum
	}
	if d.depth == 0 {
		return o
	}
	d.depth--
	o.Required, o.Properties = s.Required, map[string]*outline{}
	for name, property := range s.Properties {
		if !d.onlyRequired || slices.Contains(s.Required, name) {
			o.Properties[name] = outlineOf(property, d)
		}
	}
	if s.Items != nil {
		o.Items = outlineOf(s.Items, d)
	}
	for _, branch := range slices.Concat(s.AnyOf, s.OneOf) {
		o.AnyOf = append(o.AnyOf, outlineOf(branch, d))
	}
	return o
}
