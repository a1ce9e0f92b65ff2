package web

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/text"
)

const maxCount = 20 // the most that Brave and Tavily give

// A Searcher is a search engine, such as [Brave], [Tavily] or [SearXNG].
type Searcher interface {
	// Search returns about count results, the best first; count is from 1 to 20.
	// It must be safe for concurrent use. The model sees the text of an error,
	// which must therefore hold no key.
	Search(ctx context.Context, query string, count int) ([]Result, error)
}

// A Result is one page that a search found, in plain text.
type Result struct{ Title, URL, Snippet string }

// SearchOptions configure web_search.
type SearchOptions struct {
	Count   int           // results for a call that names none; 0 means 5, and the most is 20
	Timeout time.Duration // 0 means 30 seconds
}

type searchArgs struct {
	Query string `json:"query" jsonschema:"minLength=1,maxLength=2000"`
	Count int    `json:"count,omitempty" jsonschema:"How many results; 20 at most,minimum=0"`
}

// Search returns the web_search tool.
func Search(engine Searcher, opts SearchOptions) nanoagent.Tool {
	tool := nanoagent.NewTool("web_search", "Search the web. Gives titles, URLs and snippets.",
		func(ctx context.Context, in searchArgs) (string, error) {
			if engine == nil {
				return "", errors.New("no search engine is set up")
			}
			ctx, cancel := context.WithTimeout(ctx, cmp.Or(max(opts.Timeout, 0), defaultTimeout))
			defer cancel()
			count := min(cmp.Or(in.Count, max(opts.Count, 0), 5), maxCount)
			results, err := engine.Search(ctx, in.Query, count)
			if err != nil {
				return "", err
			}
			return list(results[:min(count, len(results))]), nil
		})
	tool.ReadOnly = true
	return tool
}

func list(results []Result) string {
	if len(results) == 0 {
		return "No results."
	}
	line := func(s string, limit int) string { return text.Short(strings.Join(strings.Fields(s), " "), limit) }
	items := make([]string, len(results))
	for i, r := range results {
		items[i] = fmt.Sprintf("%d. %s\n   %s\n   %s", i+1, line(r.Title, 300), line(r.URL, 1000), line(r.Snippet, 1000))
	}
	return markUntrusted(strings.Join(items, "\n"))
}
