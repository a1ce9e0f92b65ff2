// Package schema is the one path that a JSON schema takes, whether it is reflected
// from a Go type or written by a host, an MCP server or a client. Its references are
// resolved (refs.go) and it is mended (mend.go), which gives the schema that validates.
// That one is inlined for reading (portable.go), and narrowed for vendors (wire.go).
package schema

import (
	"encoding"
	"encoding/json"
	"fmt"
	"net/url"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/invopop/jsonschema"
)

// reflectType returns the schema of the JSON that encoding/json decodes into t,
// and whether it is fixed: no method of the host's had a say in it.
func reflectType(t reflect.Type) (out []byte, fixed bool, err error) {
	r := &reflector{open: map[reflect.Type]bool{}, names: map[reflect.Type]string{}, defs: jsonschema.Definitions{}}
	defer func() { // invopop/jsonschema reports by panic, and its hooks have no other way
		if p := recover(); p != nil {
			err = fmt.Errorf("%s: %v", strings.Join(append([]string{t.String()}, r.path...), "."), p)
		}
	}()
	root := r.reflect(t, nil)
	if root.Type != "object" {
		return nil, false, fmt.Errorf("%s is not a struct or a map with plain JSON, and models need an object; wrap it in a struct, or describe it with a JSONSchema method", t)
	}
	root.Definitions = r.defs
	out, err = json.Marshal(root)
	return out, !r.custom, err
}

// A reflector steers invopop/jsonschema where it departs from encoding/json.
type reflector struct {
	open  map[reflect.Type]bool   // types being reflected
	names map[reflect.Type]string // those found to be recursive
	defs  jsonschema.Definitions
	path  []string // of fields, for errors

	custom bool // a type has a method that the library may call
}

// reflect runs the library on t, leaving the type plain entirely to it.
func (r *reflector) reflect(t, plain reflect.Type) *jsonschema.Schema {
	lib := jsonschema.Reflector{Anonymous: true, DoNotReference: true, Mapper: func(t reflect.Type) *jsonschema.Schema {
		if t == plain {
			plain = nil
			return nil
		}
		return r.special(t)
	}}
	s := lib.ReflectFromType(t)
	s.Version = ""
	return s
}

func implements[I any](t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[I]())
}

type (
	ownSchema       interface{ JSONSchema() *jsonschema.Schema }
	extender        interface{ JSONSchemaExtend(*jsonschema.Schema) }
	aliaser         interface{ JSONSchemaAlias() any }
	propertyAliaser interface{ JSONSchemaProperty(string) any }
	documented      interface{ GetFieldDocString(string) string }
)

// special returns t's schema, or nil where the library's own is right.
func (r *reflector) special(t reflect.Type) *jsonschema.Schema {
	r.custom = r.custom || implements[ownSchema](t) || implements[extender](t) || implements[aliaser](t) || implements[propertyAliaser](t) || implements[documented](t)
	if own, ok := reflect.TypeAssert[ownSchema](reflect.New(t)); ok {
		s := *own.JSONSchema()
		return &s
	}
	switch kind := t.Kind(); {
	case isTime(t):
		return &jsonschema.Schema{Type: "string", Format: "date-time"}
	case t == reflect.TypeFor[url.URL]():
		panic("encoding/json cannot decode a url.URL; use a string")
	case t == reflect.TypeFor[json.Number]():
		return &jsonschema.Schema{Type: "number"}
	case implements[json.Unmarshaler](t) && kind != reflect.String && !hasJSONTags(t):
		return &jsonschema.Schema{} // only its own code knows what it takes
	case implements[encoding.TextUnmarshaler](t) && !implements[json.Unmarshaler](t):
		return &jsonschema.Schema{Type: "string"}
	case kind == reflect.Interface && t.NumMethod() > 0:
		panic("JSON cannot be decoded into the interface " + t.String())
	case kind >= reflect.Uint && kind <= reflect.Uint64 && !implements[extender](t):
		return &jsonschema.Schema{Type: "integer", Minimum: "0"}
	case kind == reflect.Struct || kind == reflect.Map || kind == reflect.Slice || kind == reflect.Array:
		return r.composite(t)
	}
	return nil
}

