package schema

import (
	"encoding/json"
	"fmt"
	"runtime"
	"strings"
	"testing"
)

var upgrades = map[string]string{
	`{"$schema":"urn:own","id":"x","required":null}`:         `{}`,
	`{"minimum":1,"exclusiveMinimum":true}`:                  `{"exclusiveMinimum":1}`,
	`{"items":[{}],"additionalItems":false}`:                 `{"prefixItems":[{}],"items":false}`,
	`{"properties":{"id":{"required":true}}}`:                `{"properties":{"id":{}},"required":["id"]}`,
	`{"oneOf":[{"pattern":"(?=a)"},{"pattern":"b"}]}`:        `{"anyOf":[{"description":"(pattern: (?=a))"},{"pattern":"b"}]}`,
	`{"not":{"pattern":"(?!a)"},"default":{"pattern":"(?"}}`: `{"default":{"pattern":"(?"}}`,
}

func TestMend(t *testing.T) {
	for in, want := range upgrades {
		root := parse([]byte(in))
		link(root)
		if mend(root); string(root.encode(nil)) != want {
			t.Errorf("%s became %s, want %s", in, root.encode(nil), want)
		}
	}
}

func FuzzWire(f *testing.F) {
	for in := range upgrades {
		f.Add(in)
	}
	f.Add(`{"anyOf":[{"properties":{"a[]":{"type":["array","null"],"items":{"$ref":"#"}}}},{"allOf":[{"required":["b"]}]}]}`)
	f.Fuzz(func(t *testing.T, in string) {
		if c, err := Compile([]byte(in)); err == nil && (!json.Valid(Wire(c.Portable, true)) || !json.Valid(Wire(c.Source, false))) {
			t.Errorf("%s is not sent as JSON", in)
		}
	})
}

func TestAnOrdinarySchemaIsSentAsItIs(t *testing.T) {
	const s = `{"properties":{"name":{"type":"string","minLength":1,"description":"Who"},"unit":{"type":"string","enum":["C","F"],"default":"C"},` +
		`"days":{"items":{"type":"integer","maximum":14,"minimum":1},"type":"array","maxItems":3},"when":{"type":"string","format":"date-time"},` +
		`"rates":{"additionalProperties":{"type":"number"},"type":"object"}},"additionalProperties":false,"type":"object","required":["name"]}`
	if got := Wire([]byte(s), true); string(got) != s {
		t.Errorf("got %s", got)
	}
}

func TestHugeSchemasAreNotRead(t *testing.T) {
	for _, value := range []string{`"` + strings.Repeat("x", MaxBytes) + `"`, strings.Repeat("[", 900) + strings.Repeat("]", 900)} {
		if _, err := Compile([]byte(`{"default":` + value + `}`)); err == nil {
			t.Errorf("%.20s was accepted", value)
		}
	}
}

func TestAClientsSchemaIsCheckedWholeOrRefused(t *testing.T) {
	for s, want := range map[string]string{
		`{"properties":{"a":{"pattern":"(?=a)"}}}`:                              "cannot be checked",
		`{"$dynamicAnchor":"n","properties":{"a":{"$dynamicRef":"#n"}}}`:        "recursive",
		`{"properties":{"a":{"$id":"urn:a","items":{"$ref":"#"}}}}`:             "recursive",
		`{"properties":{"a":{"minimum":1,"exclusiveMinimum":true}},"id":"old"}`: "<nil>",
	} {
		if _, err := CompileUntrusted([]byte(s)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s gave %v, want %s", s, err, want)
		}
	}
}

// repeated joins n copies of a format, in which %[1]d is the copy's number and %[2]d the next one.
func repeated(n int, format string) string {
	parts := make([]string, n)
	for i := range parts {
		parts[i] = fmt.Sprintf(format+"%.0[3]s", i, i+1, "")
	}
	return strings.Join(parts, ",")
}

func TestAwkwardSchemasTakeLittleMemory(t *testing.T) {
	nested := func(n int, open, middle, end string) string {
		return strings.Repeat(open, n) + middle + strings.Repeat(end, n)
	}
	for name, s := range map[string]string{
		"negations": nested(90, `{"not":`, `{"pattern":"(?!\\\\)"}`, `}`),
		"unions":    nested(20, `{"type":["object","array"],"anyOf":[{"properties":{"a":`, `{}`, `}},{"required":["b"]}]}`),
		"chain":     `{"$ref":"#/$defs/d0","$defs":{` + repeated(300, `"d%[1]d":{"properties":{"a":{"$ref":"#/$defs/d%[2]d"}}}`) + `}}`,
		"doubling":  `{"$ref":"#/$defs/d0","$defs":{` + repeated(40, `"d%[1]d":{"properties":{"a":{"$ref":"#/$defs/d%[2]d"},"b":{"$ref":"#/$defs/d%[2]d"}}}`) + `}}`,
		"parts":     `{"allOf":[` + repeated(1000, `{"properties":{"p%[1]d":{"type":"string"}}}`) + `]}`,
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		c, err := Compile([]byte(s))
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		wire := Wire(c.Portable, true)
		runtime.ReadMemStats(&after)
		if used := after.TotalAlloc - before.TotalAlloc; len(wire) > MaxBytes || used > 64<<20 {
			t.Errorf("%s: %d bytes are sent, and %d MB were allocated", name, len(wire), used>>20)
		}
	}
}

func BenchmarkWire(b *testing.B) {
	s := []byte(`{"type":"object","properties":{` + repeated(6, `"p%[1]d":{"type":"string","description":"What this parameter means."}`) + `},"required":["p0"]}`)
	b.ReportAllocs()
	for b.Loop() {
		Wire(s, true)
	}
}
