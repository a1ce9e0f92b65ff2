package assistant

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/assistant/config"
	"github.com/nanoagent/nanoagent/tools/mcp"
)

// mcpWait is how long the first turn waits for servers. Later ones join at later turns.
const mcpWait = 10 * time.Second

func mcpConfig(cfg *config.Config) (mcp.Config, error) {
	servers := mcp.Config{}
	for name, s := range cfg.Tools.MCPServers {
		if s.Disabled {
			continue
		}
		if err := cfg.Need("tools.mcp_servers." + name); err != nil {
			return nil, err
		}
		servers[name] = mcp.Server{
			Type: s.Type, Command: s.Command, Args: s.Args, Dir: s.Dir, Env: s.Env, URL: s.URL, Headers: s.Headers,
			EnabledTools: s.EnabledTools, DisabledTools: s.DisabledTools, ToolTimeout: float64(s.Seconds),
		}
	}
	return servers, nil
}

// connect starts the MCP servers when they are first needed. It returns nil if there are none.
func (a *Assistant) connect(ctx context.Context) *mcp.Client {
	a.connecting.Do(func() {
		if len(a.servers) > 0 {
			ctx, cancel := context.WithTimeout(ctx, mcpWait)
			defer cancel()
			a.mcp = mcp.Connect(ctx, a.servers, mcp.Options{Logger: a.log, NeedsApproval: func(server, _ string, _ json.RawMessage) bool {
				return a.cfg.Tools.MCPServers[server].NeedsApproval
			}})
		}
	})
	return a.mcp
}

// MCPStatus describes the configured MCP servers, connecting to them if no turn has yet.
func (a *Assistant) MCPStatus(ctx context.Context) []mcp.Status {
	if client := a.connect(ctx); client != nil {
		return client.Status()
	}
	return nil
}

// mayUse keeps servers from other people unless they are shared, since they act with the owner's rights.
func (a *Assistant) mayUse(server string, guest bool) bool {
	return !guest || a.cfg.Tools.MCPServers[server].Shared
}

// mcpCatalog returns the catalogue of Owner "", or the one for everyone else. A tool of the host's wins by name.
func (a *Assistant) mcpCatalog(guest bool) *toolCatalog {
	source := func(ctx context.Context) []nanoagent.Tool {
		allowed := map[string]bool{}
		for _, s := range a.MCPStatus(ctx) {
			for _, name := range s.Tools {
				allowed[name] = a.mayUse(s.Name, guest)
			}
		}
		if len(allowed) == 0 {
			return nil
		}
		for _, spec := range a.base.Tools.Specs() {
			delete(allowed, spec.Name)
		}
		return slices.DeleteFunc(a.mcp.Tools(), func(t nanoagent.Tool) bool { return !allowed[t.Spec().Name] })
	}
	return newToolCatalog(source, a.base.Limits.ContextTokens, a.log)
}

// addMCPTools gives tools those of the owner's servers, and returns what the instructions should say of them.
func (a *Assistant) addMCPTools(ctx context.Context, tools *nanoagent.Registry, owner string) (instructions string) {
	catalog, guest := a.ownCatalog, owner != ""
	if guest {
		catalog = a.guestCatalog
	}
	listed, large := catalog.current(ctx)
	// If the host has tools with the names of the search's, the model gets the whole list after all.
	if !large || tools.Register(catalog.search...) != nil {
		if err := tools.Register(listed...); err != nil {
			a.log.Warn("the MCP tools are left out", "error", err)
		}
		return ""
	}
	servers := slices.DeleteFunc(slices.Sorted(maps.Keys(a.servers)), func(name string) bool { return !a.mayUse(name, guest) })
	return "\nsearch_tools finds the tools of these servers: " + strings.Join(servers, ", ") + "."
}
