package openapi

import (
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"unicode"

	"github.com/go-json-experiment/json/jsontext"
)

const (
	styleSimple         = "simple"
	styleLabel          = "label"
	styleMatrix         = "matrix"
	styleForm           = "form"
	styleSpaceDelimited = "spaceDelimited"
	stylePipeDelimited  = "pipeDelimited"
	styleDeepObject     = "deepObject"
)

// A style says how a list or an object is written as text.
type style struct {
	name    string
	explode bool
}

// A pair is a name and a value, both escaped for the place where they go.
type pair struct{ name, value string }

// percentEncode leaves only the characters that have no meaning anywhere in a URL or a cookie.
func percentEncode(s string) string { return strings.ReplaceAll(url.QueryEscape(s), "+", "%20") }

func unescaped(s string) string { return s }

func hasControl(s string) bool { return strings.ContainsFunc(s, unicode.IsControl) }

// pairs writes a value for a query, a cookie, a form or a matrix.
func (s style) pairs(name string, value jsontext.Value, escape func(string) string) (pairs []pair, _ error) {
	switch {
	case !isContainer(value):
		return []pair{{escape(name), escape(textOf(value))}}, nil
	case s.name == styleDeepObject:
		return deepPairs(name, value, escape)
	}
	items, err := flatItems(value, escape)
	if err != nil || len(items) == 0 {
		return nil, err
	}
	if s.explode {
		if value.Kind() == '[' {
			for i := range items {
				items[i].name = escape(name)
			}
		}
		return items, nil
	}
	separator := ","
	switch s.name {
	case styleSpaceDelimited:
		separator = escape(" ")
	case stylePipeDelimited:
		separator = escape("|")
	}
	joined, err := joinItems(items, value.Kind() == '{', separator, separator)
	return []pair{{escape(name), joined}}, err
}

// text writes a value for a path or a header.
func (s style) text(name string, value jsontext.Value, escape func(string) string) (string, error) {
	if s.name == styleMatrix {
		pairs, err := s.pairs(name, value, escape)
		return ";" + joinPairs(pairs, ";"), err
	}
	prefix, separator, afterKey := "", ",", ","
	if s.name == styleLabel {
		prefix = "."
	}
	if !isContainer(value) {
		return prefix + escape(textOf(value)), nil
	}
	if s.explode {
		if afterKey = "="; s.name == styleLabel {
			separator = "."
		}
	}
	items, err := flatItems(value, escape)
	if err != nil {
		return "", err
	}
	joined, err := joinItems(items, value.Kind() == '{', afterKey, separator)
	return prefix + joined, err
}

// flatItems returns the items of a list or the members of an object, but for those that are null.
func flatItems(value jsontext.Value, escape func(string) string) (items []pair, _ error) {
	for _, m := range membersOf(value) {
		if isContainer(m.value) {
			return nil, errors.New("it cannot hold a list or an object inside another")
		}
		if !isAbsent(m.value) {
			items = append(items, pair{escape(m.name), escape(textOf(m.value))})
		}
	}
	return items, nil
}

// joinItems refuses an item that the server would read as several.
func joinItems(items []pair, withKeys bool, afterKey, separator string) (string, error) {
	texts := make([]string, len(items))
	for i, item := range items {
		if strings.Contains(item.value, separator) || strings.Contains(item.name, separator) || strings.Contains(item.name, afterKey) {
			shown, _ := url.PathUnescape(separator)
			return "", fmt.Errorf("an item cannot hold the separator that is sent between items, %q, and a key cannot hold the one after it", shown)
		}
		if texts[i] = item.value; withKeys {
			texts[i] = item.name + afterKey + item.value
		}
	}
	return strings.Join(texts, separator), nil
}

// deepPairs writes name[key]=value. OpenAPI defines one level; below that it
// follows the servers that use the style, and writes name[key][0]=value.
func deepPairs(name string, value jsontext.Value, escape func(string) string) (pairs []pair, _ error) {
	if !isContainer(value) {
		return []pair{{escape(name), escape(textOf(value))}}, nil
	}
	for i, m := range membersOf(value) {
		if value.Kind() == '[' {
			m.name = strconv.Itoa(i)
		}
		if m.name == "" || strings.ContainsAny(m.name, "[]") {
			return nil, errors.New("a key cannot be empty or hold [ or ]")
		}
		inner, err := deepPairs(name+"["+m.name+"]", m.value, escape)
		if err != nil {
			return nil, err
		}
		pairs = append(pairs, inner...)
	}
	return pairs, nil
}

func joinPairs(pairs []pair, separator string) string {
	texts := make([]string, len(pairs))
	for i, p := range pairs {
		texts[i] = p.name + "=" + p.value
	}
	return strings.Join(texts, separator)
}
