package assistant

import (
	"context"
	"encoding/json"
	"slices"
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

// mcpTools keeps servers from other people unless they are shared, since they act with the owner's rights.
func (a *Assistant) mcpTools(ctx context.Context, owner string) []nanoagent.Tool {
	var names []string
	for _, s := range a.MCPStatus(ctx) {
		if owner == "" || a.cfg.Tools.MCPServers[s.Name].Shared {
			names = append(names, s.Tools...)
		}
	}
	if names == nil {
		return nil
	}
	return slices.DeleteFunc(a.mcp.Tools(), func(t nanoagent.Tool) bool { return !slices.Contains(names, t.Spec().Name) })
}
