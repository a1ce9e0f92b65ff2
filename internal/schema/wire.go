package schema

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"math"
	"regexp"
	"slices"
	"strings"
)

const (
	// Moonshot and Gemini refuse a schema that nests about 30 levels of JSON, two for each schema.
	maxWireDepth = 12
	// Moonshot refuses over 500 choices in an anyOf, and over 1,000 in an enum.
	maxChoices = 500

	scalarsAndObjects = `{"type":"string"},{"type":"number"},{"type":"boolean"},{"type":"null"},{"type":"object","additionalProperties":true}`
)

// simplePattern matches the patterns that llama.cpp can turn into a grammar and
// that Python and Rust compile: anchored, with no escape but \. and no large count.
var simplePattern = regexp.MustCompile(`^\^(?:[\w @:,/.*+?|)-]|\((?:\?:)?\b|\\\.|\[\^?[\w @:,/.+-]+\]|\(\[[\w.-]+\]|\{\d{1,2}(?:,\d{0,3})?\})+\$$`)

// Wire rewrites a tool's schema, a valid JSON object, in the subset of JSON Schema
// that all vendors take. One form serves them all, since a gateway hides who is
// behind it, and one keyword that is refused fails the whole request. What lies
// outside the subset moves to a description, and [Compiled.Check] still enforces it.
//
// With typeAll, a value that may be anything lists the types, for vendors that refuse {}.
func Wire(valid []byte, typeAll bool) []byte {
	root := inWireSubset(valid, typeAll)
	for i, p := range root.get("properties").members {
		if alias := aliasOf(p.name); alias != p.name {
			p.describe(member{"name", newString(p.name)})
			root.get("properties").members[i].name = alias
		}
	}
	for i, name := range root.get("required").members {
		root.get("required").members[i].node = newString(aliasOf(name.text()))
	}
	return root.encode(nil)
}

// WireAnswer is [Wire] for the schema of an answer. Its fields keep their names,
// since a server may make a grammar of the schema and not show it to the model.
func WireAnswer(valid []byte, typeAll bool) []byte { return inWireSubset(valid, typeAll).encode(nil) }

func inWireSubset(valid []byte, typeAll bool) *node {
	root := parse(valid)
	link(root)
	mend(root)
	// A schema from a registry is already inlined, and what is left is recursive.
	if inlined := portable(root); root.target != nil || !withDefinitions(inlined).has("$defs") {
		root = inlined
	}
	return narrower{typeAll}.narrow(asArguments(mergeAllOf(withDefinitions(root))), 0)
}

// aliasOf returns the name under which a model sees a parameter. Claude takes
// only up to 64 letters, digits, _, . and -.
func aliasOf(name string) string {
	if name != "" && len(name) <= 64 && !notInName.MatchString(name) {
		return name
	}
	stem := strings.Trim(notInName.ReplaceAllString(name, "_"), "_")
	return fmt.Sprintf("%.55s_%08x", stem, crc32.ChecksumIEEE([]byte(name)))
}

type narrower struct{ typeAll bool }

// narrow returns a copy of s in the subset: it has one type, or else an anyOf.
func (w narrower) narrow(s *node, depth int) *node {
	s = mergeAllOf(s)
	s.kind = '{' // true and false become {}
	s.takeFunc(func(k member) bool {
		return k.name == "$comment" || strings.HasPrefix(k.name, "x-") || k.name == "default" && k.kind == 'n'
	})
	if s.has("const") {
		s.set("const", newSet(member{node: s.get("const")}))
		s.rename("const", "enum")
	}
	types := typesOf(s)
	if len(types) > 1 {
		s, types = splitByType(s, types), nil
	}
	if len(types) == 0 {
		return w.union(s, depth)
	}
	typ := types[0]
	restrict(s, typ)
	var notes []member
	switch {
	case depth >= maxWireDepth:
		notes = s.take("properties", "required", "additionalProperties", "items")
	case typ == "object":
		w.object(s, depth)
	case typ == "array":
		w.array(s, depth)
	}
	if typ == "object" && (notes != nil || s.has("$ref")) {
		s.set("additionalProperties", parse([]byte("true"))) // a grammar would otherwise allow no member
	}
	if typ == "array" && !s.has("items") {
		s.set("items", w.anything(newObject(), 1))
	}
	whole := s.clone()
	s.describe(append(notes, s.takeFunc(func(k member) bool { return !inSubset(k, typ, whole) })...)...)
	return s
}

func (w narrower) union(s *node, depth int) *node {
	if !s.has("anyOf") {
		s.rename("oneOf", "anyOf")
	}
	choices := s.get("anyOf").clone()
	choices.takeFunc(func(choice member) bool { return acceptsNothing(choice.node) })
	if len(choices.members) == 1 {
		s.take("anyOf")
		return w.narrow(merge(s, choices.members[0].node), depth)
	}
	usable := len(choices.members) > 0 && len(choices.members) <= maxChoices && depth < maxWireDepth
	s.describe(s.takeFunc(func(k member) bool {
		return k.name != "title" && k.name != "description" && (k.name != "anyOf" || !usable)
	})...)
	if !usable {
		return w.anything(s, 2)
	}
	for i, choice := range choices.members {
		choices.members[i].node = w.narrow(choice.node, depth+1)
	}
	s.set("anyOf", choices)
	return s
}

