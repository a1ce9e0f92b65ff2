package codec

import (
	"fmt"
	"strings"
	"testing"
)

func TestRewrittenSchemasAreKeptWithinABound(t *testing.T) {
	m := Model{schemas: new(schemaCache)}
	schema := []byte(`{"properties":{"a":{"type":"array"}}}`)
	first := m.wireSchema(schema, false)
	m.wireSchema([]byte(`{"properties":{"b":{}}}`), false)
	if again := m.wireSchema(schema, false); &again[0] != &first[0] {
		t.Error("the schema was rewritten twice")
	}
	for i := range 10 {
		m.wireSchema(fmt.Appendf(nil, `{"description":"%d%s"}`, i, strings.Repeat("x", maxRewrittenBytes/8)), false)
	}
	if n := len(m.schemas.rewritten); n > 4 {
		t.Errorf("%d large schemas are kept", n)
	}
}
