package config

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/provider"
)

// An Endpoint is a model as the settings describe it.
type Endpoint struct {
	Name    string           // for [provider.New]: "vendor/model", or a vendor alone
	Options provider.Options // for [provider.New]; they hold the key
	Info    provider.Endpoint

	Settings      nanoagent.Settings
	ContextTokens int // 0 if not set

	// Entry is its dotted key, such as "providers.default", whether or not a file has it.
	Entry string

	// Where each came from, in words. KeyFrom is empty if there is no key.
	ModelFrom, URLFrom, KeyFrom, MaxTokensFrom string

	// Folder means that a folder's file chose the address, so that no key from
	// the home or the environment is sent there.
	Folder bool

	standsInFor *nanoagent.Settings // if it is a fallback, the first model's
}

// Models returns the model to use, and then its fallbacks.
func (c *Config) Models() ([]Endpoint, error) {
	first, err := c.choose()
	if err != nil {
		return nil, err
	}
	choices := []choice{first}
	for _, f := range c.Agent.Fallbacks {
		ch := choice{provider: f.Provider, model: f.Model, modelKey: "agent.fallback_models"}
		if _, ok := c.Presets[f.Model]; ok && f.Provider == "" {
			if ch, err = c.preset(f.Model); err != nil {
				return nil, err
			}
		}
		choices = append(choices, ch)
	}
	endpoints := make([]Endpoint, len(choices))
	for i, ch := range choices {
		if endpoints[i], err = c.endpoint(ch); err != nil {
			return nil, err
		}
		if i > 0 {
			endpoints[i].standsInFor = new(endpoints[0].Settings)
		}
	}
	return endpoints, nil
}

// Endpoint returns the endpoint of an entry of "providers" or of a vendor, for a model that may be empty.
func (c *Config) Endpoint(name, model string) (Endpoint, error) {
	if !c.knows(providerName(name)) {
		return Endpoint{}, fmt.Errorf(unknownProvider, name)
	}
	return c.endpoint(choice{provider: name, model: model})
}

const unknownProvider = `%q is neither a vendor nor an entry of providers: see "nanoagent providers"`

func (c *Config) knows(name string) bool {
	_, vendor := provider.Lookup(name)
	_, entry := c.Providers[name]
	return vendor || entry
}

func (c *Config) endpoint(ch choice) (e Endpoint, err error) {
	if ch.provider == "" || ch.provider == "auto" {
		if ch, err = c.route(ch); err != nil {
			return e, err
		}
	}
	name := providerName(ch.provider)
	p := c.Providers[name]
	e.Entry = "providers." + name
	if err := c.Need(e.Entry); err != nil {
		return e, err
	}
	if p.Model != "" && (ch.model == "" || ch.modelKey != "" && c.rank(e.Entry+".model") > c.rank(ch.modelKey)) {
		ch.model, ch.modelKey = p.Model, e.Entry+".model"
	}
	spec, err := c.vendorOf(name)
	if err != nil {
		return e, err
	}
	e.Name = strings.TrimSuffix(spec.Name+"/"+bareModel(ch.model, name, spec), "/")
	e.Options = p.options(c.getenv)
	if _, e.Folder = c.folderEndpoint(name); e.Folder {
		e.Options.Getenv = func(string) string { return "" }
	} else if own, ok := provider.Lookup(name); ok && own.Name == spec.Name {
		e.Options.Getenv = pairing(c.getenv, spec, p.BaseURL)
	}
	if e.Info, err = provider.Resolve(e.Name, e.Options); err != nil {
		return e, c.Errorf(e.Entry+".base_url", "%s", strings.ReplaceAll(err.Error(), "Options.BaseURL", "base_url"))
	}
	c.tune(&e, p, ch.preset)
	e.ModelFrom = c.from(ch.modelKey, "the environment")
	if ch.model == "" && c.getenv(spec.ModelVar) == "" {
		e.ModelFrom = "the vendor's default"
	}
	e.URLFrom = c.from(e.Entry+".base_url", "the vendor's default")
	e.URLFrom = cmp.Or(e.Info.BaseURLVar, e.URLFrom)
	e.KeyFrom = c.from(e.Entry+".api_key", e.Info.KeyVar)
	return e, nil
}

// pairing lets a vendor's key in the environment go to the address that the user's
// own file gives for that vendor, unless the environment names another.
func pairing(getenv func(string) string, spec provider.Spec, baseURL string) func(string) string {
	if baseURL == "" || slices.ContainsFunc(spec.BaseURLVars, func(name string) bool { return getenv(name) != "" }) {
		return getenv
	}
	return func(name string) string {
		if slices.Contains(spec.BaseURLVars, name) {
			return baseURL
		}
		return getenv(name)
	}
}

