package mcp

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/nanoagent/nanoagent/internal/args"
	"github.com/nanoagent/nanoagent/internal/jsonx"
	"github.com/nanoagent/nanoagent/internal/schema"
)

// upgradeSchema rewrites a schema of any draft as draft 2020-12, since a vendor
// refuses a whole request for one schema that is not. Patterns that Go cannot
// compile are left to the server to check.
func upgradeSchema(raw []byte) ([]byte, error) {
	if len(raw) > schema.MaxBytes {
		return nil, fmt.Errorf("the schema has %d bytes, and the limit is %d", len(raw), schema.MaxBytes)
	}
	raw, ok := jsonx.Object(raw)
	if !ok {
		return nil, errors.New("the schema is not a JSON object")
	}
	root, err := readNode(jsontext.NewDecoder(bytes.NewReader(raw), jsonx.Lenient))
	if err != nil {
		return nil, err
	}
	root.upgrade()
	return root.append(nil), nil
}

// A node is a JSON value that keeps its numbers and the order of its members.
type node struct {
	name     string // in its parent, if that is an object
	kind     jsontext.Kind
	literal  []byte
	children []*node
}

func readNode(dec *jsontext.Decoder) (*node, error) {
	n := &node{kind: dec.PeekKind()}
	if n.kind != '{' && n.kind != '[' {
		value, err := dec.ReadValue()
		n.literal = value.Clone()
		return n, err
	}
	if _, err := dec.ReadToken(); err != nil || dec.StackDepth() > args.MaxDepth {
		return nil, errors.Join(err, fmt.Errorf("the schema is nested more than %d deep", args.MaxDepth))
	}
	for dec.PeekKind() != '}' && dec.PeekKind() != ']' {
		var name string
		if n.kind == '{' {
			token, err := dec.ReadToken()
			if err != nil {
				return nil, err
			}
			name = token.String()
		}
		child, err := readNode(dec)
		if err != nil {
			return nil, err
		}
		child.name, n.children = name, append(n.children, child)
	}
	_, err := dec.ReadToken()
	return n, err
}

func (n *node) append(out []byte) []byte {
	if n.literal != nil {
		return append(out, n.literal...)
	}
	out = append(out, byte(n.kind))
	for i, child := range n.children {
		if i > 0 {
			out = append(out, ',')
		}
		if n.kind == '{' {
			out = append(jsonx.AppendString(out, child.name), ':')
		}
		out = child.append(out)
	}
	if n.kind == '{' {
		return append(out, '}')
	}
	return append(out, ']')
}

// get returns a member, or a detached node of no kind.
func (n *node) get(name string) *node {
	if i := slices.IndexFunc(n.children, func(c *node) bool { return c.name == name }); i >= 0 {
		return n.children[i]
	}
	return new(node)
}

func (n *node) drop(names ...string) {
	n.children = slices.DeleteFunc(n.children, func(c *node) bool { return slices.Contains(names, c.name) })
}

func (n *node) text() string {
	s, _ := jsontext.AppendUnquote(nil, n.literal) // empty for any other kind
	return string(s)
}

func (n *node) setText(name, s string) {
	n.drop(name)
	n.children = append(n.children, stringNode(name, s))
}

func stringNode(name, s string) *node {
	return &node{name: name, kind: '"', literal: jsonx.AppendString(nil, s)}
}

var (
	holdsSchemas = strings.Fields(`items prefixItems contains allOf anyOf oneOf not if then else propertyNames
		additionalProperties unevaluatedItems unevaluatedProperties`)
	holdsSchemaMap = strings.Fields(`properties patternProperties dependentSchemas dependencies $defs definitions`)
	tupleIndex     = regexp.MustCompile(`/items(/\d+)`)
)

// upgrade rewrites a schema or a list of them, and reports whether it now accepts more.
func (n *node) upgrade() (looser bool) {
	if n.kind != '{' {
		return n.upgradeEach()
	}
	n.renameKeywords()
	n.hoistRequired()
	looser = n.dropPatterns()
	var inverted []string
	for _, c := range n.children {
		if slices.Contains(holdsSchemas, c.name) && c.upgrade() || slices.Contains(holdsSchemaMap, c.name) && c.upgradeEach() {
			looser = true
			// Under these keywords, a looser part would refuse valid arguments.
			switch {
			case c.name == "oneOf" && n.get("anyOf").kind == 0:
				c.name = "anyOf"
			case c.name == "oneOf" || c.name == "not":
				inverted = append(inverted, c.name)
			case c.name == "if":
				inverted = append(inverted, "if", "then", "else")
			}
		}
	}
	n.drop(inverted...)
	return looser
}

func (n *node) upgradeEach() (looser bool) {
	for _, c := range n.children {
		looser = c.upgrade() || looser
	}
	return looser
}

func (n *node) renameKeywords() {
	// Servers written in Go and Python give null for a keyword that they do not use.
	n.children = slices.DeleteFunc(n.children, func(c *node) bool { return c.kind == 'n' && c.name != "const" && c.name != "default" })
	if items := n.get("items"); items.kind == '[' {
		items.name, n.get("additionalItems").name = "prefixItems", "items"
	}
	for _, pair := range [][2]string{{"exclusiveMinimum", "minimum"}, {"exclusiveMaximum", "maximum"}} {
		if flag := n.get(pair[0]).kind; flag == 't' || flag == 'f' {
			n.drop(pair[0])
			if flag == 't' {
				n.get(pair[1]).name = pair[0]
			}
		}
	}
	for _, id := range []string{"id", "$id"} {
		if anchor, ok := strings.CutPrefix(n.get(id).text(), "#"); ok {
			n.drop(id)
			if anchor != "" && !strings.Contains(anchor, "/") {
				n.setText("$anchor", anchor)
			}
		}
	}
	if ref := n.get("$ref").text(); tupleIndex.MatchString(ref) {
		n.setText("$ref", tupleIndex.ReplaceAllString(ref, "/prefixItems$1"))
	}
	n.drop("$schema", "id", "additionalItems")
}

// hoistRequired turns draft 3's "required": true on a property into its parent's list.
func (n *node) hoistRequired() {
	if kind := n.get("required").kind; kind == 't' || kind == 'f' {
		n.drop("required")
	}
	list := &node{name: "required", kind: '['}
	for _, property := range n.get("properties").children {
		if property.get("required").kind == 't' {
			list.children = append(list.children, stringNode("", property.name))
		}
	}
	if list.children != nil && n.get("required").kind == 0 {
		n.children = append(n.children, list)
	}
}

func (n *node) dropPatterns() (dropped bool) {
	if pattern := n.get("pattern").text(); !compiles(pattern) {
		n.drop("pattern")
		n.setText("description", strings.TrimSpace(n.get("description").text()+" Must match the pattern "+pattern))
		dropped = true
	}
	if slices.ContainsFunc(n.get("patternProperties").children, func(c *node) bool { return !compiles(c.name) }) {
		n.drop("patternProperties", "additionalProperties", "unevaluatedProperties")
		dropped = true
	}
	return dropped
}

func compiles(pattern string) bool {
	_, err := regexp.Compile(pattern)
	return err == nil
}
