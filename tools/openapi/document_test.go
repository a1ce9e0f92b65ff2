package openapi_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/providertest"
	"github.com/nanoagent/nanoagent/tools/openapi"
)

func TestWritesWaitForApproval(t *testing.T) {
	f := newServer(t, nil)
	tools, _, err := openapi.Tools([]byte(header+`
paths:
  /pets/{id}: {get: {}, head: {}, post: {}, put: {}, patch: {}, options: {}, delete: {operationId: remove, summary: Remove a pet.}}`),
		openapi.Options{BaseURL: f.URL + "?key=s3cret"})
	if err != nil || len(tools) != 7 {
		t.Fatal(tools, err)
	}
	registry := nanoagent.NewRegistry(tools...)
	for i, tool := range tools {
		_, err := registry.Call(t.Context(), tool.Spec().Name, json.RawMessage(`{"id":"1"}`))
		equal(t, tool.Spec().ReadOnly, i < 2)
		equal(t, errors.Is(err, nanoagent.ErrNeedsApproval), i >= 2)
	}
	equal(t, len(f.take()), 2)

	var asked []string
	agent := &nanoagent.Agent{
		Provider: providertest.New(t, providertest.Call("remove", `{"id":".."}`), providertest.Call("remove", `{"id":"a\nb"}`), providertest.Reply("Done.")),
		Tools:    registry,
		Decide: func(_ context.Context, p nanoagent.Pending) (nanoagent.Decision, error) {
			asked = append(asked, p.Summary)
			return nanoagent.Decision{ID: p.ID, Approve: true}, nil
		},
	}
	if _, err := agent.Run(t.Context(), []nanoagent.Message{nanoagent.User("Remove it.")}); err != nil {
		t.Fatal(err)
	}
	equal(t, strings.Join(asked, "|"), "Remove a pet: DELETE "+f.URL+"/pets/a%0Ab")
	equal(t, len(f.take()), 1)
}

func TestToolNames(t *testing.T) {
	long := strings.Repeat("a", 70)
	paths := []string{"/a: {get: {operationId: repos/get-one}}", "'/pets/{id}': {get: {}}", "/b: {get: {operationId: 2fa}}", "/c: {get: {operationId: 查询}}",
		"/d: {get: {operationId: same}}", "/e: {get: {operationId: same}}", "/f: {get: {operationId: " + long + "1}}", "/g: {get: {operationId: " + long + "2}}"}
	names := func(opts openapi.Options) (names []string) {
		f := newServer(t, nil).load(header+"paths: {"+strings.Join(paths, ", ")+"}", opts)
		for _, spec := range f.tools.Specs() {
			names = append(names, spec.Name+" "+spec.Description)
		}
		return names
	}
	got := names(openapi.Options{})
	equal(t, len(got), len(paths))
	contains(t, strings.Join(got, "\n"), "repos_get-one GET /a", "get_pets_id GET", "_2fa GET", "get_c GET", "same_", long[:55]+"_")
	slices.Reverse(paths)
	if diff := cmp.Diff(got, names(openapi.Options{})); diff != "" {
		t.Errorf("the order changed the names:\n%s", diff)
	}
	if one := names(openapi.Options{Include: func(op openapi.Operation) bool { return op.Path == "/d" }}); len(one) != 1 || !slices.Contains(got, one[0]) {
		t.Errorf("Include changed a name: %v", one)
	}
	contains(t, strings.Join(names(openapi.Options{Prefix: "x_"}), "\n"), "x_2fa", "x_repos_get-one")
}

