package schema

import (
	"strings"
	"testing"
)

func TestLongTextWithManyReferencesIsRefused(t *testing.T) {
	long := `"` + strings.Repeat("a", 100_000) + `"`
	referTo := func(definition string, times int) []byte {
		return []byte(`{"$defs":{"a":` + definition + `},"allOf":[` + strings.Repeat(`{"$ref":"#/$defs/a"},`, times) + `{}]}`)
	}
	for name, definition := range map[string]string{
		"required":                      `{"required":[` + long + `]}`,
		"a property's name":             `{"properties":{` + long + `:{"type":"string"}}}`,
		"a constant":                    `{"properties":{"b":{"const":` + long + `}}}`,
		"a constant with a description": `{"properties":{"b":{"const":{"description":` + long + `}}}}`,
	} {
		if _, err := CompileUntrusted(referTo(definition, 100)); err == nil || !strings.Contains(err.Error(), "references written out") {
			t.Errorf("%s, 100 times: got %v", name, err)
		}
		if _, err := CompileUntrusted(referTo(definition, 2)); err != nil {
			t.Errorf("%s, twice: %v", name, err)
		}
	}
	if _, err := CompileUntrusted(referTo(`{"description":`+long+`}`, 100)); err != nil {
		t.Errorf("a description is never quoted, but got %v", err)
	}
}
