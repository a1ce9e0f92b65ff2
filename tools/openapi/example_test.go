package openapi_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/tools/openapi"
)

const petStore = `
openapi: 3.1.0
info: {title: Pets, version: "1"}
paths:
  /pets/{id}:
    parameters:
      - {name: id, in: path, required: true, schema: {type: integer}}
    get: {operationId: getPet, summary: Look up a pet}
    delete: {operationId: deletePet, summary: Remove a pet}
`

func Example() {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"name":"Rex"}`)
	}))
	defer server.Close()

	tools, skipped, err := openapi.Tools([]byte(petStore), openapi.Options{
		BaseURL: server.URL,
		Headers: map[string]string{"Authorization": "Bearer my-token"},
	})
	if err != nil {
		log.Fatal(err)
	}
	for _, err := range skipped {
		log.Print(err) // the other operations still work
	}
	registry := nanoagent.NewRegistry(tools...)

	out, err := registry.Call(context.Background(), "getPet", json.RawMessage(`{"id":7}`))
	fmt.Println(out.Text(), err)
	_, err = registry.Call(context.Background(), "deletePet", json.RawMessage(`{"id":7}`))
	fmt.Println(err)
	// Output:
	// {"name":"Rex"} <nil>
	// deletePet: a tool call needs approval or an answer, and there is no one to ask
}

func ExampleOptions() {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.Error(w, "expired: "+r.Header.Get("Authorization"), http.StatusUnauthorized)
	}))
	defer server.Close()
	tokenFor := func(context.Context) (string, error) { return "a-users-token", nil }

	opts := openapi.Options{
		BaseURL: server.URL,
		Prefix:  "store_",
		Include: openapi.Operation.ReadOnly,
		Authorize: func(req *http.Request) error {
			token, err := tokenFor(req.Context())
			req.Header.Set("Authorization", "Bearer "+token)
			return err
		},
	}
	tools, skipped, err := openapi.Tools([]byte(petStore), opts)
	if err != nil || skipped != nil {
		log.Fatal(err, skipped)
	}
	_, err = nanoagent.NewRegistry(tools...).Call(context.Background(), "store_getPet", json.RawMessage(`{"id":7}`))
	fmt.Println(err)
	// Output:
	// the server answered 401 Unauthorized
	// expired: [redacted]
}