func TestReadOnlyPropertiesAreNotAskedFor(t *testing.T) {
	f := serve(t, oneOperation("post", "/", `requestBody: {required: true, content: {application/json: {schema:
      {allOf: [{$ref: '#/components/schemas/Pet'}, {$ref: '#/components/schemas/Needs'}, {required: [created]}]}}}}`)+`
components:
  schemas:
    Stamp: {type: string, readOnly: true}
    Needs: {required: [uid, name]}
    Pet:
      required: [uid]
      properties:
        uid: {type: integer, readOnly: true}
        created: {$ref: '#/components/schemas/Stamp'}
        name: {type: string, example: Rex}
        example: {type: string}
        vet: {$ref: '#/components/schemas/Needs'}`)
	f.send(`{"body":{"name":"Rex"}}`)
	f.refuse(`{"body":{}}`, "name")
	f.refuse(`{"body":{"name":"Rex","vet":{"name":"Ann"}}}`, "uid")
	schema := string(f.tools.Specs()[0].Schema)
	contains(t, schema, `"properties":{"name":{"type":"string"},"example":{"type":"string"},"vet"`)
	equal(t, strings.Contains(schema, "created"), false)
}

func TestRecursiveAndOverlappingSchemas(t *testing.T) {
	f := serve(t, oneOperation("post", "/", "requestBody: {$ref: '#/components/requestBodies/a~1b%20c'}")+`
components:
  requestBodies:
    a/b c: {content: {application/json: {schema: {$ref: '#/components/schemas/Node'}}}}
  schemas:
    Node:
      type: object
      properties:
        size: {type: integer, minimum: 0, exclusiveMinimum: true}
        owner: {oneOf: [{properties: {name: {type: string}}}, {properties: {team: {type: string}}}]}
        children: {type: array, items: {$ref: '#/components/schemas/Node'}}`)
	f.send(`{"body":{"owner":{"name":"Ann"},"children":[{"children":[{"size":1}]}]}}`)
	f.refuse(`{"body":{"children":[{"children":[{"size":0}]}]}}`, "/body/children/0/children/0/size")
	acceptedByVendors(t, f.tools)
}

func TestWhatCannotBeServedIsReported(t *testing.T) {
	f := newServer(t, nil)
	body := func(schema string) string {
		return "{post: {requestBody: {content: {application/json: {schema: " + schema + "}}}}}"
	}
	for item, want := range map[string]string{
		body("{$ref: '" + f.URL + "/pet.json'}"):                                        "never fetched",
		body("{items: {$ref: 'pet.yaml#/Pet'}}"):                                        "never fetched",
		body("{$ref: '#/components/schemas/None'}"):                                     "leads nowhere",
		body("{description: " + strings.Repeat("x", 2<<20) + "}"):                       "limit",
		body(strings.Repeat("{items: ", 99) + strings.Repeat("}", 99)):                  "levels deep",
		"{$ref: '" + f.URL + "/item.json'}":                                             "never fetched",
		"{$ref: '#/paths/~1bad'}":                                                       "circle",
		"{GET: {}}":                                                                     "lower case",
		"{trace: {}}":                                                                   "credentials",
		"{get: {parameters: {name: a}}}":                                                "not a list",
		"{get: {parameters: [{name: a, in: body}]}}":                                    `"body"`,
		"{get: {parameters: [{name: a, in: path}]}}":                                    "no place",
		"{get: {parameters: [{name: a, in: query, style: label}]}}":                     "style",
		"{get: {parameters: [{name: a, in: query, required: maybe}]}}":                  `"required" has the wrong type`,
		"{get: {parameters: [{name: X-Forwarded-Host, in: header, required: true}]}}":   "may not set",
		"{post: {requestBody: {content: {application/xml: {schema: {type: object}}}}}}": "application/xml",
		"{get: {servers: [{url: 'https://other.invalid'}]}}":                            "OtherServers",
	} {
		tools, skipped, err := openapi.Tools([]byte(header+"paths: {/good: {get: {}}, /bad: "+item+"}"), openapi.Options{BaseURL: f.URL})
		if err != nil || len(tools) != 1 || len(skipped) != 1 {
			t.Errorf("%.100s: %d tools, %v, %v", item, len(tools), skipped, err)
			continue
		}
		contains(t, skipped[0].Error(), "/bad", want)
	}
	equal(t, len(f.take()), 0)
}