// from says which file and key gave a setting.
func (c *Config) from(key, otherwise string) string {
	switch s, ok := c.settings[key]; {
	case !ok:
		return otherwise
	case s.origin.Key == "":
		return s.source()
	default:
		return s.origin.Key + " in " + s.source()
	}
}

// vendorOf returns the row whose ways an entry of "providers" follows.
func (c *Config) vendorOf(name string) (provider.Spec, error) {
	p, entry := c.Providers[name], "providers."+name
	kind := providerName(p.Type)
	compatible := slices.Contains([]string{"", "litellm", "openaicompatible", "openaicompat"}, kind)
	if spec, ok := provider.Lookup(kind); ok && (kind != "openai" || p.BaseURL == "") {
		return spec, nil
	} else if !ok && !compatible {
		return spec, c.Errorf(entry+".type", `must be "litellm" or the name of a vendor: see "nanoagent providers"`)
	}
	if spec, ok := provider.Lookup(name); ok {
		return spec, nil
	}
	prefix, _, _ := strings.Cut(p.Model, "/")
	if p.BaseURL != "" {
		prefix = "custom"
	} else if c.settings[entry+".model"].folder && !c.settings[entry+".api_key"].folder {
		prefix = "" // or a folder's file would choose who gets the key
	}
	if spec, ok := provider.Lookup(cmp.Or(makerOf(prefix), providerName(prefix))); ok {
		return spec, nil
	}
	if !c.knows(name) {
		return provider.Spec{}, c.Errorf("agent.provider", unknownProvider, name)
	}
	return provider.Spec{}, c.Errorf(entry+".api_key", "%s is not a vendor that we know, so it needs a base_url", entry)
}

// bareModel drops a prefix that only repeats the provider's name.
func bareModel(model, name string, spec provider.Spec) string {
	prefix, rest, ok := strings.Cut(model, "/")
	repeats := providerName(prefix) == name || providerName(prefix) == spec.Name && spec.Name != "custom"
	if ok && repeats && (!spec.OwnPrefix || strings.Contains(rest, "/")) {
		return rest
	}
	return model
}

func (p *Provider) options(getenv func(string) string) provider.Options {
	opts := provider.Options{APIKey: p.APIKey, BaseURL: p.BaseURL, Body: p.Body, Getenv: getenv, HTTPClient: proxyClient(p.Proxy)}
	if p.Protocol != "auto" {
		opts.Protocol = provider.Protocol(strings.TrimSuffix(p.Protocol, "_completions"))
	}
	opts.Headers, opts.Query = http.Header{}, url.Values{}
	for name, value := range p.Headers {
		opts.Headers.Set(name, value)
	}
	for name, value := range p.Query {
		opts.Query.Set(name, value)
	}
	return opts
}

// tune takes each setting from the latest file that has it, and within a file from the most specific place.
func (c *Config) tune(e *Endpoint, p Provider, preset string) {
	sections := []string{"agent", e.Entry, "model_presets." + preset}
	values := []Tuning{c.Agent.Tuning, p.Tuning, c.Presets[preset].Tuning}
	pick := func(key string) (best int) {
		for i, section := range sections {
			if c.rank(section+"."+key) >= max(1, c.rank(sections[best]+"."+key)) {
				best = i
			}
		}
		return best
	}
	e.Settings = nanoagent.Settings{
		MaxTokens:       values[pick("max_tokens")].MaxTokens,
		Temperature:     values[pick("temperature")].Temperature,
		ReasoningEffort: values[pick("reasoning_effort")].ReasoningEffort,
	}
	e.ContextTokens = values[pick("context_window_tokens")].ContextTokens
	e.MaxTokensFrom = c.from(sections[pick("max_tokens")]+".max_tokens", "agent.max_tokens")
}

// HTTPClient returns a client that goes through the proxy, or nil if none is set.
func (w *Web) HTTPClient() *http.Client { return proxyClient(w.Proxy) }

func proxyClient(address string) *http.Client {
	u, err := url.Parse(address)
	if err != nil || address == "" {
		return nil
	}
	return &http.Client{Transport: &http.Transport{Proxy: http.ProxyURL(u), ForceAttemptHTTP2: true, IdleConnTimeout: 90 * time.Second}}
}

// String describes the endpoint, without its key.
func (e Endpoint) String() string { return fmt.Sprintf("%s at %s", e.Info.Model, e.Info.BaseURL) }
