// Package toolsearch lets a model find and call tools in a catalogue that is too large to send with each request.
package toolsearch

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/text"
)

const useSchema = `{"type":"object","properties":{` +
	`"name":{"type":"string","description":"The tool's exact name"},` +
	`"arguments":{"type":"object","description":"The tool's arguments, as its schema describes them","additionalProperties":true}},` +
	`"required":["name"],"additionalProperties":false}`

// Tools returns search_tools and use_tool, to offer in place of the tools of catalog.
//
// The catalogue may change while they are in use. Their own specs never do, so
// the vendor's prompt cache holds. The loop treats a call through use_tool as a call of the
// tool that it names: it is validated, approved, recovered and shown under that name.
//
// The search keeps an index, so call Tools once for each catalogue and not for each turn.
func Tools(catalog *nanoagent.Registry) []nanoagent.Tool {
	if catalog == nil {
		catalog = new(nanoagent.Registry)
	}
	type query struct {
		Query string `json:"query" jsonschema:"What the tool should do, in a few words, or its exact name"`
	}
	index := &index{catalog: catalog}
	search := nanoagent.NewTool("search_tools",
		"Search a large catalogue of further tools. Search before you say that you cannot do something. "+
			"Returns the best matches with their schemas; call one with use_tool. If none fits, try other words, or English.",
		func(_ context.Context, in query) (string, error) {
			if text.Blank(in.Query) {
				return "", errors.New("the query is blank; say what the tool should do")
			}
			return encodeResult(index.search(in.Query))
		})
	search.ReadOnly = true

	type call struct {
		Name      string          `json:"name"`
		Arguments json.RawMessage `json:"arguments"`
	}
	// A loop goes straight to the named tool, so this function runs only when the host calls use_tool itself.
	use := nanoagent.NewRawTool("use_tool", "Call a tool that search_tools found.", json.RawMessage(useSchema),
		func(ctx context.Context, in call) (nanoagent.Output, error) {
			return catalog.Call(ctx, in.Name, in.Arguments)
		})
	use.Timeout = -1 // the named tool has its own
	return []nanoagent.Tool{search, catalogTool{use, catalog}}
}

// A catalogTool tells the loop which catalogue its calls go to.
type catalogTool struct {
	nanoagent.Tool
	catalog *nanoagent.Registry
}

func (t catalogTool) Spec() nanoagent.ToolSpec {
	spec := t.Tool.Spec()
	spec.Catalog = t.catalog
	return spec
}
