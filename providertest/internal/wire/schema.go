package wire

import (
	"net/url"
	"slices"
	"strings"
)

// eachSchema visits s and the schemas within it.
func eachSchema(s *node, visit func(*node)) {
	if s.kind() != '{' {
		return
	}
	visit(s)
	for _, keyword := range s.kids {
		switch keyword.name {
		case "properties", "$defs", "definitions", "anyOf", "oneOf", "allOf", "prefixItems":
			for _, sub := range keyword.kids {
				sub.need(sub.kind() == '{', "invalid schema: must be an object")
				eachSchema(sub, visit)
			}
		case "items", "additionalProperties", "not":
			eachSchema(keyword, visit)
		}
	}
}

func checkParameters(root *node) {
	root.need(root.get("type").is("object"), `invalid schema: the root must have type "object"`)
	root.need(root.get("properties").set(), "invalid schema: the root has no properties")
	checkSchema(root)
}

func checkSchema(root *node) {
	eachSchema(root, func(s *node) {
		s.get("$schema").need(!s.get("$schema").set(), "invalid schema: unknown keyword")
		s.need(!s.get("type").is("array") || s.get("items").set() || s.get("prefixItems").set(), "invalid schema: an array has no items")
		if t := s.get("type"); t.kind() != '[' {
			t.oneOf("object array string number integer boolean null")
		}
		s.get("required").list()
		if ref := s.get("$ref"); ref.set() {
			ref.need(resolves(root, ref.str()), "invalid schema: %q leads nowhere", ref.str())
		}
	})
}

func resolves(at *node, ref string) bool {
	ref, _ = url.PathUnescape(ref) // a bad escape leaves nothing, which leads nowhere
	names := strings.Split(ref, "/")
	for _, name := range names[1:] {
		name = strings.ReplaceAll(strings.ReplaceAll(name, "~1", "/"), "~0", "~")
		i := slices.IndexFunc(at.kids, func(kid *node) bool { return kid.name == name })
		if i < 0 {
			return false
		}
		at = at.kids[i]
	}
	return names[0] == "#"
}

// checkClosed is what constrained decoding needs: no object takes unknown members.
func checkClosed(root *node) {
	eachSchema(root, func(s *node) {
		s.need(!s.get("type").is("object") || s.get("additionalProperties").kind() == 'f', "invalid schema: additionalProperties must be false")
	})
}

// checkStrict is OpenAI's strict mode, which also has no optional members.
func checkStrict(root *node) {
	checkClosed(root)
	eachSchema(root, func(s *node) {
		for _, property := range s.get("properties").members() {
			listed := slices.ContainsFunc(s.get("required").list(), func(n *node) bool { return n.is(property.name) })
			property.need(listed, "invalid schema: in strict mode every property must be required")
		}
	})
}
