package wire

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
)

// What Claude can compile into a grammar, over all the strict schemas of a request.
const (
	maxOptionalProperties = 24
	maxUnionProperties    = 16
)

// subschemas returns the schemas directly within s.
func subschemas(s *node) (within []*node) {
	for _, keyword := range s.kids {
		switch keyword.name {
		case "properties", "$defs", "definitions", "anyOf", "oneOf", "allOf", "prefixItems":
			for _, sub := range keyword.kids {
				sub.need(sub.kind() == '{', "invalid schema: must be an object")
				within = append(within, sub)
			}
		case "items", "additionalProperties", "not":
			within = append(within, keyword)
		}
	}
	return slices.DeleteFunc(within, func(sub *node) bool { return sub.kind() != '{' })
}

// eachSchema visits s and the schemas within it.
func eachSchema(s *node, visit func(*node)) {
	if s.kind() != '{' {
		return
	}
	visit(s)
	for _, sub := range subschemas(s) {
		eachSchema(sub, visit)
	}
}

// firstKeyword returns the first of the keywords, which are separated by spaces, that s has.
func firstKeyword(s *node, keywords string) string {
	for keyword := range strings.FieldsSeq(keywords) {
		if s.get(keyword).set() {
			return keyword
		}
	}
	return ""
}

func requires(object *node, property string) bool {
	return slices.ContainsFunc(object.get("required").list(), func(n *node) bool { return n.is(property) })
}

// A schemaCheck applies a vendor's rules to one schema.
type schemaCheck struct {
	protocol Protocol
	root     *node
	subject  string // as OpenAI's errors name it, such as "function 'weather'"
}

func (c schemaCheck) isOpenAI() bool { return c.protocol == Chat || c.protocol == Responses }

// need rejects the request unless ok, in the form that the vendor gives to faults of a schema.
func (c schemaCheck) need(at *node, ok bool, format string, args ...any) {
	if ok {
		return
	}
	reason := fmt.Sprintf(format, args...)
	if !c.isOpenAI() {
		at.need(false, "%s", reason)
		return
	}
	code := pick(strings.HasPrefix(c.subject, "function"), "invalid_function_parameters", "")
	at.reject(&Error{Code: code, Message: fmt.Sprintf("Invalid schema for %s: %s.", c.subject, reason)})
}

// parameters checks the schema of a tool.
func (c schemaCheck) parameters() {
	if c.protocol == Anthropic {
		c.need(c.root, firstKeyword(c.root, "oneOf allOf anyOf") == "", "input_schema does not support oneOf, allOf, or anyOf at the top level")
		for _, p := range c.root.get("properties").members() {
			c.need(p, isWord(p.name, 64, "_.-"), "Property keys should match pattern '^[a-zA-Z0-9_.-]{1,64}$'")
		}
	}
	c.objectAtRoot()
	c.need(c.root, c.root.get("properties").set(), "object schema missing properties")
	c.keywords()
}

func (c schemaCheck) objectAtRoot() {
	c.need(c.root, c.root.get("type").is("object"), `schema must be a JSON Schema of 'type: "object"'`)
	c.need(c.root, !c.isOpenAI() || firstKeyword(c.root, "oneOf anyOf allOf enum const not") == "",
		"schema must have type 'object' and not have 'oneOf'/'anyOf'/'allOf'/'enum'/'const'/'not' at the top level")
}

// keywords checks what holds for any schema, strict or not.
func (c schemaCheck) keywords() {
	eachSchema(c.root, func(s *node) {
		c.need(s, !s.get("$schema").set(), "$schema is not a known keyword")
		c.need(s, !s.get("type").is("array") || firstKeyword(s, "items prefixItems") != "", "array schema missing items")
		if t := s.get("type"); t.kind() != '[' {
			t.oneOf("object array string number integer boolean null")
		}
		if ref := s.get("$ref"); ref.set() {
			c.need(ref, resolve(c.root, ref.str()) != nil, "the reference %q leads nowhere", ref.str())
		}

		// No vendor takes these forms of the older drafts.
		c.need(s.get("items"), s.get("items").kind() != '[', "items must be a boolean or an object")
		for _, bound := range []*node{s.get("exclusiveMinimum"), s.get("exclusiveMaximum")} {
			c.need(bound, !bound.set() || bound.kind() == '0', "%s must be a number", bound.name)
		}

		for _, name := range s.get("required").list() {
			undeclared := c.protocol == Gemini && s.get("properties").set() && !s.get("properties").get(name.str()).set()
			c.need(name, !undeclared, "schema requires unspecified property '%s'", name.str())
		}
		if pattern := s.get("pattern"); c.isOpenAI() && looksAround(pattern.str()) {
			place := strings.TrimPrefix(pattern.path(), c.root.path())
			pattern.reject(&Error{Code: "invalid_json_schema", Message: "Invalid JSON schema: regex lookaround is not supported. Found at $" + place + "."})
		}
	})
	if c.protocol == Gemini {
		c.need(c.root, !c.loops(isMandatory), "ref loops are only supported if they include optional or nullable property values, "+
			"or a potentially-zero-length array items, but a ref loop of required fields was found")
	}
}

