package provider

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/jsonx"
	"github.com/nanoagent/nanoagent/internal/transport"
	"github.com/nanoagent/nanoagent/provider/openai"
)

const maxPages = 100

// Models returns the sorted names of a vendor's models. A model after the vendor's name is ignored.
func Models(ctx context.Context, vendor string, opts Options) ([]string, error) {
	e, err := transport.Resolve(vendor, opts, "")
	if err != nil {
		return nil, err
	}
	switch e.Protocol {
	case Anthropic:
		return listModels(ctx, e, "/v1/models", "limit=1000", anthropicPage.read)
	case Gemini:
		return listModels(ctx, e, "/models", "pageSize=1000", geminiPage.read)
	default:
		return openai.Models(ctx, vendor, opts)
	}
}

// listModels reads all pages of a list. read returns a page's names, and the
// query parameter that asks for the next page if there is one.
func listModels[Page any](ctx context.Context, e *transport.Endpoint, path, query string, read func(Page) (names []string, next string)) ([]string, error) {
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
		names, next := read(page)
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

type anthropicPage struct {
	Data    []struct{ ID string }
	HasMore bool   `json:"has_more"`
	LastID  string `json:"last_id"`
}

func (p anthropicPage) read() (names []string, next string) {
	for _, m := range p.Data {
		names = append(names, m.ID)
	}
	if p.HasMore {
		next = "after_id=" + url.QueryEscape(p.LastID)
	}
	return names, next
}

type geminiPage struct {
	Models []struct {
		Name                       string
		SupportedGenerationMethods []string
	}
	NextPageToken string
}

// read leaves out the models that cannot chat.
func (p geminiPage) read() (names []string, next string) {
	for _, m := range p.Models {
		if m.SupportedGenerationMethods == nil || slices.Contains(m.SupportedGenerationMethods, "generateContent") {
			names = append(names, strings.TrimPrefix(m.Name, "models/"))
		}
	}
	if p.NextPageToken != "" {
		next = "pageToken=" + url.QueryEscape(p.NextPageToken)
	}
	return names, next
}
