package schema

import (
	"fmt"
	"maps"
	"slices"
)

const (
	// References can multiply, so inlining may add only so many bytes, and nest only so deep.
	maxInlinedBytes = 256 << 10
	maxInlinedDepth = 32
	// Definitions that refer to each other have more paths than any budget, and are sent as definitions anyway.
	maxRepeatedRecursiveBytes = 2 << 10
	// llama.cpp cannot compile a much larger bound, and then constrains no call at all.
	maxRepeats = 1000
)

// portable rewrites a mended schema for reading: references are inlined unless
// they are recursive, true is {}, and large bounds are words. It changes root.
func portable(root *node) *node {
	walk(root, func(s *node) {
		for _, keyword := range s.members {
			for _, sub := range keyword.subschemas() {
				if sub.kind == 't' && keyword.name != "additionalProperties" {
					*sub.node = *newObject()
				}
			}
		}
		for _, bound := range [][2]string{{"maxLength", "characters"}, {"maxItems", "items"}} {
			if n := s.get(bound[0]).float(); n > maxRepeats {
				s.take(bound[0])
				s.members = append(s.members, s.take("description")...)
				s.addNote(fmt.Sprintf("at most %.0f %s", n, bound[1]))
			}
		}
	})
	in := inliner{open: map[*node]bool{root: true}, recursive: map[*node]bool{}, budget: maxInlinedBytes}
	return in.inline(root)
}

type inliner struct {
	open   map[*node]bool // the targets that are being inlined
	budget int

	recursive map[*node]bool // the targets that were found to lead to a cycle
	repeated  int            // bytes of those that were inlined again
}

// inline returns a copy of s in which references are replaced by their targets.
func (in *inliner) inline(s *node) *node {
	s = s.clone()
	for i, keyword := range s.members {
		switch shapeOf[keyword.name] {
		case oneSchema:
			s.members[i].node = in.inline(keyword.node)
		case schemaList, schemaMap:
			s.members[i].node = keyword.clone()
			for j, sub := range keyword.members {
				s.members[i].members[j].node = in.inline(sub.node)
			}
		}
	}
	target := s.target
	if in.open[target] || in.recursive[target] {
		maps.Copy(in.recursive, in.open)
		if in.open[target] {
			return s
		}
		if in.repeated += target.size(); in.repeated > maxRepeatedRecursiveBytes {
			return s
		}
	}
	if target == nil || len(in.open) > maxInlinedDepth || in.budget < 0 {
		return s
	}
	if in.budget -= target.size(); in.budget < 0 {
		return s
	}
	in.open[target] = true
	defer delete(in.open, target)
	s.take("$ref")
	s.target = nil
	return merge(s, in.inline(target))
}

// merge returns one schema for a value that must meet both. Where both have a
// keyword or a property, the first one's counts, so the result may accept more.
func merge(first, second *node) *node {
	if first.kind == 'f' || second.kind == 'f' {
		return parse([]byte("false"))
	}
	s := newObject(slices.Concat(first.members, second.members)...)
	dropRepeatedNames(s)
	if s.target = first.target; s.target == nil {
		s.target = second.target
	}
	if first.has("properties") && second.has("properties") {
		s.set("properties", newObject(slices.Concat(first.get("properties").members, second.get("properties").members)...))
		dropRepeatedNames(s.get("properties"))
	}
	if first.has("required") && second.has("required") {
		s.set("required", newSet(slices.Concat(first.get("required").members, second.get("required").members)...))
	}
	return s
}

func dropRepeatedNames(object *node) {
	seen := map[string]bool{}
	object.takeFunc(func(m member) bool {
		repeated := seen[m.name]
		seen[m.name] = true
		return repeated
	})
}

// asArguments gives the root of a schema the type and the properties that vendors demand.
func asArguments(root *node) *node {
	root = newObject(root.clone().members...)
	if !root.has("type") {
		root.members = slices.Insert(root.members, 0, member{name: "type"})
	}
	root.set("type", newString("object"))
	if !root.has("properties") {
		root.set("properties", newObject())
	}
	return root
}
