// Package gemini speaks Google's generateContent protocol to any vendor that serves it.
//
// Package provider reaches every protocol; import this one to link no other.
package gemini

import (
	"context"
	"net/url"
	"slices"
	"strings"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/codec"
	"github.com/nanoagent/nanoagent/internal/transport"
	"github.com/nanoagent/nanoagent/provider/catalog"
)

// Options are those of every protocol: see [catalog.Options].
type Options = catalog.Options

// New returns a provider for "vendor/model". A name that starts with no vendor's is a model of Google's.
func New(model string, opts Options) (nanoagent.LLMProvider, error) {
	e, err := resolve(model, opts)
	if err != nil {
		return nil, err
	}
	return codec.New(e, opts, func(m codec.Model) codec.Format { return &generate{m} })
}

func resolve(model string, opts Options) (*transport.Endpoint, error) {
	return transport.Resolve(model, opts, "gemini", catalog.Gemini)
}

// Models returns the sorted names of those of a vendor's models that can chat.
func Models(ctx context.Context, vendor string, opts Options) ([]string, error) {
	e, err := resolve(vendor, opts)
	if err != nil {
		return nil, err
	}
	return codec.ListModels(ctx, e, "/models", "pageSize=1000", func(page *modelPage) (names []string, next string) {
		for _, m := range page.Models {
			if m.SupportedGenerationMethods == nil || slices.Contains(m.SupportedGenerationMethods, "generateContent") {
				names = append(names, strings.TrimPrefix(m.Name, "models/"))
			}
		}
		if page.NextPageToken != "" {
			next = "pageToken=" + url.QueryEscape(page.NextPageToken)
		}
		return names, next
	})
}

type modelPage struct {
	Models []struct {
		Name                       string
		SupportedGenerationMethods []string
	}
	NextPageToken string
}
