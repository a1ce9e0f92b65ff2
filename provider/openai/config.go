package openai

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	goopenai "github.com/sashabaranov/go-openai"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/provider/catalog"
)

// FromConfig returns a provider that sends where a go-openai client with this
// configuration would, Azure deployments included, with the same key and HTTP client.
// It reads no environment variable.
func FromConfig(config goopenai.ClientConfig, model string) (nanoagent.LLMProvider, error) {
	req, err := sampleRequest(config, model)
	if err != nil {
		return nil, err
	}
	opts := Options{BaseURL: req.URL.String(), Protocol: catalog.Chat, Headers: http.Header{}, Getenv: func(string) string { return "" }}
	opts.APIKey = strings.TrimPrefix(req.Header.Get("Authorization"), "Bearer ")
	if config.OrgID != "" {
		opts.Headers.Set("OpenAI-Organization", config.OrgID)
	}
	if client, ok := config.HTTPClient.(*http.Client); !ok && config.HTTPClient != nil {
		opts.HTTPClient = &http.Client{Transport: doer(config.HTTPClient.Do)}
	} else if client != nil && (client.Transport != nil || client.Timeout != 0 || client.Jar != nil) {
		opts.HTTPClient = client
	}

	vendor := "custom"
	switch config.APIType {
	case goopenai.APITypeAzure, goopenai.APITypeAzureAD, goopenai.APITypeCloudflareAzure:
		spec, _ := catalog.Lookup("azure")
		spec.Paths = nil // the address is already the deployment's
		if key := req.Header.Get(goopenai.AzureAPIKeyHeader); key != "" {
			opts.APIKey = key
		} else {
			spec.KeyHeader = ""
		}
		vendor, opts.Spec = spec.Name, &spec
	case goopenai.APITypeAnthropic:
		return nil, errors.New("go-openai's Anthropic configuration carries no key: use package anthropic")
	default:
		if spec, ok := catalog.LookupHost(req.URL.Host); ok {
			vendor = spec.Name
		}
	}
	return New(vendor+"/"+model, opts)
}

// sampleRequest has go-openai build a request and keeps it from being sent. Its key has no other way out.
func sampleRequest(config goopenai.ClientConfig, model string) (req *http.Request, err error) {
	config.HTTPClient = doer(func(r *http.Request) (*http.Response, error) {
		req = r
		return nil, errors.ErrUnsupported
	})
	_, err = goopenai.NewClientWithConfig(config).CreateChatCompletion(context.Background(), goopenai.ChatCompletionRequest{Model: model})
	switch {
	case req != nil:
		return req, nil
	case errors.Is(err, goopenai.ErrChatCompletionInvalidModel):
		return nil, fmt.Errorf("%w: %s cannot chat", nanoagent.ErrUnknownModel, model)
	default:
		return nil, errors.New("the configuration's BaseURL is not an http or https address")
	}
}
