package wire

import (
	"fmt"
	"strings"
	"testing"
)

func TestToolSchemas(t *testing.T) {
	const (
		topLevel = "at the top level"
		loop     = "ref loops are only supported"
	)
	object := func(members string) string { return `{"type":"object",` + members + `}` }
	property := func(s string) string { return object(`"properties":{"q":` + s + `}`) }
	required := func(s string) string { return object(`"required":["q"],"properties":{"q":` + s + `}`) }
	for _, c := range []struct{ schema, openAI, anthropic, gemini string }{
		{object(`"properties":{},"anyOf":[{"required":["a"]}]`), topLevel, topLevel, ""},
		{object(`"properties":{},"not":{"required":["a"]}`), topLevel, "", ""},
		{property(`{"anyOf":[{"type":"string"},{"type":"null"}]}`), "", "", ""},
		{property(`{"type":"array","items":[{"type":"string"}]}`), "boolean or an object", "boolean or an object", "boolean or an object"},
		{property(`{"minimum":0,"exclusiveMinimum":true}`), "must be a number", "must be a number", "must be a number"},
		{property(`{"exclusiveMinimum":-1}`), "", "", ""},
		{property(`{"pattern":"^(?!-).*"}`), "lookaround is not supported. Found at $.properties.q.pattern.", "", ""},
		{property(`{"pattern":"\\(?=[(?!](?<name>a)"}`), "", "", ""},
		{object(`"properties":{"a b":{}}`), "", "Property keys should match", ""},
		{object(`"properties":{"pattern":{},"items":{},"anyOf":{}}`), "", "", ""},
		{object(`"properties":{},"required":["a"]`), "", "", "unspecified property 'a'"},
		{property(`{"$ref":"#"}`), "", "", ""},
		{required(`{"$ref":"#"}`), "", "", loop},
		{required(`{"type":"array","items":{"$ref":"#"}}`), "", "", ""},
		{required(`{"type":"array","minItems":1,"items":{"$ref":"#"}}`), "", "", loop},
		{object(`"properties":{"q":{"$ref":"#/$defs/a"}},"$defs":{"a":{"additionalProperties":{"$ref":"#/$defs/b"}},"b":{"$ref":"#/$defs/a"}}`), "", "", loop},
		{object(`"required":["p","q"],"properties":{"p":{"$ref":"#/$defs/a"},"q":{"$ref":"#/$defs/a"}},"$defs":{"a":{}}`), "", "", ""},
	} {
		chat.with(schema, c.schema).expect(t, c.openAI)
		responses.with(schema, c.schema).expect(t, c.openAI)
		anthropic.with(schema, c.schema).expect(t, c.anthropic)
		gemini.with(schema, c.schema).expect(t, c.gemini)
	}
}

func TestStrictAnswerSchemas(t *testing.T) {
	// answer has n properties of this schema.
	answer := func(n int, property string, required bool) string {
		var members, names []string
		for i := range n {
			members, names = append(members, fmt.Sprintf(`"p%d":%s`, i, property)), append(names, fmt.Sprintf(`"p%d"`, i))
		}
		return fmt.Sprintf(`{"type":"object","additionalProperties":false,"properties":{%s},"required":[%s]}`,
			strings.Join(members, ","), pick(required, strings.Join(names, ","), ""))
	}
	const text, nullable = `{"type":"string"}`, `{"type":["string","null"]}`
	for _, c := range []struct{ schema, openAI, anthropic string }{
		{answer(24, text, false), "Missing 'p0'", ""},
		{answer(25, text, false), "Missing 'p0'", "too many optional parameters (25)"},
		{answer(16, nullable, true), "", ""},
		{answer(17, nullable, true), "", "too many parameters with union types (17 "},
		{answer(17, `{"anyOf":[`+text+`,{"type":"null"}]}`, true), "", "union types"},
		{answer(1, `{"oneOf":[`+text+`]}`, true), "'oneOf' is not permitted", "'oneOf' is not supported"},
		{answer(1, `{"type":"number","minimum":0}`, true), "", "'minimum' is not supported"},
		{answer(1, `{"type":"array","items":`+text+`,"minItems":1}`, true), "", ""},
		{answer(1, `{"type":"array","items":`+text+`,"minItems":2}`, true), "", "'minItems'"},
		{answer(1, `{"type":"array","items":{"$ref":"#"}}`, true), "", "Self-referencing"},
	} {
		responses.plus(`"text":{"format":{"type":"json_schema","name":"a","strict":true,"schema":`+c.schema+`}}`).expect(t, c.openAI)
		anthropic.plus(`"output_config":{"format":{"type":"json_schema","schema":`+c.schema+`}}`).expect(t, c.anthropic)
	}
}
