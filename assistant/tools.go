package assistant

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/proxy"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/assistant/config"
	"github.com/nanoagent/nanoagent/tools/files"
	"github.com/nanoagent/nanoagent/tools/shell"
	"github.com/nanoagent/nanoagent/tools/web"
)

// Tools returns the default tools that need no chat and no model: read_file,
// write_file, edit_file, list_dir, exec, web_search and web_fetch, less those that
// cfg turns off. It makes the owner's workspace if need be.
//
// What cfg loosens, it loosens for Owner "" alone.
func Tools(cfg *config.Config, owner string) ([]nanoagent.Tool, error) {
	if err := cfg.Need("tools.exec", "tools.ssrf_whitelist"); err != nil {
		return nil, err
	}
	workspace := Workspace(cfg, owner)
	if err := os.MkdirAll(workspace, 0o700); err != nil {
		return nil, err
	}
	rules := files.Options{
		Workspace: workspace, Readable: []string{cfg.SkillsDir()}, Deny: private(cfg, owner),
		Unrestricted: owner == "" && !cfg.Tools.RestrictToWorkspace,
	}
	local, errFiles := fileTools(cfg, rules)
	exec, errExec := execTool(cfg, owner, rules)
	remote, errWeb := webTools(cfg, owner)
	return slices.Concat(local, exec, remote), errors.Join(errFiles, errExec, errWeb)
}

// private lists what no tool of the owner's may reach.
func private(cfg *config.Config, owner string) []string {
	deny := append([]string{cfg.Home}, cfg.Files...)
	for _, file := range cfg.Files {
		if target, err := filepath.EvalSymlinks(file); err == nil && target != file {
			deny = append(deny, target)
		}
	}
	if owner != "" {
		deny = append(deny, cfg.Agent.Workspace)
	}
	return deny
}

func fileTools(cfg *config.Config, rules files.Options) ([]nanoagent.Tool, error) {
	if !cfg.Tools.File.Enable {
		return nil, nil
	}
	tools, err := files.New(rules)
	return slices.DeleteFunc(tools, func(t nanoagent.Tool) bool {
		return !slices.Contains([]string{"read_file", "write_file", "edit_file", "list_dir"}, t.Spec().Name)
	}), err
}

func execTool(cfg *config.Config, owner string, rules files.Options) ([]nanoagent.Tool, error) {
	exec := cfg.Tools.Exec
	// With no sandbox, other people could approve their own way into the config.
	if !exec.Enable || owner != "" && shell.Check() != nil {
		return nil, nil
	}
	opts := shell.Options{
		Workspace: rules.Workspace, Readable: rules.Readable, Deny: rules.Deny, Unrestricted: rules.Unrestricted,
		Timeout: cmp.Or(time.Duration(exec.Seconds)*time.Second, 24*time.Hour), PathAppend: filepath.SplitList(exec.PathAppend),
	}
	if owner == "" {
		opts.Ports, opts.AnyPort = exec.Ports, exec.AnyPort
	}
	if exec.NeedsApproval {
		opts.Approval = shell.ApproveAlways
	} else if exec.Unconfined {
		opts.Approval = shell.ApproveNever
	}
	for _, name := range envKeys(cfg, owner) {
		if value := cfg.Getenv(name); value != "" {
			opts.Env = append(opts.Env, name+"="+value)
		}
	}
	tool, err := shell.New(opts)
	return []nanoagent.Tool{tool}, err
}

func envKeys(cfg *config.Config, owner string) []string {
	if owner != "" {
		return nil
	}
	return cfg.Tools.Exec.EnvKeys
}

func webTools(cfg *config.Config, owner string) ([]nanoagent.Tool, error) {
	if !cfg.Tools.Web.Enable {
		return nil, nil
	}
	if err := cfg.Need("tools.web"); err != nil {
		return nil, err
	}
	fetch := web.FetchOptions{Dial: socksDialer(cfg.Tools.Web.Proxy)}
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

// socksDialer returns nil for any other kind of proxy.
func socksDialer(address string) func(context.Context, string, string) (net.Conn, error) {
	u, err := url.Parse(address)
	if err != nil || !strings.HasPrefix(u.Scheme, "socks5") {
		return nil
	}
	dialer, _ := proxy.FromURL(u, proxy.Direct)
	if d, ok := dialer.(proxy.ContextDialer); ok {
		return d.DialContext
	}
	return nil
}

// searcher returns the engine that cfg names, or else one that the environment has a key for.
func searcher(cfg *config.Config) web.Searcher {
	s, client := cfg.Tools.Web.Search, cfg.Tools.Web.HTTPClient()
	brave, tavily, searxng := cfg.Getenv("BRAVE_API_KEY"), cfg.Getenv("TAVILY_API_KEY"), cfg.Getenv("SEARXNG_BASE_URL")
	switch name := strings.ToLower(s.Provider); {
	case name == "tavily" && cmp.Or(s.APIKey, tavily) != "":
		return web.Tavily{APIKey: cmp.Or(s.APIKey, tavily), BaseURL: s.BaseURL, HTTPClient: client}
	case (name == "searxng" || name == "" && s.APIKey == "") && s.BaseURL != "":
		return web.SearXNG{BaseURL: s.BaseURL, HTTPClient: client}
	case (name == "brave" || name == "") && cmp.Or(s.APIKey, brave) != "":
		return web.Brave{APIKey: cmp.Or(s.APIKey, brave), BaseURL: s.BaseURL, HTTPClient: client}
	case brave != "":
		return web.Brave{APIKey: brave, HTTPClient: client}
	case tavily != "":
		return web.Tavily{APIKey: tavily, HTTPClient: client}
	case searxng != "":
		return web.SearXNG{BaseURL: searxng, HTTPClient: client}
	}
	return noSearch{}
}

type noSearch struct{}

func (noSearch) Search(context.Context, string, int) ([]web.Result, error) {
	return nil, errors.New("no search engine is set up. The user can set BRAVE_API_KEY, TAVILY_API_KEY or SEARXNG_BASE_URL. web_fetch works without")
}
