package codec

import (
	"context"
	"fmt"
	"slices"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/jsonx"
	"github.com/nanoagent/nanoagent/internal/transport"
)

const maxPages = 100

// ListModels returns the sorted names from all pages of a list.
// read returns a page's names, and the query parameter that asks for the next page if there is one.
func ListModels[Page any](ctx context.Context, e *transport.Endpoint, path, query string, read func(*Page) (names []string, next string)) ([]string, error) {
	client, err := transport.NewClient(e)
	if err != nil {
		return nil, err
	}
	var all []string
	call := transport.Call{Path: path, Query: query}
	for range maxPages {
		data, err := client.Fetch(ctx, call)
		if err != nil {
			return nil, err
		}
		var page Page
		err = jsonx.Unmarshal(data, &page)
		names, next := read(&page)
		if err != nil || len(all)+len(names) == 0 && next == "" {
			return nil, &nanoagent.ProviderError{Kind: nanoagent.ErrBadReply, Model: e.Info, Message: "it lists no models"}
		}
		if all = append(all, names...); next == "" {
			slices.Sort(all)
			return slices.Compact(all), nil
		}
		call.Query = query + "&" + next
	}
	return nil, &nanoagent.ProviderError{Kind: nanoagent.ErrBadReply, Model: e.Info, Message: fmt.Sprintf("the list of models goes on past %d pages", maxPages)}
}
