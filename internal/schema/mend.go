package schema

import (
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// mend rewrites a linked schema as draft 2020-12, from any draft or from OpenAPI,
// and corrects the slips that have one reading. A constraint that cannot be
// checked moves to the description, and mend reports whether any did.
func mend(root *node) (looser bool) {
	root.take("nullable") // arguments are always an object
	return mender{}.mend(root)
}

// A mender knows, for each schema that it has met, whether it now accepts more.
type mender map[*node]bool

func (m mender) mend(s *node) (looser bool) {
	if looser, met := m[s]; met || s.kind == 't' || s.kind == 'f' {
		return looser
	}
	m[s] = false
	if s.kind != '{' { // as in "properties": {"city": "string"}
		*s = *newObject(member{"type", s.clone()})
	}
	upgrade(s)
	unusable := s.takeFunc(func(k member) bool { return !mendKeyword(k) || k.name == "$ref" && s.target == nil })
	if slices.ContainsFunc(unusable, func(k member) bool { return k.name == "patternProperties" }) {
		s.take("additionalProperties", "unevaluatedProperties")
	}
	looser = s.target != nil && m.mend(s.target)
	for _, keyword := range slices.Clone(s.members) {
		partLooser := false
		for _, sub := range keyword.subschemas() {
			partLooser = m.mend(sub.node) || partLooser
		}
		// Under these keywords, a part that accepts more would refuse valid arguments.
		switch looser = looser || partLooser; {
		case !partLooser:
		case keyword.name == "oneOf" && !s.has("anyOf"):
			s.rename("oneOf", "anyOf")
		case keyword.name == "oneOf" || keyword.name == "not":
			s.take(keyword.name)
		case keyword.name == "if":
			s.take("if", "then", "else")
		}
	}
	s.describe(unusable...)
	m[s] = looser || unusable != nil
	return m[s]
}

// upgrade replaces the keywords of older drafts and of OpenAPI.
func upgrade(s *node) {
	// Servers written in Go and Python give null for a keyword that they do not use.
	s.takeFunc(func(k member) bool { return k.kind == 'n' && k.name != "const" && k.name != "default" })
	if nullable := s.take("nullable"); nullable != nil && nullable[0].kind == 't' {
		annotations := s.take("title", "description", "default")
		choices := &node{kind: '[', members: []member{{node: s.clone()}, {node: newObject(member{"type", newString("null")})}}}
		*s = *newObject(append(annotations, member{"anyOf", choices})...)
	}
	if s.get("items").kind == '[' {
		s.rename("items", "prefixItems")
		s.rename("additionalItems", "items")
	}
	s.take("additionalItems")
	for _, bound := range [][2]string{{"minimum", "exclusiveMinimum"}, {"maximum", "exclusiveMaximum"}} {
		if flag := s.get(bound[1]).kind; flag == 't' || flag == 'f' {
			if s.take(bound[1]); flag == 't' {
				s.rename(bound[0], bound[1])
			}
		}
	}
	if kind := s.get("required").kind; kind == 't' || kind == 'f' {
		s.take("required") // the parent has read it
	}
	var required []member
	for _, property := range s.get("properties").members {
		if property.get("required").kind == 't' {
			required = append(required, member{node: newString(property.name)})
		}
	}
	if properties := s.get("properties"); properties.get("required").kind == '[' { // one level too deep
		required = append(required, properties.take("required")[0].members...)
	}
	if required != nil {
		s.set("required", newSet(slices.Concat(s.get("required").members, required)...))
	}
	for _, old := range s.take("dependencies") {
		schemas := newObject(old.members...)
		if lists := schemas.takeFunc(func(m member) bool { return m.kind == '[' }); lists != nil {
			s.set("dependentRequired", newObject(lists...))
		}
		if len(schemas.members) > 0 {
			s.set("dependentSchemas", schemas)
		}
	}
}

// mendKeyword corrects a keyword's value in place, and reports whether it can be used.
func mendKeyword(k member) bool {
	shape := shapeOf[k.name]
	switch text := k.text(); {
	case (shape == number || shape == count || shape == boolean) && json.Valid([]byte(text)),
		shape == oneSchema && (text == "true" || text == "false"):
		*k.node = *parse([]byte(text))
	case shape == schemaMap && k.kind == '[' && len(k.members) == 0: // PHP and Lua write {} so
		k.kind = '{'
	case k.name == "required" && k.kind == '{' && len(k.members) == 0: // and Lua writes [] so
		k.kind = '['
	case k.name == "required" && k.kind == '"':
		*k.node = *newSet(member{node: k.clone()})
	}
	switch k.name {
	case "type":
		return mendType(k.node)
	case "required":
		return mendNames(k.node)
	case "dependentRequired":
		return k.kind == '{' && !slices.ContainsFunc(k.members, func(m member) bool { return !mendNames(m.node) })
	case "pattern":
		return k.kind == '"' && compiles(k.text())
	case "patternProperties":
		return k.kind == '{' && !slices.ContainsFunc(k.members, func(m member) bool { return !compiles(m.name) })
	case "multipleOf":
		return k.kind == '0' && k.float() > 0
	}
	switch shape {
	case oneSchema:
		return k.kind != '['
	case schemaList, valueList:
		return k.kind == '[' && (len(k.members) > 0 || k.name == "examples")
	case schemaMap:
		return k.kind == '{'
	case number:
		return k.kind == '0'
	case count:
		return k.kind == '0' && k.float() >= 0 && k.float() == float64(int64(k.float()))
	case boolean:
		return k.kind == 't' || k.kind == 'f'
	case plainText:
		return k.kind == '"'
	default:
		return true
	}
}

// mendNames removes repeats from a list of names, if it is one.
func mendNames(list *node) bool {
	if list.kind != '[' || slices.ContainsFunc(list.members, func(name member) bool { return name.kind != '"' }) {
		return false
	}
	*list = *newSet(list.members...)
	return true
}

// mendType gives each of a schema's types its standard name, if all have one.
func mendType(t *node) bool {
	var names []member
	for _, name := range typeNames(t) {
		if name = strings.ToLower(name); strings.HasSuffix(name, "[]") {
			name = "array"
		}
		if standardType[name] == "" {
			return false
		}
		names = append(names, member{node: newString(standardType[name])})
	}
	switch {
	case t.kind == '"':
		*t = *names[0].node
	case names != nil:
		*t = *newSet(names...)
	}
	return names != nil
}

// typeNames lists the value of a type keyword, which is a name or an array of them.
func typeNames(t *node) (names []string) {
	if t.kind == '"' {
		return []string{t.text()}
	}
	for _, m := range t.members {
		if m.kind == 'n' {
			names = append(names, "null")
		} else {
			names = append(names, m.text())
		}
	}
	return names
}

func compiles(pattern string) bool {
	_, err := regexp.Compile(pattern)
	return err == nil
}

// float returns a number's value, and 0 for any other kind.
func (n *node) float() float64 {
	if n.kind != '0' {
		return 0
	}
	f, _ := strconv.ParseFloat(string(n.literal), 64) // infinite if it is out of range
	return f
}
