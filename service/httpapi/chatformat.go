package httpapi

import (
	"net/url"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/nanoagent/nanoagent/internal/jsonx"
	"github.com/nanoagent/nanoagent/internal/schema"
	"github.com/nanoagent/nanoagent/internal/text"
)

const maxSchemaNodes = 10_000

type responseFormat struct {
	Type       string `json:"type"`
	JSONSchema struct {
		Schema jsontext.Value `json:"schema"`
	} `json:"json_schema"`
}

// compile returns the schema that the answer must meet, which is nil for plain text.
func (f *responseFormat) compile() (*schema.Compiled, error) {
	source := []byte(f.JSONSchema.Schema)
	switch {
	case f.Type == "" || f.Type == "text":
		return nil, nil
	case f.Type != "json_object" && f.Type != "json_schema":
		return nil, invalid("response_format.type must be text, json_object or json_schema")
	case f.Type == "json_object" || len(source) == 0:
		source = []byte(`{"type":"object"}`)
	}
	var root any
	if budget := maxSchemaNodes; json.Unmarshal(source, &root, jsonx.Lenient) != nil || !expands(root, root, &budget) {
		return nil, invalid(`the schema must be draft 6 or later, refer only by "#/..." pointers, without recursion, and hold %d values when they are expanded`, maxSchemaNodes)
	}
	compiled, err := schema.Compile(source)
	if err != nil {
		return nil, invalid("response_format: %s", text.Short(err.Error(), 300))
	}
	return compiled, nil
}

// expands reports whether node fits the budget with its references written out.
// Validation cannot be cancelled, and a few nested references can make it take years.
func expands(root, node any, budget *int) bool {
	if *budget--; *budget < 0 {
		return false
	}
	switch node := node.(type) {
	case []any:
		for _, item := range node {
			if !expands(root, item, budget) {
				return false
			}
		}
	case map[string]any:
		isRoot := *budget == maxSchemaNodes-1
		for name, value := range node {
			s, isString := value.(string)
			switch {
			case !isString:
			case name == "$ref":
				if value = resolve(root, s); value == nil {
					return false
				}
			case name == "$dynamicRef", name == "$recursiveRef", name == "$id" && !isRoot, name == "$schema" && strings.Contains(s, "draft-04"):
				return false // these change what a reference means
			}
			if !expands(root, value, budget) {
				return false
			}
		}
	}
	return true
}

// resolve returns what a reference such as "#/$defs/item" points to, or nil.
func resolve(node any, ref string) any {
	ref, err := url.PathUnescape(ref)
	if err != nil || !strings.HasPrefix(ref, "#/") {
		return nil
	}
	for token := range jsontext.Pointer(ref[1:]).Tokens() {
		object, _ := node.(map[string]any)
		list, _ := node.([]any)
		node = object[token]
		if i, err := strconv.Atoi(token); err == nil && i >= 0 && i < len(list) {
			node = list[i]
		}
	}
	return node
}