// looksAround reports whether a regular expression has a lookahead or a lookbehind.
func looksAround(pattern string) bool {
	inClass := false
	for i := 0; i < len(pattern); i++ {
		switch pattern[i] {
		case '\\':
			i++
		case '[', ']':
			inClass = pattern[i] == '['
		case '(':
			opens := func(group string) bool { return strings.HasPrefix(pattern[i:], group) }
			if !inClass && slices.ContainsFunc([]string{"(?=", "(?!", "(?<=", "(?<!"}, opens) {
				return true
			}
		}
	}
	return false
}

// resolve returns what ref names within the schema at, or nil.
func resolve(at *node, ref string) *node {
	ref, _ = url.PathUnescape(ref) // a bad escape leaves nothing, which leads nowhere
	names := strings.Split(ref, "/")
	for _, name := range names[1:] {
		name = strings.ReplaceAll(strings.ReplaceAll(name, "~1", "/"), "~0", "~")
		i := slices.IndexFunc(at.kids, func(kid *node) bool { return kid.name == name })
		if i < 0 {
			return nil
		}
		at = at.kids[i]
	}
	return pick(names[0] == "#", at, nil)
}

// loops reports whether some schema leads back to itself, by references and by
// those steps from a schema to one within it that follows allows.
func (c schemaCheck) loops(follows func(s, sub *node) bool) (found bool) {
	onPath := map[*node]bool{} // false once a schema has been explored
	var explore func(s *node)
	explore = func(s *node) {
		if on, seen := onPath[s]; seen || s == nil || s.kind() != '{' {
			found = found || on
			return
		}
		onPath[s] = true
		explore(resolve(c.root, s.get("$ref").str()))
		for _, sub := range subschemas(s) {
			isDefinition := sub.parent != s && (sub.parent.name == "$defs" || sub.parent.name == "definitions")
			if !isDefinition && follows(s, sub) {
				explore(sub)
			}
		}
		onPath[s] = false
	}
	eachSchema(c.root, explore)
	return found
}

// isMandatory reports whether Gemini holds that a value of s cannot do without one of sub.
func isMandatory(s, sub *node) bool {
	switch {
	case sub.parent == s:
		return sub.name != "items" || s.get("minItems").atLeast(0) > 0
	case sub.parent.name == "properties":
		return requires(s, sub.name)
	}
	isNull := func(choice *node) bool { return choice.get("type").is("null") }
	return sub.parent.name != "anyOf" || !slices.ContainsFunc(sub.parent.kids, isNull)
}

// strictOpenAI checks a schema for OpenAI's strict mode, which has no optional or unknown members.
func (c schemaCheck) strictOpenAI() {
	eachSchema(c.root, func(s *node) {
		keyword := firstKeyword(s, "oneOf allOf not")
		c.need(s, keyword == "", "'%s' is not permitted", keyword)
		c.need(s, !s.get("type").is("object") || s.get("additionalProperties").kind() == 'f', "'additionalProperties' is required to be supplied and to be false")
		for _, p := range s.get("properties").members() {
			c.need(p, requires(s, p.name), "'required' is required to be supplied and to be an array including every key in properties. Missing '%s'", p.name)
		}
	})
}

// strictClaude checks a schema that Claude must compile into a grammar, and
// counts the properties that make that costly.
func (c schemaCheck) strictClaude() (optional, unions int) {
	eachSchema(c.root, func(s *node) {
		keyword := firstKeyword(s, "oneOf not minimum maximum exclusiveMinimum exclusiveMaximum multipleOf minLength maxLength maxItems uniqueItems")
		c.need(s, keyword == "", "property '%s' is not supported", keyword)
		c.need(s, !s.get("type").is("object") || s.get("additionalProperties").kind() == 'f', "For 'object' type, 'additionalProperties' must be explicitly set to false")
		c.need(s, s.get("minItems").atLeast(0) <= 1, "For 'array' type, 'minItems' values other than 0 or 1 are not supported")
		c.need(s, !s.get("anyOf").set() || firstKeyword(s, "type properties") == "", "'anyOf' is not supported beside 'type' or 'properties'")
		c.need(s, !looksAround(s.get("pattern").str()), "lookahead and lookbehind are not supported in 'pattern'")
		s.get("format").oneOf("date-time time date duration email hostname uri ipv4 ipv6 uuid")
		for _, p := range s.get("properties").members() {
			optional += pick(requires(s, p.name), 0, 1)
			unions += pick(p.get("anyOf").set() || p.get("type").kind() == '[', 1, 0)
		}
	})
	c.need(c.root, !c.loops(func(_, _ *node) bool { return true }), "Self-referencing or mutually-referencing definitions are not supported.")
	return optional, unions
}