func TestUnusableDocuments(t *testing.T) {
	aliases, merges := "a0: &a0 [x]\n", "a0: &a0 {}\n"
	for i := range 40 {
		aliases += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
		merges += fmt.Sprintf("a%d: &a%[1]d {<<: [*a%d, *a%[2]d]}\n", i+1, i)
	}
	for document, want := range map[string]string{
		" ":                          "empty",
		"<html>":                     "not an OpenAPI document",
		"swagger: '2.0'":             "convert it",
		header:                       `no "paths"`,
		"{\n\"openapi\": 3,,}":       "line 2",
		"{\"a\": 1,\n\"a\": 2}":      "line 2",
		header + "openapi: 3.0.0":    "line 3",
		"a: &a [*a]":                 "contains itself",
		aliases:                      "aliases written out",
		merges:                       "aliases written out",
		oneOperation("get", "/", ""): "set Options.BaseURL",
		oneOperation("get", "/", "") + "servers: [{url: /v1}]":                   "set Options.BaseURL",
		oneOperation("get", "/", "") + "servers: [{url: 'https://{x}.invalid'}]": "no default",
	} {
		_, _, err := openapi.Tools([]byte(document), openapi.Options{})
		contains(t, fmt.Sprint(err), want)
	}
}

func TestYAMLAndJSONGiveTheSameTool(t *testing.T) {
	asYAML := `openapi: 3.0
x-base: &base {in: query, name: other}
paths:
  /:
    get:
      summary: Café
      parameters:
        - {<<: *base, name: 1, schema: {enum: [no, 2024-01-02, 0x10, 12345678901234567890123, True, ~]}}`
	asJSON := `{"openapi": "3.0.3", "paths": {"/": {"get": {"summary": "Café", "parameters": [
		{"in": "query", "name": "1", "schema": {"enum": ["no", "2024-01-02", 16, 12345678901234567890123, true, null]}}]}}}}`
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(asJSON)
	want := serve(t, asJSON).tools.Specs()
	for _, document := range []string{asYAML, strings.ReplaceAll(asYAML, "\n", "\r\n"), "\ufeff" + asJSON, utf16} {
		if diff := cmp.Diff(want, serve(t, document).tools.Specs()); diff != "" {
			t.Error(diff)
		}
	}
}

func TestServers(t *testing.T) {
	main, uploads := newServer(t, nil), newServer(t, nil)
	document := []byte(header + `
servers: [{url: 'http://{host}/{version}/', variables: {host: {default: api.invalid}, version: {default: 1, enum: [1, 2]}}}]
paths:
  /a: {get: {}}
  /b: {servers: [{url: /legacy}], get: {}}
  /c: {get: {servers: [{url: 'https://uploads.invalid'}]}}`)
	opts := openapi.Options{
		ServerVariables: map[string]string{"host": main.Listener.Addr().String()},
		OtherServers:    map[string]string{"https://uploads.invalid": uploads.URL + "/up"},
	}
	tools, skipped, err := openapi.Tools(document, opts)
	if err != nil || skipped != nil {
		t.Fatal(err, skipped)
	}
	for _, tool := range tools {
		if _, err := tool.Call(t.Context(), json.RawMessage(`{}`)); err != nil {
			t.Fatal(err)
		}
	}
	var got []string
	for _, r := range append(main.take(), uploads.take()...) {
		got = append(got, r.RequestURI)
	}
	equal(t, strings.Join(got, " "), "/1/a /legacy/b /up/c")

	for name, want := range map[string]string{"version": "must be one of", "hots": "not in the document's server"} {
		_, _, err := openapi.Tools(document, openapi.Options{ServerVariables: map[string]string{name: "3"}})
		contains(t, fmt.Sprint(err), want)
	}
}
