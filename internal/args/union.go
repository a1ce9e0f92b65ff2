package args

import (
	"reflect"
	"slices"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// maxTrialValues bounds the work of trying branches, which nested unions multiply.
const maxTrialValues = 50_000

// union converts v for an anyOf or a oneOf. With several branches, it takes a
// conversion only if all the branches that accept one agree on it.
func (c *converter) union(branches []*jsonschema.Schema, v any) any {
	if sole := soleBranch(branches); sole != nil || branches == nil || c.trials == nil {
		return c.value(sole, v)
	}
	// Unwrap first, so that any fault is reported against what the string holds.
	if converted, ok := convert(typesOfUnion(branches), v); ok {
		v, c.changed = converted, true
	}
	if *c.trials < 0 || slices.ContainsFunc(branches, func(b *jsonschema.Schema) bool { return b.Validate(v) == nil }) {
		return v
	}
	var readings []any
	for _, branch := range branches {
		trial := converter{defaults: c.defaults, trials: c.trials}
		reading := trial.value(branch, c.clone(v))
		if *c.trials < 0 {
			return v
		}
		if trial.changed && trial.faults == nil && branch.Validate(reading) == nil {
			readings = append(readings, reading)
		}
	}
	if readings == nil || slices.ContainsFunc(readings, func(r any) bool { return !reflect.DeepEqual(r, readings[0]) }) {
		return v
	}
	c.changed = true
	return readings[0]
}

// clone copies a value, and counts its parts against the trials.
func (c *converter) clone(v any) any {
	*c.trials--
	switch v := v.(type) {
	case map[string]any:
		obj := make(map[string]any, len(v))
		for name, member := range v {
			obj[name] = c.clone(member)
		}
		return obj
	case []any:
		list := make([]any, len(v))
		for i, item := range v {
			list[i] = c.clone(item)
		}
		return list
	default:
		return v
	}
}

// soleBranch returns T from the union of T and null.
func soleBranch(union []*jsonschema.Schema) (sole *jsonschema.Schema) {
	for _, s := range union {
		if s.Types != nil && *s.Types == typeNull {
			continue
		}
		if sole != nil {
			return nil
		}
		sole = s
	}
	return sole
}

// typesOf returns a set that holds every type that s takes.
func typesOf(s *jsonschema.Schema) jsonschema.Types {
	if s.Types != nil {
		return *s.Types
	}
	types := typesOfUnion(s.AnyOf) & typesOfUnion(s.OneOf)
	for _, part := range s.AllOf {
		types &= typesOf(part)
	}
	if s.Ref != nil {
		types &= typesOf(s.Ref)
	}
	return types
}

func typesOfUnion(branches []*jsonschema.Schema) (types jsonschema.Types) {
	if branches == nil {
		return ^types
	}
	for _, branch := range branches {
		types |= typesOf(branch)
	}
	return types
}
