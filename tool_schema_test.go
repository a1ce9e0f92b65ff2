package nanoagent_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nanoagent/nanoagent"
)

// callWith runs a tool whose one optional parameter v has the given schema, and returns what it got for v.
func callWith(t *testing.T, schema, value string) string {
	t.Helper()
	var r nanoagent.Registry
	if err := r.Register(rawTool(`{"properties":{"v":` + schema + `}}`)); err != nil {
		t.Fatalf("%s: %v", schema, err)
	}
	out, err := r.Call(t.Context(), "t", []byte(`{"v":`+value+`}`))
	if err != nil {
		return "refused"
	}
	if out.Text() == "{}" {
		return "left out"
	}
	return strings.TrimSuffix(strings.TrimPrefix(out.Text(), `{"v":`), "}")
}

func TestArgumentsAreConvertedInsideUnions(t *testing.T) {
	const (
		circle = `{"type":"object","properties":{"r":{"type":"number"}},"required":["r"]}`
		label  = `{"type":"object","properties":{"text":{"type":"string"}},"required":["text"]}`
		shapes = `{"anyOf":[` + circle + `,` + label + `]}`
	)
	for _, c := range [][3]string{
		{shapes, `"{\"r\":2}"`, `{"r":2}`},
		{shapes, `"{'r': '2'}"`, `{"r":2}`},
		{shapes, `{"text":5}`, `{"text":"5"}`},
		{shapes, `{"r":"2","text":5}`, "refused"}, // it has two readings
		{shapes, `"{\"x\":2}"`, "refused"},
		{shapes, `"{\"r\":2"`, "refused"},
		{`{"oneOf":[{"$ref":"#/$defs/c"},` + label + `,{"type":"null"}],"$defs":{"c":` + circle + `}}`, `"{\"r\":2}"`, `{"r":2}`},
		{`{"type":"array","items":` + shapes + `}`, `["{\"r\":2}",{"r":"3"}]`, `[{"r":2},{"r":3}]`},
		{`{"anyOf":[` + circle + `,{"type":"string"}]}`, `"{\"r\":2}"`, `"{\"r\":2}"`},
		{`{"anyOf":[{"type":"integer"},{"type":"string","enum":["all"]}]}`, `"5"`, `5`},
		{`{"prefixItems":[{"type":"integer"},{"type":"string"}]}`, `["1",2]`, `[1,"2"]`},
	} {
		if got := callWith(t, c[0], c[1]); got != c[2] {
			t.Errorf("%s under %s became %s, want %s", c[1], c[0], got, c[2])
		}
	}
}

func TestPlaceholdersForAnOptionalField(t *testing.T) {
	for _, c := range [][3]string{
		{`{"type":"integer"}`, `null`, "left out"},
		{`{"type":"integer"}`, `""`, "left out"},
		{`{"type":"boolean"}`, `"None"`, "left out"},
		{`{"anyOf":[{"type":"array"},{"type":"null"}]}`, `""`, `null`},
		{`{"type":["integer","null"]}`, `"null"`, `null`},
		{`{"type":["string","null"]}`, `"null"`, `"null"`},
		{`{"type":"string","minLength":1}`, `""`, "refused"},
		{`{}`, `""`, `""`},
	} {
		if got := callWith(t, c[0], c[1]); got != c[2] {
			t.Errorf("%s under %s became %s, want %s", c[1], c[0], got, c[2])
		}
	}
}

func TestRawToolsTakeAnyDialect(t *testing.T) {
	for _, c := range []struct{ schema, valid, invalid string }{
		{`{"minimum":0,"exclusiveMinimum":true,"maximum":1,"exclusiveMaximum":false}`, `1`, `0`},
		{`{"type":"string","enum":["a"],"nullable":true}`, `null`, `"b"`},
		{`{"allOf":[{"type":"integer"}],"nullable":true}`, `null`, `"b"`},
		{`{"type":"string","pattern":"^(?!x)","maxLength":1}`, `"a"`, `"aa"`},
		{`{"oneOf":[{"$ref":"#/$defs/a"},{"$ref":"#/$defs/b"}],"maxLength":1,"$defs":{"a":{"pattern":"(?=a)"},"b":{"pattern":"(?=b)"}}}`, `"a"`, `"aa"`},
		{`{"properties":{"a":{"required":true}}}`, `{"a":1}`, `{}`},
		{`{"properties":{"a":"Integer","required":["a"]}}`, `{"a":1}`, `{}`},
		{`{"dependencies":{"a":["b"],"c":{"required":["d"]}}}`, `{"a":1,"b":1}`, `{"c":1}`},
		{`{"type":"int","maximum":"5"}`, `5`, `6`},
		{`{"items":[{"type":"boolean"},{"$ref":"#/properties/v/items/0"}]}`, `[true,true]`, `[true,{}]`},
		{`{"$id":"Node","type":"array","items":{"$ref":"Node"}}`, `[[]]`, `[[1]]`},
		{`{"items":{"$ref":"#flag"},"definitions":{"a":{"id":"#flag","type":"boolean"}}}`, `[true]`, `[1]`},
		{`{"$ref":"#/components/schemas/N","$defs":{"N":{"type":"boolean"}}}`, `true`, `1`},
	} {
		equal(t, callWith(t, c.schema, c.valid), c.valid)
		equal(t, callWith(t, c.schema, c.invalid), "refused")
	}
	contains(t, schemaOf(rawTool(`{"properties":{"v":{"pattern":"^(?!x)"}}}`)), `{"description":"(pattern: ^(?!x))"}`)

	draft7 := rawTool(`{"$schema":"http://json-schema.org/draft-07/schema#","properties":{"v":{"format":"email"}}}`)
	_, err := nanoagent.NewRegistry(draft7).Call(t.Context(), "t", []byte(`{"v":"nobody"}`))
	contains(t, fmt.Sprint(err), "email")
}

// A calendarDay embeds a time, and reads a layout of its own.
type calendarDay struct{ time.Time }

func (d *calendarDay) UnmarshalJSON(data []byte) (err error) {
	d.Time, err = time.Parse(time.DateOnly, string(data[1:len(data)-1]))
	return err
}

func TestATypeThatEmbedsATime(t *testing.T) {
	type stamp struct{ time.Time }
	type noted struct {
		stamp
		Note string `json:"note"` // which encoding/json never fills
	}
	tool := echo[struct {
		A struct{ time.Time } `jsonschema:"When"`
		B []*stamp
		C noted
		D calendarDay
	}]("t")
	const dateTime = `{"type":"string","format":"date-time"`
	contains(t, schemaOf(tool), `"A":`+dateTime+`,"description":"When"}`, `"items":`+dateTime, `"C":`+dateTime, `"D":{}`)
	_, err := nanoagent.NewRegistry(tool).Call(t.Context(), "t", []byte(`{"A":"2027-01-02T03:04:05Z","B":[],"C":"2027-01-02T03:04:05Z","D":"2027-01-02"}`))
	is(t, err, nil)
}
