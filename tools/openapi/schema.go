package openapi

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/nanoagent/nanoagent/internal/schema"
)

const maxSchemaDepth = 64

var (
	// These cost tokens and tell a model little, or would change what a reference means.
	droppedKeywords = []string{"example", "examples", "externalDocs", "xml", "readOnly", "writeOnly",
		"$comment", "$id", "$schema", "$anchor", "$dynamicAnchor", "$defs", "definitions"}

	nestedSchemaKeywords = []string{"items", "prefixItems", "additionalItems", "contains", "additionalProperties", "propertyNames",
		"unevaluatedItems", "unevaluatedProperties", "contentSchema", "not", "if"}
	schemaMapKeywords = []string{"patternProperties", "dependentSchemas"}

	// The schemas under these describe the same object as the one that holds them.
	branchKeywords = []string{"allOf", "anyOf", "oneOf", "then", "else"}

	errSchemaTooLarge = fmt.Errorf("with the parts that it refers to, its schema has more than %d bytes", schema.MaxBytes)
)

// A schemaConverter makes the document's schemas stand alone, as those of a request.
// The registry does the rest: it reads OpenAPI's dialect, and inlines what is not recursive.
type schemaConverter struct {
	doc         *document
	definitions map[string]*definition // by reference and replacements
	names       map[string]bool
	readOnly    map[string]replacements // by reference
}

// A definition is the target of a reference. It is converted once, for all tools.
type definition struct {
	name     string
	source   jsontext.Value
	replaced replacements

	converted jsontext.Value
	uses      []*definition
	err       error
}

// replacements give some of an object's properties another schema. An empty one removes the property.
type replacements map[string]string

func newSchemaConverter(doc *document) *schemaConverter {
	return &schemaConverter{doc: doc, definitions: map[string]*definition{}, names: map[string]bool{}, readOnly: map[string]replacements{}}
}

// A conversion converts the schemas of one tool or definition, and notes what they refer to.
type conversion struct {
	*schemaConverter
	uses []*definition
}

// usedDefinitions returns the "$defs" for all that c has converted.
func (c *conversion) usedDefinitions() (defs object, _ error) {
	queue, seen, size := slices.Clone(c.uses), map[*definition]bool{}, 0
	for i := 0; i < len(queue); i++ {
		def := queue[i]
		if seen[def] {
			continue
		}
		seen[def] = true
		if def.converted == nil && def.err == nil {
			inner := conversion{schemaConverter: c.schemaConverter}
			def.converted, def.err = inner.convert(def.source, def.replaced, 0)
			def.uses = inner.uses
		}
		if def.err != nil {
			return nil, def.err
		}
		if size += len(def.name) + len(def.converted); size > schema.MaxBytes {
			return nil, errSchemaTooLarge
		}
		defs, queue = append(defs, member{def.name, def.converted}), append(queue, def.uses...)
	}
	return defs, nil
}

// convert rewrites a schema, or a list of them.
func (c *conversion) convert(value jsontext.Value, inherited replacements, depth int) (_ jsontext.Value, err error) {
	switch {
	case depth > maxSchemaDepth:
		return nil, fmt.Errorf("its schema nests over %d levels deep", maxSchemaDepth)
	case isAbsent(value):
		return jsontext.Value("{}"), nil
	case value.Kind() == '[':
		var items []jsontext.Value
		for _, m := range membersOf(value) {
			item, err := c.convert(m.value, inherited, depth+1)
			if err != nil {
				return nil, err
			}
			items = append(items, item)
		}
		return encodeArray(items), nil
	case value.Kind() != '{':
		return value, nil
	}
	keywords, replaced := membersOf(value), replacements{}
	maps.Copy(replaced, inherited)
	maps.Copy(replaced, c.readOnlyProperties(keywords))
	var out object
	for _, k := range keywords {
		switch {
		case strings.HasPrefix(k.name, "x-") || slices.Contains(droppedKeywords, k.name) || isAbsent(k.value) && k.name != "const":
			continue
		case k.name == "$dynamicRef":
			err = errors.New("$dynamicRef is not supported")
		case k.name == "$ref":
			k.value, err = c.reference(textOf(k.value), replaced)
		case k.name == "required" && k.value.Kind() == '[':
			k.value = withoutRemoved(k.value, replaced)
		case k.name == "properties":
			k.value, err = c.convertMap(k.value, replaced, depth)
		case slices.Contains(schemaMapKeywords, k.name):
			k.value, err = c.convertMap(k.value, nil, depth)
		case slices.Contains(nestedSchemaKeywords, k.name):
			k.value, err = c.convert(k.value, nil, depth+1)
		case slices.Contains(branchKeywords, k.name):
			k.value, err = c.convert(k.value, replaced, depth+1)
		}
		if err != nil {
			return nil, err
		}
		// Documents write oneOf for choices that overlap, and their servers accept what fits several.
		if k.name == "oneOf" && keywords.get("anyOf") == nil {
			k.name = "anyOf"
		}
		out = append(out, k)
	}
	return out.encode(), nil
}

