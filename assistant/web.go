package assistant

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/assistant/config"
	"github.com/nanoagent/nanoagent/tools/web"
)

func webTools(cfg *config.Config, owner string) ([]nanoagent.Tool, error) {
	if !cfg.Tools.Web.Enable {
		return nil, nil
	}
	if err := cfg.Need("tools.web"); err != nil {
		return nil, err
	}
	fetch := web.FetchOptions{Dial: proxyDialer(cfg.Tools.Web.Proxy)}
	for _, network := range cfg.Tools.AllowedNetworks {
		prefix, err := netip.ParsePrefix(network)
		if err != nil {
			return nil, cfg.Errorf("tools.ssrf_whitelist", "%q is not a network such as 100.64.0.0/10", network)
		}
		if owner == "" {
			fetch.Allow = append(fetch.Allow, prefix)
		}
	}
	search := web.Search(searcher(cfg), web.SearchOptions{Count: cfg.Tools.Web.Search.MaxResults})
	return []nanoagent.Tool{search, web.Fetch(fetch)}, nil
}

// searcher returns the engine that cfg names, and no other, since it reads the
// queries. With none named, it is the first that has what it needs.
func searcher(cfg *config.Config) web.Searcher {
	s, client := cfg.Tools.Web.Search, cfg.Tools.Web.HTTPClient()
	needs := map[string]string{"brave": "BRAVE_API_KEY", "tavily": "TAVILY_API_KEY", "searxng": "SEARXNG_BASE_URL"}
	name := strings.ToLower(s.Provider)
	switch {
	case needs[name] != "":
	case name == "" && s.APIKey != "":
		name = "brave"
	case name == "" && s.BaseURL != "":
		name = "searxng"
	default:
		engines := []string{"brave", "tavily", "searxng"}
		i := slices.IndexFunc(engines, func(name string) bool { return cfg.Getenv(needs[name]) != "" })
		if i < 0 {
			return noSearch("BRAVE_API_KEY, TAVILY_API_KEY or SEARXNG_BASE_URL")
		}
		name, s.APIKey, s.BaseURL = engines[i], "", "" // which were for an engine that we lack
	}
	key, address := cmp.Or(s.APIKey, cfg.Getenv(needs[name])), cmp.Or(s.BaseURL, cfg.Getenv(needs[name]))
	switch {
	case name == "searxng" && address != "":
		return web.SearXNG{BaseURL: address, HTTPClient: client}
	case name == "brave" && key != "":
		return web.Brave{APIKey: key, BaseURL: s.BaseURL, HTTPClient: client}
	case name == "tavily" && key != "":
		return web.Tavily{APIKey: key, BaseURL: s.BaseURL, HTTPClient: client}
	}
	return noSearch(needs[name] + ", or change tools.web.search.provider")
}

// noSearch holds what the user has to set.
type noSearch string

func (set noSearch) Search(context.Context, string, int) ([]web.Result, error) {
	return nil, fmt.Errorf("no search engine is set up. The user can set %s. web_fetch works without", string(set))
}
