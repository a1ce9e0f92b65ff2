package config

import (
	"context"
	"fmt"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/provider"
)

// Provider returns the endpoint's provider, whose errors name the file and key to
// check. It makes no request. Give the agent the Settings of the first of
// [Config.Models]: a fallback's provider puts its own in their place.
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
	// What the loop or the host has changed for this request stays.
	if first, own, sent := c.endpoint.standsInFor, c.endpoint.Settings, &tuned.Settings; first != nil {
		replace(&sent.MaxTokens, first.MaxTokens, own.MaxTokens)
		replace(&sent.Temperature, first.Temperature, own.Temperature)
		replace(&sent.ReasoningEffort, first.ReasoningEffort, own.ReasoningEffort)
	}
	resp, err := c.next.Chat(ctx, &tuned)
	return resp, c.endpoint.explain(err)
}

func replace[T comparable](value *T, old, with T) {
	if *value == old {
		*value = with
	}
}
