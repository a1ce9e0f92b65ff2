package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nanoagent/nanoagent/provider"
)

// A choice is a model and the provider that serves it. Either may still be open.
type choice struct {
	provider, model string
	modelKey        string // the setting that gave the model
	preset          string
}

func (c *Config) rank(keys ...string) (rank int) {
	for _, key := range keys {
		rank = max(rank, c.settings[key].rank)
	}
	return rank
}

// choose settles between the several ways to name a model: the latest file wins.
func (c *Config) choose() (choice, error) {
	if err := c.Need("agent"); err != nil {
		return choice{}, err
	}
	ch := choice{provider: c.Agent.Provider, model: c.Agent.Model, modelKey: "agent.model"}
	modelRank, providerRank := c.rank("agent.model"), c.rank("agent.provider")
	if name, rank := c.Agent.Preset, c.rank("agent.model_preset"); name != "" && name != "default" && rank >= modelRank {
		preset, err := c.preset(name)
		if err != nil {
			return ch, err
		}
		if providerRank > rank {
			preset.provider = ch.provider
		}
		ch, modelRank, providerRank = preset, rank, max(rank, providerRank)
	}
	latest := max(modelRank, providerRank)
	for _, name := range c.configured() {
		rank := c.rank("providers." + name + ".model")
		if name == defaultProvider {
			rank = max(rank, c.rank("providers.default.base_url"))
		}
		if rank > latest {
			ch.provider, latest, providerRank = name, rank, rank
		}
	}
	if prefix, _, ok := strings.Cut(ch.model, "/"); ok && modelRank > providerRank && c.usable(providerName(prefix)) {
		ch.provider = ""
	}
	if ch.model == "" && ch.provider == "" {
		ch.provider, ch.model, _ = strings.Cut(c.getenv("PROVIDER"), "/")
		ch.model = cmp.Or(c.getenv("MODEL"), ch.model)
	}
	return ch, nil
}

func (c *Config) preset(name string) (choice, error) {
	p, ok := c.Presets[name]
	if !ok {
		return choice{}, c.Errorf("agent.model_preset", "model_presets has no %q", name)
	}
	return choice{p.Provider, p.Model, "model_presets." + name + ".model", name}, c.Need("model_presets." + name)
}

// configured returns the entries of "providers" that hold a key or an address, "default" first.
func (c *Config) configured() []string {
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(c.Providers)), func(name string) bool {
		return c.rank("providers."+name+".api_key", "providers."+name+".base_url", "providers."+name+".type") == 0
	})
	if i := slices.Index(names, defaultProvider); i > 0 {
		names = slices.Insert(slices.Delete(names, i, i+1), 0, defaultProvider)
	}
	return names
}

// usable reports whether the files or the environment have what a provider needs.
func (c *Config) usable(name string) bool {
	spec, _ := provider.Lookup(name)
	return slices.Contains(c.configured(), name) || spec.Local ||
		slices.ContainsFunc(spec.KeyVars, func(v string) bool { return c.getenv(v) != "" })
}

// route finds the provider of a model for which none is named.
func (c *Config) route(ch choice) (choice, error) {
	configured := c.configured()
	prefix, _, slash := strings.Cut(ch.model, "/")
	maker := makerOf(ch.model)
	if _, known := provider.Lookup(providerName(prefix)); known || slash && slices.Contains(configured, providerName(prefix)) {
		maker = providerName(prefix)
	}
	relays := slices.DeleteFunc(slices.Clone(configured), func(name string) bool {
		spec, _ := provider.Lookup(name)
		return !spec.Gateway && c.rank("providers."+name+".base_url") == 0
	})
	switch {
	case slash && slices.Contains(configured, maker):
		ch.provider = maker
	case slices.Contains(configured, defaultProvider):
		ch.provider = defaultProvider
	case c.usable(maker):
		ch.provider = maker
	case len(relays) == 1 && ch.model != "":
		ch.provider = relays[0]
	case len(configured) > 0 && maker != "":
		ch.provider = maker // which will say that it has no key
	case len(configured) == 1:
		ch.provider = configured[0]
	case len(configured) > 1:
		return ch, c.Errorf("agent.provider", "needed, to choose between %s", strings.Join(configured, ", "))
	default:
		return c.routeByEnvironment(ch, maker)
	}
	return ch, nil
}

func (c *Config) routeByEnvironment(ch choice, maker string) (choice, error) {
	name, err := provider.ModelFromEnv(func(name string) string {
		if name == "MODEL" {
			return ch.model
		}
		return c.getenv(name)
	})
	switch {
	case errors.Is(err, provider.ErrNoProvider):
		return ch, fmt.Errorf(`%w; or run "nanoagent init" and fill in %s`, err, filepath.Join(c.Home, "config.json"))
	case err != nil && maker != "":
		ch.provider = maker
		return ch, nil
	}
	ch.provider, ch.model, _ = strings.Cut(name, "/")
	return ch, err
}

// makerOf guesses a vendor from a bare model's name, which is how nanobot's users write them.
func makerOf(model string) string {
	family, _, _ := strings.Cut(strings.ToLower(model), "-")
	return map[string]string{
		"claude": "anthropic", "gpt": "openai", "o": "openai", "gemini": "gemini", "deepseek": "deepseek",
		"qwen": "dashscope", "glm": "zhipu", "kimi": "moonshot", "moonshot": "moonshot", "minimax": "minimax",
		"mistral": "mistral", "grok": "xai", "doubao": "volcengine", "ernie": "qianfan", "step": "stepfun",
	}[strings.TrimRight(family, "0123456789.")]
}