func (c *conversion) convertMap(value jsontext.Value, replaced replacements, depth int) (_ jsontext.Value, err error) {
	var out object
	for _, m := range membersOf(value) {
		if replacement, ok := replaced[m.name]; ok {
			m.value = jsontext.Value(replacement)
		} else if m.value, err = c.convert(m.value, nil, depth+1); err != nil {
			return nil, err
		}
		if len(m.value) > 0 {
			out = append(out, m)
		}
	}
	return out.encode(), nil
}

func withoutRemoved(required jsontext.Value, replaced replacements) jsontext.Value {
	var names []jsontext.Value
	for _, m := range membersOf(required) {
		if replacement, ok := replaced[textOf(m.value)]; !ok || replacement != "" {
			names = append(names, m.value)
		}
	}
	return encodeArray(names)
}

// reference returns what stands for ref in a tool's schema.
func (c *conversion) reference(ref string, replaced replacements) (jsontext.Value, error) {
	source, err := c.doc.lookUp(ref)
	if err != nil {
		return nil, err
	}
	// The target finds its own read-only properties. Any others make it a definition apart.
	own := c.readOnlyAt(ref)
	replaced = maps.Clone(replaced)
	maps.DeleteFunc(replaced, func(name, _ string) bool { _, ok := own[name]; return ok })
	key := fmt.Sprintf("%q%q", ref, replaced)
	def := c.definitions[key]
	if def == nil {
		def = &definition{name: cmp.Or(sanitize(path.Base(ref)), "schema"), source: source, replaced: replaced}
		for c.names[def.name] {
			def.name += fmt.Sprint("_", len(c.names))
		}
		c.definitions[key], c.names[def.name] = def, true
	}
	c.uses = append(c.uses, def)
	return quote("#/$defs/" + def.name), nil
}

// readOnlyProperties returns the removal of each property that only replies have.
// One part of an allOf may mark a property that another requires.
func (c *schemaConverter) readOnlyProperties(keywords object) replacements {
	found := replacements{}
	for _, property := range membersOf(keywords.get("properties")) {
		if textOf(c.keyword(property.value, "readOnly")) == "true" {
			found[property.name] = ""
		}
	}
	for _, part := range membersOf(keywords.get("allOf")) {
		maps.Copy(found, c.readOnlyProperties(membersOf(part.value)))
	}
	if ref := keywords.get("$ref"); ref != nil {
		maps.Copy(found, c.readOnlyAt(textOf(ref)))
	}
	return found
}

func (c *schemaConverter) readOnlyAt(ref string) replacements {
	if _, known := c.readOnly[ref]; !known {
		c.readOnly[ref] = nil          // so that a circle ends
		target, _ := c.doc.lookUp(ref) // converting the reference reports the error
		c.readOnly[ref] = c.readOnlyProperties(membersOf(target))
	}
	return c.readOnly[ref]
}

// keyword returns a keyword of a schema, of its target, or of a part of its allOf.
func (c *schemaConverter) keyword(value jsontext.Value, name string) jsontext.Value {
	for _, keywords := range c.parts(value, "allOf") {
		if found := keywords.get(name); found != nil {
			return found
		}
	}
	return nil
}

// parts returns a schema, and all that it refers to or lists under the given keywords, at any depth.
func (c *schemaConverter) parts(value jsontext.Value, listKeywords ...string) []object {
	parts, seen := []object{membersOf(value)}, map[string]bool{}
	for i := 0; i < len(parts); i++ {
		if ref := textOf(parts[i].get("$ref")); ref != "" && !seen[ref] {
			seen[ref] = true
			target, _ := c.doc.lookUp(ref) // converting the reference reports the error
			parts = append(parts, membersOf(target))
		}
		for _, keyword := range listKeywords {
			for _, part := range membersOf(parts[i].get(keyword)) {
				parts = append(parts, membersOf(part.value))
			}
		}
	}
	return parts
}

// withDescription returns a schema with a description that replaces its own.
func withDescription(value jsontext.Value, description string) jsontext.Value {
	if description == "" || value.Kind() != '{' {
		return value
	}
	return append(membersOf(value).without("description"), member{"description", quote(description)}).encode()
}