// anything completes the schema of a value of any type. A list of types has to
// end, so it spells out only so many levels of arrays.
func (w narrower) anything(s *node, arrays int) *node {
	if w.typeAll {
		choices := "[" + scalarsAndObjects + "]"
		for range arrays {
			choices = "[" + scalarsAndObjects + `,{"type":"array","items":{"anyOf":` + choices + "}}]"
		}
		s.addNote("any JSON value")
		s.set("anyOf", parse([]byte(choices)))
	}
	return s
}

func (w narrower) object(s *node, depth int) {
	hoistProperties(s)
	properties, forbidden := s.get("properties").clone(), map[string]bool{}
	for _, p := range properties.takeFunc(func(p member) bool { return acceptsNothing(p.node) }) {
		forbidden[p.name] = true
	}
	for i, p := range properties.members {
		properties.members[i].node = w.narrow(p.node, depth+1)
	}
	if s.has("properties") {
		s.set("properties", properties)
	}
	if len(s.get("required").members) > 0 { // hoistProperties made this list, so nothing shares it
		s.get("required").takeFunc(func(name member) bool { return forbidden[name.text()] })
	}
	switch others := s.get("additionalProperties"); {
	case s.has("patternProperties") || others.kind == '{' && len(others.members) == 0:
		s.set("additionalProperties", parse([]byte("true")))
	case others.kind == '{':
		s.set("additionalProperties", w.narrow(others, depth+1))
	}
}

// array turns a tuple into a list whose items may be any of the tuple's.
func (w narrower) array(s *node, depth int) {
	items := s.get("items")
	if tuple := s.get("prefixItems").members; tuple != nil {
		if items != absent {
			tuple = append(slices.Clip(tuple), member{node: items})
		}
		items = newObject(member{"anyOf", newSet(tuple...)})
	}
	if len(items.members) > 0 {
		s.set("items", w.narrow(items, depth+1))
	} else if s.take("items"); items.kind == 'f' {
		s.set("maxItems", parse([]byte("0")))
	}
}

// typesOf returns the types that s declares or implies, or none for a union or for any value.
func typesOf(s *node) []string {
	if s.has("type") {
		return typeNames(s.get("type"))
	}
	var types []string
	for _, value := range s.get("enum").members {
		if typ := typeOfValue(value.node); !slices.Contains(types, typ) {
			types = append(types, typ)
		}
	}
	if types == nil && s.target != nil {
		types = typeNames(s.target.get("type"))
	}
	isUnion := s.has("anyOf") || s.has("oneOf")
	for _, k := range s.members {
		if typ := typeOfKeyword[k.name]; types == nil && typ != "" && (!isUnion || typ == "object") {
			types = []string{typ}
		}
	}
	return types
}

func typeOfValue(v *node) string {
	switch v.kind {
	case '{':
		return "object"
	case '[':
		return "array"
	case '"':
		return "string"
	case '0':
		return "number"
	case 'n':
		return "null"
	default:
		return "boolean"
	}
}

// splitByType turns a schema of several types into an anyOf with one for each.
func splitByType(s *node, types []string) *node {
	union, choices := newObject(s.take("title", "description", "default", "examples")...), &node{kind: '['}
	for _, typ := range types {
		choice := s.clone()
		if restrict(choice, typ); !s.has("enum") || len(choice.get("enum").members) > 0 {
			if typ == "null" {
				choice = newObject(member{"type", newString(typ)})
			}
			choices.members = append(choices.members, member{node: choice})
		}
	}
	union.set("anyOf", choices)
	return union
}

// restrict gives s one type, and removes the keywords and enum values of other types.
func restrict(s *node, typ string) {
	s.set("type", newString(typ))
	if typ == "integer" {
		typ = "number"
	}
	s.takeFunc(func(k member) bool { return typeOfKeyword[k.name] != "" && typeOfKeyword[k.name] != typ })
	if s.has("enum") {
		s.set("enum", newSet(s.get("enum").members...))
		s.get("enum").takeFunc(func(value member) bool { return typeOfValue(value.node) != typ })
	}
}

// inSubset reports whether all vendors take the keyword k of s, whose type is typ.
func inSubset(k member, typ string, s *node) bool {
	switch k.name {
	case "type", "title", "description", "properties", "required", "additionalProperties", "items":
		return true
	case "enum": // Gemini takes only strings that are not empty, and xAI none with a slash
		return typ == "string" && len(k.members) > 0 && len(k.members) <= maxChoices &&
			!slices.ContainsFunc(k.members, func(v member) bool { return v.text() == "" || strings.Contains(v.text(), "/") })
	case "default": // Moonshot takes only a scalar of the declared type
		return k.literal != nil && (typeOfValue(k.node) == typ || typ == "integer" && k.kind == '0')
	case "format":
		return typ == "string" && k.text() == "date-time"
	case "pattern":
		return simplePattern.MatchString(k.text())
	case "minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems":
		// llama.cpp fills its memory on a range that is upside down.
		low, high := s.get("min"+k.name[3:]), s.get("max"+k.name[3:])
		if low != absent && high != absent && low.float() > high.float() {
			return false
		}
		if shapeOf[k.name] == count {
			return k.float() <= maxRepeats && !bytes.ContainsAny(k.literal, ".eE")
		}
		return math.Abs(k.float()) < 1<<53 && !bytes.ContainsAny(k.literal, "eE")
	default:
		return false
	}
}
