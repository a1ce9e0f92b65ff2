package openapi

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/nanoagent/nanoagent/internal/jsonx"
)

// An object keeps the members of a JSON object in their order, in which models fill them.
type object []member

type member struct {
	name  string
	value jsontext.Value
}

// membersOf splits valid JSON one level deep, without copying the values.
// The members of an array have no names, and any other value has no members.
func membersOf(value jsontext.Value) (members object) {
	kind := value.Kind()
	if kind != '{' && kind != '[' {
		return nil
	}
	dec := jsontext.NewDecoder(bytes.NewBuffer(value), jsonx.Lenient)
	_, err := dec.ReadToken()
	for err == nil && dec.PeekKind() != '}' && dec.PeekKind() != ']' {
		var m member
		if kind == '{' {
			name, _ := dec.ReadToken() // an error repeats below
			m.name = name.String()
		}
		if m.value, err = dec.ReadValue(); err == nil {
			end := int(dec.InputOffset())
			m.value = value[end-len(m.value) : end : end]
			members = append(members, m)
		}
	}
	return members
}

func (o object) get(name string) jsontext.Value {
	for _, m := range o {
		if m.name == name {
			return m.value
		}
	}
	return nil
}

func (o object) without(name string) object {
	return slices.DeleteFunc(slices.Clone(o), func(m member) bool { return m.name == name })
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

func encodeArray(items []jsontext.Value) jsontext.Value {
	out := []byte{'['}
	for i, item := range items {
		if i > 0 {
			out = append(out, ',')
		}
		out = append(out, item...)
	}
	return append(out, ']')
}

func quote(s string) jsontext.Value { return jsonx.AppendString(nil, s) }

func isAbsent(value jsontext.Value) bool { return len(value) == 0 || value.Kind() == 'n' }

func isContainer(value jsontext.Value) bool { return value.Kind() == '{' || value.Kind() == '[' }

// textOf returns a string's content, "" for null, and any other value as it is written.
func textOf(value jsontext.Value) string {
	switch {
	case isAbsent(value):
		return ""
	case value.Kind() == '"':
		s, _ := jsontext.AppendUnquote(nil, value) // the error only reports invalid UTF-8
		return string(s)
	default:
		return string(value)
	}
}

// A scalar is a string that YAML may have read as a number or a boolean, such as a port.
type scalar string

func (s *scalar) UnmarshalJSON(data []byte) error {
	if isContainer(data) {
		return errors.New("not a string")
	}
	*s = scalar(textOf(data))
	return nil
}

// decode reads a part of the document. Its error names the field and no Go type.
func decode[T any](value jsontext.Value, into *T) error {
	err := json.Unmarshal(value, into)
	if bad, ok := errors.AsType[*json.SemanticError](err); ok {
		if bad.JSONPointer == "" {
			return fmt.Errorf("%.40q is the wrong type of value", string(value))
		}
		return fmt.Errorf("%.100q has the wrong type of value", bad.JSONPointer[1:])
	}
	return err
}
