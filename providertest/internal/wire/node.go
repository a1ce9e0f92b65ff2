package wire

import (
	"bytes"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// A document is a request's body. It keeps the first fault found in it, so that
// decoders can read straight on.
type document struct {
	fault *Error
	proto bool // names may also be in snake case, as in all of Google's APIs
}

// A node is a JSON value that knows its place. An absent one reads as null.
type node struct {
	doc    *document
	parent *node
	name   string
	raw    jsontext.Value
	kids   []*node
}

// parse refuses invalid UTF-8, lone surrogates and repeated names.
func parse(body []byte) (*node, error) {
	body = bytes.TrimSpace(body)
	root := &node{doc: &document{}}
	dec := jsontext.NewDecoder(bytes.NewBuffer(body))
	if err := root.read(dec, body); err != nil {
		return nil, err
	}
	if int(dec.InputOffset()) != len(body) || root.kind() != '{' {
		return nil, fmt.Errorf("it is not one JSON object")
	}
	return root, nil
}

func (n *node) read(dec *jsontext.Decoder, body []byte) error {
	start := dec.InputOffset()
	token, err := dec.ReadToken()
	if err != nil {
		return err
	}
	if kind := token.Kind(); kind == '{' || kind == '[' {
		for dec.PeekKind() != '}' && dec.PeekKind() != ']' {
			kid := &node{doc: n.doc, parent: n, name: strconv.Itoa(len(n.kids))}
			if kind == '{' {
				if token, err = dec.ReadToken(); err != nil {
					return err
				}
				kid.name = token.String()
			}
			if err := kid.read(dec, body); err != nil {
				return err
			}
			n.kids = append(n.kids, kid)
		}
		if _, err := dec.ReadToken(); err != nil {
			return err
		}
	}
	n.raw = bytes.TrimLeft(body[start:dec.InputOffset()], ":, \t\r\n")
	return nil
}

func (n *node) kind() jsontext.Kind { return n.raw.Kind() }

func (n *node) set() bool { return n.raw != nil && n.kind() != 'n' }

func (n *node) is(s string) bool { return n.kind() == '"' && n.str() == s }

func (n *node) path() string {
	var names []string
	for ; n.parent != nil; n = n.parent {
		names = append(names, n.name)
	}
	slices.Reverse(names)
	return strings.Join(names, ".")
}

// need rejects the request unless ok.
func (n *node) need(ok bool, format string, args ...any) {
	if !ok && n.doc.fault == nil {
		n.doc.fault = invalid(n.path(), fmt.Sprintf(format, args...))
	}
}

// needAs is need where the vendor's own words are known, and do not start with the place.
func (n *node) needAs(ok bool, format string, args ...any) {
	if !ok {
		n.reject(&Error{Message: fmt.Sprintf(format, args...)})
	}
}

// reject makes fault the request's, as a 400 about n, unless it has an earlier one.
func (n *node) reject(fault *Error) {
	if n.doc.fault == nil {
		fault.Status, fault.Param = http.StatusBadRequest, n.path()
		n.doc.fault = fault
	}
}

func (n *node) required() *node {
	n.need(n.set(), "this field is required")
	return n
}

func (n *node) typed(kind jsontext.Kind, what string) bool {
	n.need(!n.set() || n.kind() == kind, "must be %s", what)
	return n.kind() == kind
}

func (n *node) named(name string) bool {
	return n.name == name || n.doc.proto && strings.Contains(n.name, "_") &&
		strings.EqualFold(strings.ReplaceAll(n.name, "_", ""), name)
}

func (n *node) members() []*node {
	if !n.typed('{', "an object") {
		return nil
	}
	return n.kids
}

func (n *node) get(name string) *node {
	for _, kid := range n.members() {
		if kid.named(name) {
			return kid
		}
	}
	return &node{doc: n.doc, parent: n, name: name}
}

// only rejects members other than these, which are separated by spaces.
func (n *node) only(names string) *node {
	for _, kid := range n.members() {
		kid.need(slices.ContainsFunc(strings.Fields(names), kid.named), "unknown field")
	}
	return n
}

func (n *node) list() []*node {
	if !n.typed('[', "an array") {
		return nil
	}
	return n.kids
}

// some is list for an array that may be absent but not empty.
func (n *node) some() []*node {
	n.need(!n.set() || len(n.list()) > 0, "must not be empty")
	return n.list()
}

func (n *node) str() string {
	if !n.typed('"', "a string") {
		return ""
	}
	s, _ := jsontext.AppendUnquote(nil, n.raw) // parse has checked it
	return string(s)
}

// text is str for a string that must say something.
func (n *node) text() string {
	s := n.required().str()
	n.need(strings.TrimSpace(s) != "", "must not be blank")
	return s
}

// oneOf is str for an absent value or one of these, which are separated by spaces.
func (n *node) oneOf(values string) string {
	s := n.str()
	n.need(!n.set() || slices.Contains(strings.Fields(values), s), "%q is not one of: %s", s, values)
	return s
}

// word is str for 1 to limit ASCII letters, digits and extra characters.
func (n *node) word(limit int, extra string) string {
	s := n.required().str()
	n.need(isWord(s, limit, extra), "%q must be 1 to %d letters, digits or characters of %q", s, limit, extra)
	return s
}

func isWord(s string, limit int, extra string) bool {
	return s != "" && len(s) <= limit && !strings.ContainsFunc(s, func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && !strings.ContainsRune(extra, r)
	})
}

func (n *node) flag() bool { return n.kind() != 'f' && n.typed('t', "a boolean") }

func (n *node) atLeast(least int) int {
	if !n.set() {
		return 0
	}
	i, err := strconv.Atoi(string(n.raw))
	n.need(err == nil && i >= least, "must be an integer of at least %d", least)
	return i
}

func (n *node) upTo(most float64) *float64 {
	if !n.set() {
		return nil
	}
	f, err := strconv.ParseFloat(string(n.raw), 64)
	n.need(err == nil && f >= 0 && f <= most, "must be a number from 0 to %v", most)
	return &f
}
