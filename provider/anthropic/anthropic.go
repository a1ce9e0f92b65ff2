// Package anthropic speaks Anthropic's Messages protocol to any vendor that serves it.
//
// Package provider reaches every protocol; import this one to link no other.
package anthropic

import (
	"context"
	"net/url"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/codec"
	"github.com/nanoagent/nanoagent/internal/transport"
	"github.com/nanoagent/nanoagent/provider/catalog"
)

// Options are those of every protocol: see [catalog.Options].
type Options = catalog.Options

// New returns a provider for "vendor/model". A name that starts with no vendor's is a model of Anthropic's.
func New(model string, opts Options) (nanoagent.LLMProvider, error) {
	e, err := resolve(model, opts)
	if err != nil {
		return nil, err
	}
	return codec.New(e, opts, func(m codec.Model) codec.Format { return &messages{m} })
}

func resolve(model string, opts Options) (*transport.Endpoint, error) {
	return transport.Resolve(model, opts, "anthropic", catalog.Anthropic)
}

// Models returns the sorted names of a vendor's models.
func Models(ctx context.Context, vendor string, opts Options) ([]string, error) {
	e, err := resolve(vendor, opts)
	if err != nil {
		return nil, err
	}
	return codec.ListModels(ctx, e, "/v1/models", "limit=1000", func(page *modelPage) (names []string, next string) {
		for _, m := range page.Data {
			names = append(names, m.ID)
		}
		if page.HasMore {
			next = "after_id=" + url.QueryEscape(page.LastID)
		}
		return names, next
	})
}

type modelPage struct {
	Data    []struct{ ID string }
	HasMore bool   `json:"has_more"`
	LastID  string `json:"last_id"`
}
