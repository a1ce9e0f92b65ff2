package openapi

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/text"
)

const (
	maxDescription = 8 << 10
	maxSummary     = 200
)

// An endpoint is an operation that is ready to be called.
type endpoint struct {
	Operation
	api     *api
	summary string

	server     *url.URL
	path       string            // with its placeholders
	fixedQuery url.Values        // of the server's URL and of the path
	reserved   map[location]bool // what the host fills in
	parameters []parameter
	body       *body

	accept       string
	shownHeaders []string // of a reply
}

// An argument is a property of a tool's schema.
type argument struct {
	name     string
	schema   jsontext.Value
	required bool
}

func newTool(api *api, schemas *schemaConverter, def *operationDefinition) (nanoagent.Tool, error) {
	if def.Method == http.MethodTrace {
		return nil, errors.New("a reply to TRACE repeats the credentials")
	}
	e := &endpoint{Operation: def.Operation, api: api, summary: strings.TrimSpace(textOf(def.inherited("summary")))}
	if err := e.locate(def); err != nil {
		return nil, err
	}
	schema, err := e.addArguments(&conversion{schemaConverter: schemas}, def)
	if err != nil {
		return nil, err
	}
	e.readResponses(schemas.doc, def.fields.get("responses"))

	tool := nanoagent.NewRawTool(def.Name, e.description(def), json.RawMessage(schema), e.call)
	tool.ReadOnly = e.ReadOnly()
	tool.Describe = e.describe
	tool.Check = func(ctx context.Context, args json.RawMessage) error {
		_, err := e.newRequest(ctx, args)
		return err
	}
	if needs := api.opts.NeedsApproval; needs != nil {
		tool.NeedsApproval = func(args json.RawMessage) bool { return needs(e.Operation, args) }
	} else if !e.ReadOnly() {
		tool.NeedsApproval = func(json.RawMessage) bool { return true }
	}
	// Find out here what a registry would refuse, when it costs only this tool.
	return tool, new(nanoagent.Registry).Register(tool)
}

// inherited returns a field of the operation, or else of its path.
func (def *operationDefinition) inherited(name string) jsontext.Value {
	if own := def.fields.get(name); !isAbsent(own) && string(own) != "[]" {
		return own
	}
	return def.pathItem.get(name)
}

// locate sets the server and the path, and notes what in a request is not the model's to set.
func (e *endpoint) locate(def *operationDefinition) (err error) {
	var own []serverDefinition
	if servers := def.inherited("servers"); servers != nil {
		if err := decode(servers, &own); err != nil {
			return fmt.Errorf("servers: %w", err)
		}
	}
	if e.server, err = e.api.servers.choose(own); err != nil {
		return err
	}
	// Some documents tell operations apart by a query in the path, as in "/messages?beta=true".
	path, query, _ := strings.Cut(def.Path, "?")
	_, pathErr := url.PathUnescape(path)
	e.path = path
	e.fixedQuery, err = url.ParseQuery(query)
	if err != nil || pathErr != nil || !strings.HasPrefix(path, "/") || strings.Contains(def.Path, "#") ||
		strings.ContainsAny(placeholder.ReplaceAllString(path, "")+query, "{}") {
		return errors.New("the path must start with /, and have no #, no stray brace or %, and no placeholder after ?")
	}
	maps.Copy(e.fixedQuery, e.server.Query())

	e.reserved = maps.Clone(e.api.apiKeys)
	for name := range e.fixedQuery {
		e.reserved[location{inQuery, name}] = true
	}
	for _, field := range fieldsOf(&http.Request{URL: new(url.URL), Header: e.api.headers}) {
		e.reserved[field.location] = true
	}
	return nil
}

// addArguments gives the endpoint its parameters and body, and returns the tool's schema.
func (e *endpoint) addArguments(schemas *conversion, def *operationDefinition) (_ jsontext.Value, err error) {
	var bodyArg argument
	if requestBody := def.fields.get("requestBody"); !isAbsent(requestBody) {
		if e.body, bodyArg, err = newBody(schemas, requestBody); err != nil {
			return nil, fmt.Errorf("the request body: %w", err)
		}
	}
	arguments, err := e.addParameters(schemas, def)
	if err != nil {
		return nil, err
	}
	if e.body != nil {
		arguments = append(arguments, bodyArg)
	}
	var properties object
	var required []jsontext.Value
	for _, arg := range arguments {
		if properties = append(properties, member{arg.name, arg.schema}); arg.required {
			required = append(required, quote(arg.name))
		}
	}
	schema := object{{"type", quote("object")}, {"properties", properties.encode()}}
	if required != nil {
		schema = append(schema, member{"required", encodeArray(required)})
	}
	schema = append(schema, member{"additionalProperties", jsontext.Value("false")})
	defs, err := schemas.usedDefinitions()
	if defs != nil {
		schema = append(schema, member{"$defs", defs.encode()})
	}
	return schema.encode(), err
}

// description is what the model reads about the tool.
func (e *endpoint) description(def *operationDefinition) string {
	route := e.Method + " " + e.Path
	if textOf(def.fields.get("deprecated")) == "true" {
		route += " (deprecated)"
	}
	details := strings.TrimSpace(textOf(def.inherited("description")))
	lines := slices.DeleteFunc(slices.Compact([]string{e.summary, details}), text.Blank)
	return strings.TrimSpace(text.Short(strings.Join(lines, "\n"), maxDescription) + "\n" + route)
}

// describe tells an approver what a call will do. The URL is escaped, and has no credentials yet.
func (e *endpoint) describe(ctx context.Context, args json.RawMessage) string {
	req, err := e.newRequest(ctx, args)
	if err != nil {
		return ""
	}
	sentence := e.Method + " " + req.URL.String()
	if e.summary != "" {
		summary := strings.TrimSuffix(strings.Join(strings.Fields(e.summary), " "), ".")
		sentence = text.Short(summary, maxSummary) + ": " + sentence
	}
	if req.ContentLength > 0 {
		sentence += fmt.Sprintf(", with a body of %d bytes", req.ContentLength)
	}
	return sentence
}
