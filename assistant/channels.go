package assistant

import (
	"errors"
	"maps"
	"slices"

	"github.com/nanoagent/nanoagent/assistant/bus"
	"github.com/nanoagent/nanoagent/assistant/config"
	"github.com/nanoagent/nanoagent/assistant/gateway"
)

// Routes returns the chat platforms that cfg enables. It connects to none of them.
func Routes(cfg *config.Config) (routes []gateway.Route, err error) {
	platforms := cfg.Channels.Platforms()
	for _, name := range slices.Sorted(maps.Keys(platforms)) {
		p := platforms[name]
		if !p.Enabled {
			continue
		}
		if err := cfg.Need("channels." + name); err != nil {
			return nil, err
		}
		route := gateway.Route{
			AllowFrom: p.AllowFrom, Owners: p.Owners, OpenGroups: p.GroupPolicy == "open", NoStreaming: p.Streaming != nil && !*p.Streaming,
		}
		route.Progress, route.ToolHints = cfg.Channels.Shows(p.Display)
		if route.Channel, err = newChannel(cfg, name, p); err != nil {
			return nil, cfg.Errorf("channels."+name+".enabled", "%w", err)
		}
		routes = append(routes, route)
	}
	return routes, nil
}

func newChannel(_ *config.Config, _ string, _ config.Platform) (bus.Channel, error) {
	return nil, errors.ErrUnsupported
}
