package httpapi

import (
	"net/url"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/nanoagent/nanoagent/internal/args"
	"github.com/nanoagent/nanoagent/internal/jsonx"
	"github.com/nanoagent/nanoagent/internal/text"
)

const (
	maxSchemaNodes = 10_000
	maxCorrections = 2
)

type responseFormat struct {
	Type       string `json:"type"`
	JSONSchema struct {
		Schema jsontext.Value `json:"schema"`
	} `json:"json_schema"`
}

// compile returns what to tell the model, and the answer's checker, which is nil for plain text.
func (f *responseFormat) compile() (instructions string, checker *args.Checker, err error) {
	instructions = "Give your final answer as one JSON object, with no other text"
	schema := []byte(f.JSONSchema.Schema)
	switch {
	case f.Type == "" || f.Type == "text":
		return "", nil, nil
	case f.Type != "json_object" && f.Type != "json_schema":
		return "", nil, invalid("response_format.type must be text, json_object or json_schema")
	case f.Type == "json_object" || len(schema) == 0:
		instructions, schema = instructions+".", []byte("{}")
	default:
		instructions += ", that meets this schema:\n" + string(schema)
	}
	var root any
	if budget := maxSchemaNodes; json.Unmarshal(schema, &root, jsonx.Lenient) != nil || !expands(root, root, &budget) {
		return "", nil, invalid(`the schema must be draft 6 or later, refer only by "#/..." pointers, without recursion, and hold %d values when they are expanded`, maxSchemaNodes)
	}
	if checker, err = args.Compile(schema, false); err != nil {
		return "", nil, invalid("the schema cannot be used: %s", text.Short(err.Error(), 300))
	}
	return instructions, checker, nil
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

// readJSON returns the object in an answer, without a fence around it, if checker accepts it.
func readJSON(checker *args.Checker, answer string) (string, error) {
	data, err := args.Repair(answer)
	if err == nil {
		data, err = checker.Check(data)
	}
	return string(data), err
}
