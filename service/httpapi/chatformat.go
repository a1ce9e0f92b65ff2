package httpapi

import (
	"github.com/go-json-experiment/json/jsontext"

	"github.com/nanoagent/nanoagent/internal/schema"
	"github.com/nanoagent/nanoagent/internal/text"
)

type responseFormat struct {
	Type       string `json:"type"`
	JSONSchema struct {
		Schema jsontext.Value `json:"schema"`
	} `json:"json_schema"`
}

// schema returns the schema that the answer must meet, which is nil for plain text.
// A session trusts its schema, so the stricter rules for a client's are applied here.
func (f *responseFormat) schema() ([]byte, error) {
	source := []byte(f.JSONSchema.Schema)
	switch {
	case f.Type == "" || f.Type == "text":
		return nil, nil
	case f.Type != "json_object" && f.Type != "json_schema":
		return nil, invalid("response_format.type must be text, json_object or json_schema")
	case f.Type == "json_object" || len(source) == 0:
		source = []byte(`{"type":"object"}`)
	}
	compiled, err := schema.CompileUntrusted(source)
	if err != nil {
		return nil, invalid("response_format: %s", text.Short(err.Error(), 300))
	}
	return compiled.Source, nil
}
