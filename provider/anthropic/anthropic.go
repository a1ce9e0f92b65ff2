// Package anthropic speaks Anthropic's Messages protocol to any vendor that serves it.
//
// Package provider reaches every protocol; import this one to link no other.
package anthropic

import (
	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/codec"
	"github.com/nanoagent/nanoagent/provider/catalog"
)

// Options are those of every protocol: see [catalog.Options].
type Options = catalog.Options

// New returns a provider for "vendor/model". A name that starts with no vendor's is a model of Anthropic's.
func New(model string, opts Options) (nanoagent.LLMProvider, error) {
	return codec.New(func(m codec.Model) codec.Format { return &messages{m} }, model, opts, "anthropic", catalog.Anthropic)
}
