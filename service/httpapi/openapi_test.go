package httpapi

import (
	"bytes"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v4"

	rt "github.com/nanoagent/nanoagent/service/internal/runnertest"
)

var spec = sync.OnceValue(func() (doc map[string]any) {
	if err := yaml.Unmarshal(openAPI, &doc); err != nil {
		panic(err)
	}
	return doc
})

// lookup returns the object at path in the spec, or nil.
func lookup(path ...string) map[string]any {
	node := spec()
	for _, name := range path {
		node, _ = node[name].(map[string]any)
	}
	return node
}

func specPath(pattern string) string { return strings.ReplaceAll(pattern, "...", "") }

func TestOpenAPIListsTheRoutes(t *testing.T) {
	described, served := map[string]bool{}, map[string]bool{}
	for path := range lookup("paths") {
		for method := range lookup("paths", path) {
			if method != "parameters" {
				described[strings.ToUpper(method)+" "+path] = true
			}
		}
	}
	for _, r := range routes {
		served[r.method+" "+specPath(r.path)] = true
	}
	rt.Equal(t, slices.Sorted(maps.Keys(described)), slices.Sorted(maps.Keys(served)))
}

// In YAML's inline form, a comma in a description starts a new, empty key.
func TestOpenAPIHasNoEmptyKey(t *testing.T) {
	var walk func(node any)
	walk = func(node any) {
		switch node := node.(type) {
		case map[string]any:
			for key, child := range node {
				if child == nil {
					t.Errorf("%q has no value", key)
				}
				walk(child)
			}
		case []any:
			for _, child := range node {
				walk(child)
			}
		}
	}
	walk(spec())
}

// conforms checks a body, or one event's data, against the spec. Every reply in these tests goes through it.
func conforms(t testing.TB, h *Handler, resp *http.Response, body []byte) {
	t.Helper()
	_, pattern := h.mux.Handler(httptest.NewRequest(resp.Request.Method, resp.Request.URL.String(), nil))
	method, path, _ := strings.Cut(specPath(pattern), " ")
	at := []string{"paths", path, strings.ToLower(method), "responses", strconv.Itoa(resp.StatusCode)}
	if resp.StatusCode >= http.StatusBadRequest {
		at = []string{"components", "responses", "Error"}
	} else if ref, ok := lookup(at...)["$ref"].(string); ok {
		at = strings.Split(ref, "/")[1:]
	}
	if lookup(at...) == nil {
		t.Fatalf("the spec lacks %q", at)
	}
	if len(body) == 0 && lookup(at...)["content"] == nil {
		return
	}
	pointer := "urn:spec#"
	for _, name := range append(at, "content", resp.Header.Get("Content-Type"), "schema") {
		pointer += "/" + strings.NewReplacer("/", "~1", "{", "%7B", "}", "%7D").Replace(name)
	}
	compiler := jsonschema.NewCompiler()
	rt.Must(t, compiler.AddResource("urn:spec", spec()))
	schema, err := compiler.Compile(pointer)
	rt.Must(t, err)
	value, err := jsonschema.UnmarshalJSON(bytes.NewReader(body))
	rt.Must(t, err)
	if err := schema.Validate(value); err != nil {
		t.Errorf("%s\n%v", body, err)
	}
}
