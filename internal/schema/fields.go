package schema

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// A field is one member of a struct as encoding/json sees it.
type field struct {
	reflect.StructField
	name    string
	options []string // of the json tag
	rank    int      // of two fields with one name, the lower rank wins
}

func (f field) optional() bool {
	return f.Type.Kind() == reflect.Pointer || slices.Contains(f.options, "omitempty") || slices.Contains(f.options, "omitzero")
}

// fields flattens embedded structs. The library does too, but lets an inner
// field replace the outer one that encoding/json would fill.
func fields(t reflect.Type) []field {
	all := collect(t, nil)
	best := map[string]int{}
	for _, f := range all {
		if rank, ok := best[f.name]; !ok || f.rank < rank {
			best[f.name] = f.rank
		}
	}
	taken := map[string]bool{}
	return slices.DeleteFunc(all, func(f field) bool {
		if f.rank != best[f.name] {
			return true
		}
		if taken[f.name] {
			panic(fmt.Sprintf("two fields have the JSON name %q", f.name))
		}
		taken[f.name] = true
		return f.Tag.Get("jsonschema") == "-"
	})
}

// hasJSONTags tells a struct whose UnmarshalJSON only adds defaults or checks
// from one that has a form of its own, as a decimal does.
func hasJSONTags(t reflect.Type) bool {
	return t.Kind() == reflect.Struct && slices.ContainsFunc(reflect.VisibleFields(t), func(f reflect.StructField) bool {
		return f.Tag.Get("json") != ""
	})
}

func collect(t reflect.Type, outer []reflect.Type) (all []field) {
	if slices.Contains(outer, t) {
		return nil
	}
	for f := range t.Fields() {
		tag := strings.Split(f.Tag.Get("json"), ",")
		embedsStruct := f.Anonymous && elem(f.Type).Kind() == reflect.Struct
		switch {
		case f.Tag.Get("json") == "-":
		case strings.ContainsAny(tag[0], "'\"\\`") || slices.Contains(tag[1:], "embed") || slices.Contains(tag[1:], "inline") && !embedsStruct:
			panic(fmt.Sprintf("encoding/json cannot read the json tag of %s", f.Name))
		case embedsStruct && !f.IsExported() && f.Type.Kind() == reflect.Pointer:
			panic("encoding/json cannot fill the embedded pointer to the unexported " + f.Name)
		case embedsStruct && tag[0] == "":
			if f.Tag.Get("jsonschema") != "-" {
				all = append(all, collect(elem(f.Type), append(slices.Clip(outer), t))...)
			}
		case f.IsExported() || embedsStruct:
			rank := 2 * len(outer)
			if tag[0] == "" {
				rank++
			}
			all = append(all, field{f, cmp.Or(tag[0], f.Name), tag[1:], rank})
		case tag[0] != "":
			panic(fmt.Sprintf("the field %s has a json tag but is not exported", f.Name))
		}
	}
	return all
}
