package schema

import (
	"cmp"
	"net/url"
	"path"
	"regexp"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

const definitionPrefix = "#/$defs/"

var notInName = regexp.MustCompile(`[^A-Za-z0-9_.-]+`)

// link sets the target of each reference that leads somewhere, and rewrites the
// reference as "#" or "#/$defs/name". It then removes all definitions and
// identifiers, so that the rest of the schema can change without breaking a
// reference. [withDefinitions] puts back the definitions that are in use.
func link(root *node) {
	r := resolver{named: map[string]*node{}, resource: map[*node]*node{}, members: map[*node]map[string]*node{}, notSchema: map[*node]bool{}}
	walk(root, func(s *node) { r.record(s, root) })

	var schemas []*node
	refs, taken := map[*node]string{root: "#"}, map[string]bool{}
	walk(root, func(s *node) {
		schemas = append(schemas, s)
		s.rename("$dynamicRef", "$ref")
		s.rename("$recursiveRef", "$ref")
		ref := s.get("$ref").text()
		if ref == "" {
			return
		}
		if s.target = r.resolve(ref, cmp.Or(r.resource[s], root)); s.target == nil {
			return
		}
		if refs[s.target] == "" {
			name := notInName.ReplaceAllString(path.Base(ref), "_")
			for taken[name] {
				name += "_" + strconv.Itoa(len(refs))
			}
			refs[s.target], taken[name] = definitionPrefix+name, true
		}
		s.set("$ref", newString(refs[s.target]))
	})
	for _, s := range schemas {
		s.take("$defs", "definitions", "$schema", "$vocabulary", "$id", "id", "$anchor", "$dynamicAnchor", "$recursiveAnchor")
	}
}

type resolver struct {
	named     map[string]*node           // by id, "#anchor" or "#/$defs/name"; nil where a name has two meanings
	resource  map[*node]*node            // the schema that "#" means inside each schema
	members   map[*node]map[string]*node // an index, since a schema may hold thousands of definitions
	notSchema map[*node]bool             // objects that only hold schemas, as properties does
}

// record notes the names by which s and its definitions can be found.
func (r *resolver) record(s, root *node) {
	add := func(name string, s *node) {
		if old, ok := r.named[name]; ok && old != s {
			s = nil
		}
		r.named[name] = s
	}
	id := cmp.Or(s.get("$id").text(), s.get("id").text())
	if uri, anchor, _ := strings.Cut(id, "#"); uri != "" {
		r.resource[s] = s
		add(uri, s)
		add(path.Base(uri), s)
	} else if anchor = cmp.Or(anchor, s.get("$anchor").text(), s.get("$dynamicAnchor").text()); anchor != "" {
		add("#"+anchor, s)
	}
	for _, keyword := range s.members {
		if shapeOf[keyword.name] == schemaMap {
			r.notSchema[keyword.node] = true
		}
		for _, sub := range keyword.subschemas() {
			r.resource[sub.node] = cmp.Or(r.resource[s], root)
			if keyword.name == "$defs" || keyword.name == "definitions" {
				add(definitionPrefix+sub.name, sub.node)
			}
		}
	}
}

// resolve returns the schema that ref points to, or nil.
func (r *resolver) resolve(ref string, at *node) *node {
	uri, fragment, _ := strings.Cut(ref, "#")
	if uri != "" {
		at = cmp.Or(r.named[uri], r.named[path.Base(uri)])
	}
	fragment, err := url.PathUnescape(fragment)
	switch {
	case at == nil || err != nil:
		return nil
	case fragment != "" && fragment[0] != '/':
		return r.named["#"+fragment]
	}
	pointer := jsontext.Pointer(fragment)
	for token := range pointer.Tokens() {
		if at = r.member(at, token); at == nil {
			// Generators nest one schema in another, or copy it out of an
			// OpenAPI document, and leave its references as they were.
			at = r.named[definitionPrefix+pointer.LastToken()]
			break
		}
	}
	if at == nil || r.notSchema[at] || at.kind != '{' && at.kind != 't' && at.kind != 'f' {
		return nil
	}
	return at
}

func (r *resolver) member(n *node, name string) *node {
	if r.members[n] == nil {
		r.members[n] = map[string]*node{}
		for i, m := range n.members {
			if n.kind == '[' {
				m.name = strconv.Itoa(i)
			}
			r.members[n][m.name] = m.node
		}
	}
	return r.members[n][name]
}

// withDefinitions returns a linked schema with the $defs that its references need.
func withDefinitions(root *node) *node {
	defs, seen := newObject(), map[*node]bool{}
	walk(root, func(s *node) {
		if name, ok := strings.CutPrefix(s.get("$ref").text(), definitionPrefix); ok && s.target != nil && !seen[s.target] {
			seen[s.target], defs.members = true, append(defs.members, member{name, s.target})
		}
	})
	if root = root.clone(); len(defs.members) > 0 {
		root.set("$defs", defs)
	}
	return root
}

// expandsWithin reports whether n has at most budget values with its references written out.
// Validation quotes names and values in its errors, so a long one counts as several.
// It never quotes a description, unless that is part of a constant.
func expandsWithin(n *node, inConstant bool, budget *int) bool {
	const bytesPerValue = 64
	if *budget--; *budget < 0 {
		return false
	}
	for _, m := range n.members {
		if m.name != "description" || inConstant {
			*budget -= (len(m.name) + len(m.literal)) / bytesPerValue
		}
		if !expandsWithin(m.node, inConstant || m.name == "const" || m.name == "enum", budget) {
			return false
		}
	}
	return n.target == nil || expandsWithin(n.target, false, budget)
}
