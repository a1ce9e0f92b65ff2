package args

import (
	"encoding/json"
	"fmt"
	"math/big"
	"reflect"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// A converter mends the types that models commonly get wrong. What it cannot
// mend it leaves for the validator to report.
type converter struct {
	defaults bool
	changed  bool
	faults   []string
	trials   *int // how many more values may be copied to try branches; nil if none are tried
}

// restoreNames gives parameters their real names.
func (c *converter) restoreNames(v any, aliases map[string]string) {
	obj, _ := v.(map[string]any)
	for alias, name := range aliases {
		value, given := obj[alias]
		if !given {
			continue
		}
		if other, both := obj[name]; both && !reflect.DeepEqual(value, other) {
			c.faults = append(c.faults, fmt.Sprintf("%q and %q are one parameter; give it once", alias, name))
		}
		delete(obj, alias)
		obj[name], c.changed = value, true
	}
}

func (c *converter) value(s *jsonschema.Schema, v any) any {
	if s == nil {
		return v
	}
	v = c.value(s.Ref, v)
	for _, part := range s.AllOf {
		v = c.value(part, v)
	}
	if v != nil {
		v = c.union(s.OneOf, c.union(s.AnyOf, v))
	}
	if s.Types != nil {
		if converted, ok := convert(*s.Types, v); ok {
			v, c.changed = converted, true
		}
	}
	switch v := v.(type) {
	case map[string]any:
		c.object(s, v)
	case []any:
		for i := range v {
			item := s.Items2020
			if i < len(s.PrefixItems) {
				item = s.PrefixItems[i]
			}
			v[i] = c.value(item, v[i])
		}
	}
	return v
}

func (c *converter) object(s *jsonschema.Schema, obj map[string]any) {
	for name, v := range obj {
		prop, declared := s.Properties[name]
		if declared && meansNothing(prop, v) {
			switch {
			case prop.Validate(nil) == nil:
				obj[name], c.changed = nil, c.changed || v != nil
				continue
			case !slices.Contains(s.Required, name):
				delete(obj, name)
				c.changed = true
				continue
			}
		}
		if !declared {
			c.checkCase(s, name)
		}
		if !declared && len(s.PatternProperties) == 0 {
			prop, _ = s.AdditionalProperties.(*jsonschema.Schema)
		}
		obj[name] = c.value(prop, v)
	}
	if !c.defaults {
		return
	}
	for name, prop := range s.Properties {
		if sole := soleBranch(prop.OneOf); sole != nil { // nullable
			prop = sole
		}
		if prop.Default == nil {
			continue
		}
		if _, given := obj[name]; !given {
			obj[name], c.changed = *prop.Default, true
		}
	}
}

// meansNothing reports whether v is null, or what models write for null where s takes no string.
func meansNothing(s *jsonschema.Schema, v any) bool {
	return v == nil || (v == "" || v == "null" || v == "None") && typesOf(s)&typeString == 0
}

// checkCase refuses "Amount" beside a declared "amount": encoding/json would
// take one for the other, past the schema's constraints.
func (c *converter) checkCase(s *jsonschema.Schema, name string) {
	for declared := range s.Properties {
		if strings.EqualFold(name, declared) {
			c.faults = append(c.faults, fmt.Sprintf("write %q as %q", name, declared))
		}
	}
}

var (
	typeNull    = typeSet("null")
	typeBoolean = typeSet("boolean")
	typeInteger = typeSet("integer")
	typeNumber  = typeSet("number")
	typeString  = typeSet("string")
	typeArray   = typeSet("array")
	typeObject  = typeSet("object")
)

func typeSet(name string) (t jsonschema.Types) {
	t.Add(name)
	return t
}

// convert returns v as one of the wanted types, if it is not one yet and can be.
// A boolean is no string: false may mean "none".
func convert(want jsonschema.Types, v any) (any, bool) {
	switch v := v.(type) {
	case string:
		if want&typeString == 0 {
			return unquote(want, v)
		}
	case json.Number:
		if want&^typeNull == typeString {
			return string(v), true
		}
		if want&(typeInteger|typeNumber) == typeInteger && strings.ContainsAny(string(v), ".eE") {
			if exact, ok := new(big.Rat).SetString(string(v)); ok && exact.IsInt() {
				return json.Number(exact.Num().String()), true
			}
		}
	}
	return nil, false
}

// unquote reads the value that a model wrapped in a string.
func unquote(want jsonschema.Types, s string) (any, bool) {
	if literal := literals[s]; literal != "" {
		s = literal
	}
	inner, err := parse([]byte(s))
	if err != nil && want&(typeArray|typeObject) != 0 {
		inner, err = parseRepaired(s)
	}
	if err != nil {
		return nil, false
	}
	var got jsonschema.Types
	switch inner.(type) {
	case json.Number:
		got = typeInteger | typeNumber
		if whole, ok := convert(want, inner); ok {
			inner = whole
		}
	case bool:
		got = typeBoolean
	case []any:
		got = typeArray
	case map[string]any:
		got = typeObject
	}
	return inner, want&got != 0
}

// parseRepaired reads, say, a Python list.
func parseRepaired(s string) (any, error) {
	fixed, err := Repair(`{"v":` + s + "}")
	if err != nil {
		return nil, err
	}
	v, err := parse(fixed)
	if wrapper, _ := v.(map[string]any); len(wrapper) == 1 {
		return wrapper["v"], err
	}
	return nil, errAmbiguous
}
