package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/url"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// A field is one key of the schema, read from the tags of [Config].
type field struct {
	name    string
	aliases []string
	typ     reflect.Type
	rules   []string // its own and its sections'
	oneOf   []string
	initial string

	fields []*field // if it is a section
	each   *field   // if it is a section whose keys are names
}

func newSchema() *field { return newField("", reflect.TypeFor[Config](), "", nil) }

func newField(name string, t reflect.Type, tag reflect.StructTag, rules []string) *field {
	f := &field{
		name: name, typ: t, initial: tag.Get("default"),
		aliases: strings.Fields(tag.Get("alias")),
		oneOf:   strings.Fields(tag.Get("oneof")),
		rules:   slices.Concat(rules, strings.Fields(tag.Get("rule"))),
	}
	switch {
	case t.Kind() == reflect.Map && t.Elem().Kind() == reflect.Struct:
		f.each = newField("*", t.Elem(), "", f.rules)
	case t.Kind() == reflect.Struct:
		for _, sf := range reflect.VisibleFields(t) {
			if key := sf.Tag.Get("json"); key != "" && key != "-" {
				f.fields = append(f.fields, newField(key, sf.Type, sf.Tag, f.rules))
			}
		}
	}
	return f
}

func (f *field) section() bool       { return f.fields != nil || f.each != nil }
func (f *field) is(rule string) bool { return slices.Contains(f.rules, rule) }

func (f *field) child(key string) *field {
	for _, c := range f.fields {
		if fold(c.name) == fold(key) || slices.ContainsFunc(c.aliases, func(a string) bool { return fold(a) == fold(key) }) {
			return c
		}
	}
	return nil
}

// at returns the field of a path of own names.
func (f *field) at(path []string) *field {
	for _, key := range path {
		if f.each != nil {
			f = f.each
		} else {
			f = f.child(key)
		}
	}
	return f
}

// fold makes camelCase and snake_case the same.
func fold(key string) string {
	return strings.Map(func(r rune) rune {
		if r == '_' || r == '-' {
			return -1
		}
		return r
	}, strings.ToLower(key))
}

// shellVariable matches $NAME and %NAME%, which would be taken for a key or a folder's name.
var shellVariable = regexp.MustCompile(`^(\$[A-Z][A-Z_]+|%[A-Z][A-Z_]+%)($|[/\\])`)

var errVariableForm = errors.New("write a variable as ${NAME}")

// check returns value in the form that decodes into the field. Its errors never quote a value.
func (f *field) check(value json.RawMessage) (json.RawMessage, error) {
	n, err := strconv.ParseFloat(string(value), 64)
	if err == nil && f.typ.Kind() == reflect.Int && n == math.Trunc(n) && n <= math.MaxInt32 {
		value = strconv.AppendFloat(nil, n, 'f', 0, 64) // Python writes 30.0
	}
	if json.Unmarshal(value, reflect.New(f.typ).Interface()) != nil {
		return nil, fmt.Errorf("must be %s", describeType(f.typ))
	}
	switch text := textOf(value); {
	case strings.ContainsFunc(text, unicode.IsControl): // "D:\notes\today" is valid JSON
		return nil, errors.New(`holds a line break or a tab; in a path, write each \ as \\`)
	case n > math.MaxInt32:
		return nil, errors.New("is too large")
	case n <= 0 && f.is("positive"):
		return nil, errors.New("must be above 0")
	case n < 0:
		return nil, errors.New("must not be negative")
	}
	return value, nil
}

// checkText checks a string once its variables are expanded.
func (f *field) checkText(s string) error {
	if len(f.oneOf) > 0 && !slices.Contains(f.oneOf, s) {
		return fmt.Errorf("must be one of %s", strings.Join(f.oneOf, ", "))
	}
	if !f.is("url") {
		return nil
	}
	u, err := url.Parse(s)
	if f.name == "proxy" && (err != nil || !slices.Contains([]string{"http", "https", "socks5", "socks5h"}, u.Scheme)) {
		return errors.New("must start with http://, https:// or socks5://")
	}
	if err != nil || u.Scheme == "" || u.Host == "" {
		return errors.New("must be an address such as https://example.com")
	}
	return nil
}

func describeType(t reflect.Type) string {
	switch t.Kind() {
	case reflect.Pointer:
		return describeType(t.Elem())
	case reflect.Bool:
		return "true or false, without quotes"
	case reflect.Int:
		return "a whole number, without quotes"
	case reflect.Float64:
		return "a number, without quotes"
	case reflect.String:
		return "text in quotes"
	case reflect.Slice:
		if t.Elem().Kind() == reflect.Uint16 {
			return "a list of ports, such as [5432, 8080]"
		}
		return `a list, such as ["a", "b"]`
	default:
		return `an object, such as {"name": "text"}`
	}
}

// nearest returns the name in f that key is most likely a slip for, if any.
func (f *field) nearest(key string) (name string) {
	key = fold(key)
	best := min(len(key)/4, 2) + 1
	for _, c := range f.fields {
		for _, candidate := range append([]string{c.name}, c.aliases...) {
			if len(key) > len(candidate)+2 {
				continue
			}
			if d := editDistance(key, fold(candidate)); d < best {
				name, best = c.name, d
			}
		}
	}
	return name
}

// editDistance counts insertions, deletions, changes and swaps of neighbours.
func editDistance(a, b string) int {
	d := make([][]int, len(a)+1)
	for i := range d {
		d[i] = make([]int, len(b)+1)
		for j := range d[i] {
			switch {
			case i == 0 || j == 0:
				d[i][j] = i + j
			case a[i-1] == b[j-1]:
				d[i][j] = d[i-1][j-1]
			case i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1]:
				d[i][j] = d[i-2][j-2] + 1
			default:
				d[i][j] = min(d[i-1][j], d[i][j-1], d[i-1][j-1]) + 1
			}
		}
	}
	return d[len(a)][len(b)]
}
