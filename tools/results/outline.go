package results

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/nanoagent/nanoagent/internal/jsonx"
	"github.com/nanoagent/nanoagent/internal/text"
)

// An outline has room for far more than a preview shows, and no more, whatever the document.
const (
	maxOutlineDepth  = 8
	maxOutlineKeys   = 100 // of one object
	maxOutlineShapes = 5000
	maxKeyBytes      = 100
	sampleTextBytes  = 60
)

// A shape sums up all the values at one path of a JSON document, such as .items[].name.
type shape struct {
	types               []string
	seen                int    // how many values there were
	objects, containers int    // how many of them were objects, and how many objects or arrays
	sample              string // the first scalar other than null, as JSON
	shortest, length    int    // the fewest and the most items or keys
	item                *shape
	keys                []string // in the order of their first use
	members             map[string]*shape
	partial             bool // some of what the values hold has no shape
}

// An outline is the shape of a JSON document. Several documents in a row count as one array, as they do in a query.
type outline struct {
	root    *shape
	isLines bool
	shapes  int
	decoder *jsontext.Decoder
}

// outlineJSON reads whole once, without building its values. It reports false unless whole is JSON objects or arrays.
func outlineJSON(whole string) (*outline, bool) {
	o := &outline{decoder: jsontext.NewDecoder(strings.NewReader(whole), jsonx.Lenient)}
	document := new(shape)
	for kind := o.decoder.PeekKind(); kind == '{' || kind == '['; kind = o.decoder.PeekKind() {
		if o.read(document, 0) != nil {
			return nil, false
		}
	}
	if _, err := o.decoder.ReadToken(); !errors.Is(err, io.EOF) || document.seen == 0 {
		return nil, false
	}
	o.root, o.isLines = document, document.seen > 1
	if o.isLines {
		o.root = &shape{types: []string{"array"}, seen: 1, shortest: document.seen, length: document.seen, item: document}
	}
	return o, true
}

var typeNames = [256]string{'{': "object", '[': "array", '"': "string", '0': "number", 't': "boolean", 'f': "boolean", 'n': "null"}

// read adds the next value to s, or skips it if s is nil.
func (o *outline) read(s *shape, depth int) error {
	if s == nil {
		return o.decoder.SkipValue()
	}
	token, err := o.decoder.ReadToken()
	if err != nil {
		return err
	}
	kind := token.Kind()
	s.seen++
	if !slices.Contains(s.types, typeNames[kind]) {
		s.types = append(s.types, typeNames[kind])
	}
	switch {
	case kind == '{' || kind == '[':
		return o.readContents(s, kind == '{', depth)
	case s.sample != "" || kind == 'n':
	case kind == '"':
		s.sample = string(jsonx.AppendString(nil, text.Short(token.String(), sampleTextBytes)))
	case len(token.String()) <= sampleTextBytes:
		s.sample = token.String()
	}
	return nil
}

// readContents reads the rest of an object or an array.
func (o *outline) readContents(s *shape, isObject bool, depth int) error {
	length := 0
	for ; o.decoder.PeekKind() != '}' && o.decoder.PeekKind() != ']'; length++ {
		mayGrow := depth < maxOutlineDepth && o.shapes < maxOutlineShapes
		child := s.item
		if isObject {
			name, err := o.decoder.ReadToken()
			if err != nil {
				return err
			}
			child = o.member(s, name.String(), mayGrow)
		} else if child == nil && mayGrow {
			child = new(shape)
			s.item, o.shapes = child, o.shapes+1
		}
		s.partial = s.partial || child == nil
		if err := o.read(child, depth+1); err != nil {
			return err
		}
	}
	if s.containers++; s.containers == 1 || length < s.shortest {
		s.shortest = length
	}
	s.length = max(s.length, length)
	if isObject {
		s.objects++
	}
	_, err := o.decoder.ReadToken()
	return err
}

// member returns the shape of one of s's keys, or nil if there is no room for it.
func (o *outline) member(s *shape, key string, mayGrow bool) *shape {
	if s.members[key] == nil && mayGrow && len(s.keys) < maxOutlineKeys && len(key) <= maxKeyBytes {
		if s.members == nil {
			s.members = map[string]*shape{}
		}
		key := strings.Clone(key)
		s.keys, s.members[key], o.shapes = append(s.keys, key), new(shape), o.shapes+1
	}
	return s.members[key]
}

func (o *outline) summary() string {
	switch {
	case o.isLines:
		return fmt.Sprintf("JSON Lines, which jq reads as one array of %d items", o.root.length)
	case o.root.objects > 0:
		return "a JSON object of " + count(o.root.length, "key")
	}
	return "a JSON array of " + count(o.root.length, "item")
}

// An entry is one line of a preview: a jq path and what is found there.
type entry struct {
	*shape
	path     string
	optional bool
	children []*entry // those that are shown
}

// detail lists the document's paths, each with its type and its length or first value.
// When they do not all fit, those nearest the root are kept.
func (o *outline) detail(room int) string {
	const heading, omission = "Paths, with the first value of each:", "\n(Other paths are left out.)"
	room -= len(heading) + len(omission)
	root := &entry{shape: o.root}
	complete := true
	for level := []*entry{root}; len(level) > 0; {
		var next []*entry
		// The parents take turns, so that one wide object does not crowd out its siblings.
		for i := 0; len(level) > 0; i++ {
			level = slices.DeleteFunc(level, func(parent *entry) bool {
				child := parent.child(i)
				complete = complete && !parent.partial
				if child == nil {
					return true
				}
				if size := len(child.line()); size <= room {
					room -= size
					parent.children, next = append(parent.children, child), append(next, child)
				} else {
					complete = false
				}
				return false
			})
		}
		level = next
	}
	if complete {
		return heading + root.lines()
	}
	return heading + root.lines() + omission
}

var identifier = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

// child returns the entry of e's key number i. The entry of its items follows the keys, and then comes nil.
func (e *entry) child(i int) *entry {
	switch {
	case i < len(e.keys):
		key := e.keys[i]
		member := e.members[key]
		if !identifier.MatchString(key) {
			key = string(jsonx.AppendString(nil, key))
		}
		return &entry{shape: member, path: e.path + "." + key, optional: member.seen < e.objects}
	case i > len(e.keys) || e.item == nil:
		return nil
	case e.path == "":
		return &entry{shape: e.item, path: ".[]"}
	}
	return &entry{shape: e.item, path: e.path + "[]"}
}

func (e *entry) line() string {
	line := "\n" + e.path + ": " + strings.Join(e.types, "|")
	if isArray := slices.Contains(e.types, "array"); isArray || e.objects > 0 {
		line += " of "
		if e.shortest < e.length {
			line += fmt.Sprint(e.shortest, " to ")
		}
		if isArray {
			line += count(e.length, "item")
		} else {
			line += count(e.length, "key")
		}
	}
	if e.sample != "" {
		line += " " + e.sample
	}
	if e.optional {
		line += " (optional)"
	}
	return line
}

func (e *entry) lines() string {
	var out strings.Builder
	for _, child := range e.children {
		out.WriteString(child.line())
		out.WriteString(child.lines())
	}
	return out.String()
}
