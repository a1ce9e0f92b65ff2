// Package provider connects an agent to a model of any vendor, named as "vendor/model".
//
// A vendor is a row in a table ([Specs]), and speaks one of four protocols.
// [New] takes the name from the program, and [FromEnv] from the environment.
// [Fallback] tries several providers in order.
//
// Each provider also has the method Describe() [nanoagent.ModelInfo].
// A failed call is a [*nanoagent.ProviderError].
package provider

import (
	"context"
	"io"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/transport"
	"github.com/nanoagent/nanoagent/provider/anthropic"
	"github.com/nanoagent/nanoagent/provider/catalog"
	"github.com/nanoagent/nanoagent/provider/gemini"
	"github.com/nanoagent/nanoagent/provider/openai"
)

// Options configure a provider. The zero value takes everything from the vendor's
// row and its environment variables. [catalog.Options] describes each field in full.
//
//	APIKey        string
//	BaseURL       string
//	Protocol      Protocol                              // default: the vendor's
//	HTTPClient    *http.Client                          // default: a shared pool
//	Spec          *Spec                                 // a vendor of your own
//	Token         func(context.Context) (string, error) // for keys that expire
//	Headers       http.Header                           // added to each request
//	Query         url.Values                            // added to each request
//	Body          map[string]json.RawMessage            // merged into each request
//	Getenv        func(string) string                   // default: os.Getenv
//	IdleTimeout   time.Duration                         // of a stream; default: 5 minutes
//	ReplyTimeout  time.Duration                         // without new content; default: 20 minutes
//	MaxReplyBytes int                                   // default: 32 MiB
type Options = catalog.Options

// A Spec is a vendor's row in the table. One of your own needs a Name, and usually
// a BaseURL and KeyVars. [catalog.Spec] has the rest, such as Protocol, DefaultModel and Quirks.
type Spec = catalog.Spec

// A Protocol is "chat", "responses", "anthropic" or "gemini".
type Protocol = catalog.Protocol

// The protocols.
const (
	Chat      = catalog.Chat
	Responses = catalog.Responses
	Anthropic = catalog.Anthropic
	Gemini    = catalog.Gemini
)

// Specs returns a copy of the table of vendors.
func Specs() []Spec { return catalog.Specs() }

// Lookup returns a copy of the row with this name or alias.
func Lookup(vendor string) (Spec, bool) { return catalog.Lookup(vendor) }

// New takes "vendor/model", such as "deepseek/deepseek-chat" or "custom/my-model",
// or a vendor alone for its default model. It makes no request, and is cheap enough to call per tenant.
//
// If the vendor refuses a setting that its row does not foresee, the provider sends the nearest
// request that it takes, and keeps to that from then on. Unless a protocol was named, that may
// mean a move between Chat and Responses.
//
// If the vendor needs a key and there is none, the error is [nanoagent.ErrAuth]. A key from the
// environment does not follow Options.BaseURL to an address that it was not given for.
func New(model string, opts Options) (nanoagent.LLMProvider, error) {
	e, err := Resolve(model, opts)
	if err != nil {
		return nil, err
	}
	switch e.Protocol {
	case Anthropic:
		return anthropic.New(model, opts)
	case Gemini:
		return gemini.New(model, opts)
	default:
		return openai.New(model, opts)
	}
}

// An Endpoint is what a name and its options come to. It holds no secret.
type Endpoint struct {
	nanoagent.ModelInfo // Model is empty if none was named and the vendor has no default
	Protocol            Protocol
	HasKey              bool
	KeyVar, BaseURLVar  string // the environment variables that gave the key and the address, if any did
}

// Resolve says where [New] would send its first request. A missing key or model is no error here.
func Resolve(model string, opts Options) (Endpoint, error) {
	e, err := transport.Resolve(model, opts, "")
	if err != nil {
		return Endpoint{}, err
	}
	return Endpoint{ModelInfo: e.Info, Protocol: e.Protocol, HasKey: e.HasKey, KeyVar: e.KeyVar, BaseURLVar: e.BaseURLVar}, nil
}

// Transcribe returns the words in a recording. The model is "vendor/model", or a
// vendor whose row has a TranscriptionModel. The extension of filename tells the vendor the format.
func Transcribe(ctx context.Context, model string, opts Options, filename string, audio io.Reader) (string, error) {
	if _, err := Resolve(model, opts); err != nil { // or a misspelt vendor would be taken for a model of OpenAI's
		return "", err
	}
	return openai.Transcribe(ctx, model, opts, filename, audio)
}
