package schema

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/nanoagent/nanoagent/internal/jsonx"
)

const (
	// MaxBytes bounds a schema as given.
	MaxBytes = 1 << 20
	// maxInlined bounds what inlining may add, since references can multiply.
	maxInlined = 256 << 10
	// llama.cpp cannot compile a much larger bound, and then constrains no call at all.
	maxRepeats = 1000
)

var (
	holdsSchemas   = strings.Fields(`items prefixItems additionalItems contains allOf anyOf oneOf not if then else propertyNames`)
	holdsSchemaMap = strings.Fields(`properties patternProperties dependentSchemas`)
	holdsDefs      = strings.Fields(`$defs definitions`)
)

// An object keeps its members in order: models fill fields in the order shown.
type object []member

type member struct {
	name  string
	value jsontext.Value
}

func (o *object) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	if tok, err := dec.ReadToken(); err != nil || tok.Kind() != '{' {
		return errors.Join(err, errors.New("not an object"))
	}
	for {
		tok, err := dec.ReadToken()
		if err != nil || tok.Kind() == '}' {
			return err
		}
		name := tok.String()
		value, err := dec.ReadValue()
		if err != nil {
			return err
		}
		*o = append(*o, member{name, value.Clone()})
	}
}

// members and elements return nothing for any other kind of value.
func members(v jsontext.Value) (o object) {
	_ = json.Unmarshal(v, &o, jsonx.Lenient)
	return o
}

func elements(v jsontext.Value) (list []jsontext.Value) {
	_ = json.Unmarshal(v, &list, jsonx.Lenient)
	return list
}

func (o object) get(name string) jsontext.Value {
	if i := slices.IndexFunc(o, func(m member) bool { return m.name == name }); i >= 0 {
		return o[i].value
	}
	return nil
}

func (o object) without(names ...string) object {
	return slices.DeleteFunc(slices.Clone(o), func(m member) bool { return slices.Contains(names, m.name) })
}

func (o object) encode() jsontext.Value {
	out := []byte{'{'}
	for i, m := range o {
		if i > 0 {
			out = append(out, ',')
		}
		out = append(append(jsonx.AppendString(out, m.name), ':'), m.value...)
	}
	return append(out, '}')
}

// portable rewrites a valid schema as all vendors take it: the root is an
// object with properties, references are inlined unless recursive, true is {},
// large bounds are words, and $schema is gone. It also returns the names of the root's properties.
func portable(raw []byte) (schema []byte, properties []string, err error) {
	raw, _ = jsonx.Object(raw)
	in := inliner{root: members(raw), found: map[string]object{}, budget: maxInlined}
	root := in.schema(in.root.without(holdsDefs...), []string{"#"})
	switch t := root.get("type"); {
	case t == nil:
		root = append(object{{"type", jsontext.Value(`"object"`)}}, root...)
	case string(t) != `"object"`:
		return nil, nil, fmt.Errorf(`the root's type must be "object", not %s`, t)
	}
	if root.get("properties") == nil {
		root = append(root, member{"properties", jsontext.Value("{}")})
	}
	for _, m := range members(root.get("properties")) {
		properties = append(properties, m.name)
	}
	if in.kept {
		in.budget = 0
		for _, name := range holdsDefs {
			if defs := in.root.get(name); defs != nil {
				root = append(root, member{name, in.each(defs, nil)})
			}
		}
	}
	return root.encode(), properties, nil
}

type inliner struct {
	root   object
	found  map[string]object // by JSON pointer
	budget int
	kept   bool // a reference remains, so the definitions must too
}

// schema rewrites one schema, inside the given references.
func (in *inliner) schema(s object, inside []string) object {
	s = s.without("$schema").inWords("maxLength", "characters").inWords("maxItems", "items")
	for i, m := range s {
		switch {
		case slices.Contains(holdsSchemaMap, m.name):
			s[i].value = in.each(m.value, inside)
		case slices.Contains(holdsSchemas, m.name) || m.name == "additionalProperties" && m.value.Kind() == '{':
			s[i].value = in.value(m.value, inside)
		}
	}
	var ref string
	if json.Unmarshal(s.get("$ref"), &ref) != nil {
		return s
	}
	target := in.resolve(ref)
	if in.budget -= len(target.encode()); target == nil || in.budget < 0 || slices.Contains(inside, ref) {
		in.kept = true
		return s
	}
	s = s.without("$ref")
	for _, m := range in.schema(target.without("$id", "$anchor"), append(slices.Clip(inside), ref)) {
		if s.get(m.name) == nil {
			s = append(s, m)
		}
	}
	return s
}

// inWords moves a large bound into the description. Validation still enforces it.
func (o object) inWords(bound, unit string) object {
	n, err := strconv.ParseFloat(string(o.get(bound)), 64)
	if err != nil || n <= maxRepeats {
		return o
	}
	var description string
	_ = json.Unmarshal(o.get("description"), &description) // there may be none
	description = strings.TrimSpace(fmt.Sprintf("%s (at most %.0f %s)", description, n, unit))
	return append(o.without(bound, "description"), member{"description", jsonx.AppendString(nil, description)})
}

func (in *inliner) each(schemas jsontext.Value, inside []string) jsontext.Value {
	o := members(schemas)
	for i := range o {
		o[i].value = in.value(o[i].value, inside)
	}
	return o.encode()
}

func (in *inliner) value(v jsontext.Value, inside []string) jsontext.Value {
	switch v.Kind() {
	case 't', '{':
		return in.schema(members(v), inside).encode()
	case '[':
		var list []string
		for _, item := range elements(v) {
			list = append(list, string(in.value(item, inside)))
		}
		return jsontext.Value("[" + strings.Join(list, ",") + "]")
	default:
		return v
	}
}

// resolve follows a JSON pointer into the schema, or returns nil.
func (in *inliner) resolve(ref string) object {
	path, err := url.PathUnescape(ref)
	if err != nil || !strings.HasPrefix(path, "#/") {
		return nil
	}
	return in.at(jsontext.Pointer(path[1:]))
}

func (in *inliner) at(p jsontext.Pointer) object {
	if p == "" {
		return in.root
	}
	if o, ok := in.found[string(p)]; ok {
		return o
	}
	v := in.at(p.Parent()).get(p.LastToken())
	o := members(v)
	for i, item := range elements(v) {
		o = append(o, member{strconv.Itoa(i), item})
	}
	in.found[string(p)] = o
	return o
}
