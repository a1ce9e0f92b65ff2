// Package openapi turns the operations of an OpenAPI 3.0 or 3.1 document into tools.
//
// GET and HEAD are read-only, and other methods need approval. The host chooses the
// server and supplies the credentials. A model only fills in the values that the
// document declares, and they stay text wherever they are sent.
package openapi

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/nanoagent/nanoagent"
)

const defaultMaxResponseBytes = 16 << 20

// Options configure [Tools]. The zero value calls the document's first server with no credentials.
type Options struct {
	// BaseURL replaces the document's server, path included: "https://example.com/api/v3".
	// A query in it is sent with every request, and the model cannot change those parameters.
	BaseURL string

	// ServerVariables replace the defaults of the variables in the document's server URLs.
	ServerVariables map[string]string

	// OtherServers gives the URL to call for a server that only some operations name, by its
	// URL in the document. Such an operation on another host is skipped until it is
	// listed here, since that host would receive the credentials too.
	OtherServers map[string]string

	// Client sends the requests. Nil means [http.DefaultClient].
	Client *http.Client

	// Headers are sent with every request. The model is not offered parameters of these names.
	// A value is hidden in replies if its header is one of the document's security schemes, or
	// is named like a credential, as Authorization and X-Api-Key are.
	Headers map[string]string

	// Authorize adds credentials to each request just before it is sent, possibly from several
	// goroutines at once. The request has the tool call's context. Every header, cookie and query
	// value that it adds is hidden in replies. The model is not shown the text of its error.
	Authorize func(req *http.Request) error

	// Prefix begins every tool's name, to keep several APIs apart: "github_".
	Prefix string

	// Include chooses the operations that become tools. Nil means all of them.
	Include func(op Operation) bool

	// NeedsApproval replaces the default, by which every method but GET and HEAD needs approval.
	NeedsApproval func(op Operation, args json.RawMessage) bool

	// MaxResponseBytes bounds a reply's body after decompression. A longer one is an
	// error, and is never passed on in part. 0 means 16 MiB.
	MaxResponseBytes int
}

// An Operation is one method of one path in the document.
type Operation struct {
	Name   string // of its tool
	ID     string // the operationId, which may be empty
	Method string // in upper case
	Path   string // as the document writes it: "/pets/{id}"
	Tags   []string
}

// ReadOnly reports whether the method is GET or HEAD.
func (op Operation) ReadOnly() bool {
	return op.Method == http.MethodGet || op.Method == http.MethodHead
}

// Tools returns a tool for each operation of a JSON or YAML document, in the document's order.
// It reads no file and makes no request, so it follows no reference to another document.
//
// Each operation that cannot be served has an error in skipped, which names it and says
// why. The other tools still work. If err is not nil, the document or opts are unusable.
func Tools(document []byte, opts Options) (tools []nanoagent.Tool, skipped []error, err error) {
	doc, err := parseDocument(document)
	if err != nil {
		return nil, nil, fmt.Errorf("openapi: %w", err)
	}
	api, err := newAPI(doc, opts)
	if err != nil {
		return nil, nil, fmt.Errorf("openapi: %w", err)
	}
	definitions, skipped := doc.operations()
	assignNames(definitions, opts.Prefix)
	schemas := newSchemaConverter(doc)
	for _, def := range definitions {
		if opts.Include != nil && !opts.Include(def.Operation) {
			continue
		}
		tool, err := newTool(api, schemas, def)
		if err != nil {
			skipped = append(skipped, fmt.Errorf("openapi: skipped %s %q: %w", def.Method, def.Path, err))
			continue
		}
		tools = append(tools, tool)
	}
	return tools, skipped, nil
}

// An api holds what all the tools of a document share. It does not keep the document.
type api struct {
	opts    Options
	servers *servers
	headers http.Header
	apiKeys map[location]bool // where the document's security schemes put credentials
}

func newAPI(doc *document, opts Options) (*api, error) {
	if !validPrefix.MatchString(opts.Prefix) {
		return nil, errors.New("Options.Prefix must be up to 32 of A-Z, a-z, 0-9, _ and -, led by a letter or _")
	}
	opts.Client = cmp.Or(opts.Client, http.DefaultClient)
	opts.MaxResponseBytes = cmp.Or(max(opts.MaxResponseBytes, 0), defaultMaxResponseBytes)
	a := &api{opts: opts, headers: http.Header{}}
	for name, value := range opts.Headers {
		if !validHeaderName.MatchString(name) || hasControl(value) {
			return nil, errors.New("Options.Headers has an invalid name, or a value with a line break or another control character")
		}
		a.headers.Set(name, value)
	}
	var err error
	if a.apiKeys, err = doc.apiKeys(); err != nil {
		return nil, err
	}
	a.servers, err = newServers(doc.servers, opts)
	return a, err
}
