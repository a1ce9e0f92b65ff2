package schema

import (
	"bytes"
	"slices"
)

// maxMerged bounds the parts of an allOf that are merged, since each merge copies those before it.
const maxMerged = 32

// mergeAllOf returns a copy of s with the parts of its allOf merged in. A part
// with a condition or a second union stays, since merging would change its meaning.
func mergeAllOf(s *node) *node {
	s = s.clone()
	parts := s.get("allOf").members
	if len(parts) == 0 || len(parts) > maxMerged {
		return s
	}
	s.take("allOf")
	rest := &node{kind: '['}
	for _, part := range parts {
		p := mergeAllOf(part.node)
		if p.has("if") || p.has("allOf") || slices.ContainsFunc([]string{"anyOf", "oneOf", "not", "$ref"}, func(k string) bool { return p.has(k) && s.has(k) }) {
			rest.members = append(rest.members, part)
		} else {
			s = merge(s, p)
		}
	}
	if s.kind == '{' && len(rest.members) > 0 {
		s.set("allOf", rest)
	}
	return s
}

// hoistProperties makes an object's schema declare every property that it or one
// of its branches names, so that it is whole without the branches. It changes only s itself.
func hoistProperties(s *node) {
	properties, declared := newObject(slices.Clone(s.get("properties").members)...), map[string]bool{}
	for _, p := range properties.members {
		declared[p.name] = true
	}
	variants := map[string][]member{}
	for _, p := range branchProperties(s, nil) {
		if !declared[p.name] {
			if variants[p.name] == nil {
				properties.members = append(properties.members, p)
			}
			variants[p.name] = append(variants[p.name], p)
		}
	}
	hoisted := map[string][]byte{}
	for i, p := range properties.members {
		if distinct := newSet(variants[p.name]...); len(distinct.members) > 1 {
			properties.members[i].node = newObject(member{"anyOf", distinct})
		} else if len(distinct.members) == 1 {
			hoisted[p.name] = p.encode(nil)
		}
		declared[p.name] = true
	}
	if required := slices.Concat(s.get("required").members, requiredByAll(s.get("anyOf")), requiredByAll(s.get("oneOf"))); required != nil {
		s.set("required", newSet(required...))
	}
	for _, name := range s.get("required").members {
		if !declared[name.text()] {
			properties.members = append(properties.members, member{name.text(), newObject()})
		}
	}
	if len(properties.members) > 0 {
		s.set("properties", properties)
	}
	shortenBranches(s, hoisted)
}

// requiredByAll returns the names that every branch of a union requires.
func requiredByAll(union *node) (names []member) {
	branches := map[string]int{}
	for _, branch := range union.members {
		for _, name := range branch.get("required").members {
			if branches[name.text()]++; branches[name.text()] == len(union.members) {
				names = append(names, name)
			}
		}
	}
	return names
}

// branches returns the schemas that a keyword applies to the same value as its own schema.
func (m member) branches() []member {
	if slices.Contains([]string{"allOf", "anyOf", "oneOf", "then", "else", "dependentSchemas"}, m.name) {
		return m.subschemas()
	}
	return nil
}

func branchProperties(s *node, found []member) []member {
	for _, keyword := range s.members {
		for _, branch := range keyword.branches() {
			for _, p := range branch.get("properties").members {
				if !acceptsNothing(p.node) {
					found = append(found, p)
				}
			}
			found = branchProperties(branch.node, found)
		}
	}
	return found
}

// shortenBranches replaces the branches of a union with copies that have {} for
// each property that was hoisted unchanged, so that the model reads it only once.
func shortenBranches(s *node, hoisted map[string][]byte) {
	for i, keyword := range s.members {
		if keyword.name != "anyOf" && keyword.name != "oneOf" {
			continue
		}
		union := &node{kind: '['}
		for _, branch := range keyword.members {
			short, properties := branch.clone(), branch.get("properties").clone()
			for j, p := range properties.members {
				if bytes.Equal(hoisted[p.name], p.encode(nil)) {
					properties.members[j].node = newObject()
				}
			}
			if short.has("properties") {
				short.set("properties", properties)
			}
			union.members = append(union.members, member{node: short})
		}
		s.members[i].node = union
	}
}

// acceptsNothing reports whether s is false, or {"not":{}} as Zod writes it.
func acceptsNothing(s *node) bool {
	not := s.get("not")
	return s.kind == 'f' || not.kind == '{' && len(not.members) == 0
}
