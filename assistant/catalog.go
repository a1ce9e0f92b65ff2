package assistant

import (
	"context"
	"encoding/json"
	"log/slog"
	"maps"
	"slices"
	"sync"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/tools/toolsearch"
)

// Past these bounds, listing the tools in each request costs more than the step that finds one.
const (
	maxListedTools = 50
	maxListedBytes = 24 << 10

	bytesPerToken = 4
)

// A toolCatalog offers tools that may change: one by one while they are few, and
// through tool search once they are many. It does not go back, since each
// change of the request's tools costs the vendor's prompt cache.
type toolCatalog struct {
	source   func(context.Context) []nanoagent.Tool // which returns the same pointers until a tool changes
	maxBytes int
	log      *slog.Logger
	registry nanoagent.Registry
	search   []nanoagent.Tool

	mu    sync.Mutex
	tools map[string]nanoagent.Tool // those in registry
	large bool
}

// newToolCatalog takes the size of the model's window, or 0 if that is unknown.
func newToolCatalog(source func(context.Context) []nanoagent.Tool, contextTokens int, log *slog.Logger) *toolCatalog {
	c := &toolCatalog{source: source, maxBytes: maxListedBytes, log: log}
	if contextTokens > 0 {
		c.maxBytes = min(c.maxBytes, contextTokens*bytesPerToken/10)
	}
	for _, tool := range toolsearch.Tools(&c.registry) {
		if tool.Spec().Catalog == nil {
			tool = refreshingSearch{tool, c}
		}
		c.search = append(c.search, tool)
	}
	return c
}

// current returns the tools, and whether to offer the search in their place.
// It leaves a registry that is up to date alone, so that the search keeps its index.
func (c *toolCatalog) current(ctx context.Context) (list []nanoagent.Tool, large bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	list = c.source(ctx)
	tools, size := make(map[string]nanoagent.Tool, len(list)), 0
	for _, tool := range list {
		spec := tool.Spec()
		tools[spec.Name] = tool
		size += len(spec.Name) + len(spec.Description) + len(spec.Schema)
	}
	c.large = c.large || len(tools) > maxListedTools || size > c.maxBytes
	if maps.Equal(tools, c.tools) {
		return list, c.large
	}
	if err := c.registry.Replace(slices.Collect(maps.Keys(c.tools)), list...); err != nil {
		c.log.Warn("a change of the MCP tools is left out", "error", err)
	} else {
		c.tools = tools
	}
	return list, c.large
}

// A refreshingSearch also finds the tools that have come since the turn began.
type refreshingSearch struct {
	nanoagent.Tool
	catalog *toolCatalog
}

func (s refreshingSearch) Call(ctx context.Context, args json.RawMessage) (nanoagent.Output, error) {
	s.catalog.current(ctx)
	return s.Tool.Call(ctx, args)
}
