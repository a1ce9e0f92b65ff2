package schema

import (
	"bytes"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/nanoagent/nanoagent/internal/jsonx"
)

// A node is a JSON value. It keeps numbers as they were written, and members in
// their order, since models fill fields in the order shown.
type node struct {
	kind    jsontext.Kind
	literal []byte   // of a value that is no object or array
	members []member // an array's have no names
	target  *node    // the schema that this one's $ref points to
}

type member struct {
	name string
	*node
}

// absent stands for a member that is not there. It is never changed.
var absent = new(node)

// parse reads JSON that is known to be valid.
func parse(valid []byte) *node {
	return readNode(jsontext.NewDecoder(bytes.NewBuffer(valid), jsonx.Lenient))
}

func readNode(dec *jsontext.Decoder) *node {
	n := &node{kind: dec.PeekKind()}
	if n.kind != '{' && n.kind != '[' {
		value, _ := dec.ReadValue()
		n.literal = value.Clone()
		return n
	}
	_, _ = dec.ReadToken()
	for next := dec.PeekKind(); next != '}' && next != ']' && next != 0; next = dec.PeekKind() {
		var name string
		if n.kind == '{' {
			token, _ := dec.ReadToken()
			name = token.String()
		}
		n.members = append(n.members, member{name, readNode(dec)})
	}
	_, _ = dec.ReadToken()
	return n
}

func newString(s string) *node          { return &node{kind: '"', literal: jsonx.AppendString(nil, s)} }
func newObject(members ...member) *node { return &node{kind: '{', members: members} }

// newSet returns an array of the distinct values.
func newSet(values ...member) *node {
	set, seen := &node{kind: '['}, map[string]bool{}
	for _, v := range values {
		if key := string(v.encode(nil)); !seen[key] {
			seen[key], set.members = true, append(set.members, member{node: v.node})
		}
	}
	return set
}

func (n *node) encode(out []byte) []byte {
	if n.kind != '{' && n.kind != '[' {
		return append(out, n.literal...)
	}
	out = append(out, byte(n.kind))
	for i, m := range n.members {
		if i > 0 {
			out = append(out, ',')
		}
		if n.kind == '{' {
			out = append(jsonx.AppendString(out, m.name), ':')
		}
		out = m.encode(out)
	}
	if n.kind == '{' {
		return append(out, '}')
	}
	return append(out, ']')
}

// size is about the length of n's encoding.
func (n *node) size() int {
	size := len(n.literal) + 2
	for _, m := range n.members {
		size += len(m.name) + m.size()
	}
	return size
}

// text returns a string's content, and "" for any other value.
func (n *node) text() string {
	if n.kind != '"' {
		return ""
	}
	s, _ := jsontext.AppendUnquote(nil, n.literal) // the error only reports invalid UTF-8
	return string(s)
}

// clone returns a copy that shares the members' values.
func (n *node) clone() *node {
	c := *n
	c.members = slices.Clone(n.members)
	return &c
}

func (n *node) index(name string) int {
	return slices.IndexFunc(n.members, func(m member) bool { return m.name == name })
}

func (n *node) has(name string) bool { return n.index(name) >= 0 }

func (n *node) get(name string) *node {
	if i := n.index(name); i >= 0 {
		return n.members[i].node
	}
	return absent
}

func (n *node) set(name string, value *node) {
	if i := n.index(name); i >= 0 {
		n.members[i].node = value
	} else {
		n.members = append(n.members, member{name, value})
	}
}

func (n *node) rename(from, to string) {
	if n.has(from) {
		n.take(to)
		n.members[n.index(from)].name = to
	}
}

// take removes the named members and returns them.
func (n *node) take(names ...string) []member {
	return n.takeFunc(func(m member) bool { return slices.Contains(names, m.name) })
}

func (n *node) takeFunc(match func(member) bool) (taken []member) {
	n.members = slices.DeleteFunc(n.members, func(m member) bool {
		if !match(m) {
			return false
		}
		taken = append(taken, m)
		return true
	})
	return taken
}

// describe adds keywords to a schema's description, where the model still reads
// them, and no vendor or validator does.
func (n *node) describe(keywords ...member) {
	var notes []string
	for _, k := range keywords {
		if k.kind == '"' {
			notes = append(notes, k.name+": "+k.text())
		} else {
			notes = append(notes, k.name+": "+string(k.encode(nil)))
		}
	}
	if notes != nil {
		n.addNote(strings.Join(notes, "; "))
	}
}

func (n *node) addNote(note string) {
	n.set("description", newString(strings.TrimSpace(n.get("description").text()+" ("+note+")")))
}