// isTime reports whether t is time.Time, or embeds it and is decoded like it.
// Reflection cannot tell a promoted UnmarshalJSON from one that the type declares
// to take another layout, so isTime tries it.
func isTime(t reflect.Type) (is bool) {
	timeType := reflect.TypeFor[time.Time]()
	if t.Kind() != reflect.Struct || t == timeType {
		return t == timeType
	}
	if f, ok := t.FieldByName("Time"); !ok || !f.Anonymous || f.Type != timeType {
		return false
	}
	defer func() { _ = recover() }() // a method that panics is not time.Time's
	takes := func(sample string) bool { return json.Unmarshal([]byte(sample), reflect.New(t).Interface()) == nil }
	return takes(`"2006-01-02T15:04:05Z"`) && !takes(`"2006-01-02"`) && !takes(`1136214245`)
}

// composite inlines t, and refers to a definition only where t holds itself.
func (r *reflector) composite(t reflect.Type) *jsonschema.Schema {
	if r.open[t] {
		if r.names[t] == "" {
			r.names[t] = "type" + strconv.Itoa(len(r.names)+1) // Go names can collide
		}
		return &jsonschema.Schema{Ref: "#/$defs/" + r.names[t]}
	}
	r.open[t] = t.Name() != "" // every cycle passes through a named type
	defer delete(r.open, t)

	var s *jsonschema.Schema
	switch t.Kind() {
	case reflect.Struct:
		s = r.object(t)
	case reflect.Map:
		s = r.dictionary(t)
	default:
		s = r.reflect(t, t)
	}
	if name := r.names[t]; name != "" && r.defs[name] == nil {
		def := *s // a field's tags are about to change s
		r.defs[name] = &def
	}
	return s
}

func (r *reflector) dictionary(t reflect.Type) *jsonschema.Schema {
	s := &jsonschema.Schema{Type: "object", AdditionalProperties: r.reflect(t.Elem(), nil)}
	switch key := t.Key(); {
	case key.Kind() == reflect.String || implements[encoding.TextUnmarshaler](key):
	case key.Kind() >= reflect.Int && key.Kind() <= reflect.Uint64:
		s.PropertyNames = &jsonschema.Schema{Pattern: "^-?[0-9]+$"}
	default:
		panic("JSON has no map keys of type " + key.String())
	}
	return s
}

func (r *reflector) object(t reflect.Type) *jsonschema.Schema {
	s := &jsonschema.Schema{Type: "object", Properties: jsonschema.NewProperties(), AdditionalProperties: jsonschema.FalseSchema}
	for _, f := range fields(t) {
		r.path = append(r.path, f.Name)
		tag := parseTag(f.Tag)
		// One field at a time, so that an error can name it.
		holder := reflect.StructOf([]reflect.StructField{{Name: "F", Type: f.Type, Tag: tag.forLibrary(f.options)}})
		prop := r.reflect(holder, holder).Properties.Value("F")
		tag.verify(prop)
		if tag.has("format") && prop.Format != "date-time" && isTime(elem(f.Type)) {
			panic("a time.Time takes only the format date-time; use a string")
		}
		if elem(f.Type) == reflect.TypeFor[time.Duration]() {
			prop.Description = strings.TrimSpace(prop.Description + " (in nanoseconds)")
		}
		s.Properties.Set(f.name, prop)
		if tag.has("required") || !f.optional() && !tag.has("default") {
			s.Required = append(s.Required, f.name)
		}
		r.path = r.path[:len(r.path)-1]
	}
	if e, ok := reflect.TypeAssert[extender](reflect.New(t)); ok {
		e.JSONSchemaExtend(s)
	}
	return s
}

func elem(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}
