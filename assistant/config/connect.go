package config

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/provider"
)

// Provider returns the endpoint's provider. Its requests have the endpoint's
// Settings, and its errors name the file and key to check. It makes no request.
func (e Endpoint) Provider() (nanoagent.LLMProvider, error) {
	if e.Info.Model == "" {
		return nil, fmt.Errorf(`no model is named for %s: set %s.model; "nanoagent models" lists them`, e.Info.BaseURL, e.Entry)
	}
	p, err := provider.New(e.Name, e.Options)
	if err != nil {
		return nil, e.explain(err)
	}
	return &connection{e, p}, nil
}

// List returns the names of the models that the endpoint serves.
func (e Endpoint) List(ctx context.Context) ([]string, error) {
	names, err := provider.Models(ctx, e.Name, e.Options)
	return names, e.explain(err)
}

type connection struct {
	endpoint Endpoint
	next     nanoagent.LLMProvider
}

func (c *connection) Describe() nanoagent.ModelInfo { return c.endpoint.Info.ModelInfo }

func (c *connection) Chat(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
	tuned := *req
	tuned.Settings = c.endpoint.Settings
	tuned.Settings.ToolChoice = req.Settings.ToolChoice
	resp, err := c.next.Chat(ctx, &tuned)
	return resp, c.endpoint.explain(err)
}

// explain replaces the hints that are meant for a programmer.
func (e Endpoint) explain(err error) error {
	pe, ok := errors.AsType[*nanoagent.ProviderError](err)
	if !ok {
		return err
	}
	op, network := errors.AsType[*net.OpError](err)
	switch {
	case pe.Is(nanoagent.ErrAuth) && e.KeyFrom != "":
		pe.Hint = "check the key: " + e.KeyFrom
	case pe.Is(nanoagent.ErrAuth) && e.Folder:
		pe.Hint = "no key is sent, since this folder's file chose the address. Give it its own api_key, or name it with --config"
	case pe.Is(nanoagent.ErrAuth):
		pe.Hint = strings.ReplaceAll(pe.Hint, "Options.APIKey", e.Entry+".api_key")
	case pe.Is(nanoagent.ErrUnknownModel):
		pe.Hint = fmt.Sprintf(`check the model's name (%s); "nanoagent models" lists them`, e.ModelFrom)
	case network && op.Op == "proxyconnect" && e.Options.HTTPClient != nil:
		pe.Hint = "check the proxy: " + e.Entry + ".proxy"
	default:
		pe.Hint = strings.ReplaceAll(pe.Hint, "Settings.MaxTokens", "max_tokens")
	}
	return err
}
