package schema

import "strings"

// A shape is the kind of value that a keyword takes.
type shape int

const (
	anyValue shape = iota
	oneSchema
	schemaList
	schemaMap
	valueList
	number
	count
	boolean
	plainText
)

var shapeOf = byKeyword(map[shape]string{
	oneSchema: `items additionalItems contains additionalProperties propertyNames unevaluatedItems unevaluatedProperties
		not if then else contentSchema`,
	schemaList: `allOf anyOf oneOf prefixItems`,
	schemaMap:  `properties patternProperties dependentSchemas dependencies $defs definitions`,
	valueList:  `enum examples required`,
	number:     `minimum maximum exclusiveMinimum exclusiveMaximum multipleOf`,
	count:      `minLength maxLength minItems maxItems minContains maxContains minProperties maxProperties`,
	boolean:    `uniqueItems deprecated readOnly writeOnly`,
	plainText:  `title description pattern format $comment contentEncoding contentMediaType`,
})

// typeOfKeyword gives the one type of value that a keyword constrains.
var typeOfKeyword = byKeyword(map[string]string{
	"object": `properties required additionalProperties patternProperties propertyNames minProperties maxProperties`,
	"array":  `items prefixItems minItems maxItems uniqueItems contains`,
	"string": `minLength maxLength pattern`,
	"number": `minimum maximum exclusiveMinimum exclusiveMaximum multipleOf`,
})

// standardType maps the names that schemas use for a type to JSON Schema's.
var standardType = byKeyword(map[string]string{
	"object":  `object dict map`,
	"array":   `array list tuple`,
	"string":  `string str text`,
	"number":  `number float double decimal`,
	"integer": `integer int int32 int64 long`,
	"boolean": `boolean bool`,
	"null":    `null none`,
})

func byKeyword[T comparable](groups map[T]string) map[string]T {
	table := map[string]T{}
	for value, words := range groups {
		for word := range strings.FieldsSeq(words) {
			table[word] = value
		}
	}
	return table
}

// subschemas returns the schemas that a keyword holds.
func (m member) subschemas() []member {
	switch shape := shapeOf[m.name]; {
	case shape == schemaMap || m.kind == '[' && (shape == schemaList || shape == oneSchema):
		return m.members
	case shape == oneSchema || shape == schemaList:
		return []member{m}
	default:
		return nil
	}
}

// walk visits s and the schemas in it, and then those that they refer to, each once.
// The visitor may set the target of the schema that it is given.
func walk(s *node, visit func(s *node)) {
	seen, queue := map[*node]bool{}, []*node{s}
	var descend func(s *node)
	descend = func(s *node) {
		if seen[s] {
			return
		}
		seen[s] = true
		if visit(s); s.target != nil {
			queue = append(queue, s.target)
		}
		for _, keyword := range s.members {
			for _, sub := range keyword.subschemas() {
				descend(sub.node)
			}
		}
	}
	for i := 0; i < len(queue); i++ {
		descend(queue[i])
	}
}
