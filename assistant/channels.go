package assistant

import (
	"context"
	"maps"
	"path/filepath"
	"slices"

	"github.com/nanoagent/nanoagent/assistant/bus"
	"github.com/nanoagent/nanoagent/assistant/channel/discord"
	"github.com/nanoagent/nanoagent/assistant/channel/telegram"
	"github.com/nanoagent/nanoagent/assistant/channel/wechat"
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
			key := ".token"
			if p.Token == "" {
				key = ".enabled"
			}
			return nil, cfg.Errorf("channels."+name+key, "%w", err)
		}
		routes = append(routes, route)
	}
	return routes, nil
}

func newChannel(cfg *config.Config, name string, p config.Platform) (bus.Channel, error) {
	switch name {
	case "telegram":
		return telegram.New(telegram.Options{Token: p.Token, BaseURL: p.BaseURL, HTTPClient: p.HTTPClient()})
	case "discord":
		return discord.New(discord.Options{Token: p.Token, BaseURL: p.BaseURL, HTTPClient: p.HTTPClient()})
	default:
		return wechat.New(wechatOptions(cfg))
	}
}

func wechatOptions(cfg *config.Config) wechat.Options {
	w := cfg.Channels.WeChat
	return wechat.Options{
		Token: w.Token, AccountFile: filepath.Join(cfg.StateDir(), "wechat.json"), BaseURL: w.BaseURL,
		CDNURL: w.CDNURL, RouteTag: string(w.RouteTag), Version: w.Version, HTTPClient: w.HTTPClient(),
	}
}

// LoginWeChat signs in by QR code, and keeps the login where [Routes] finds it.
func LoginWeChat(ctx context.Context, cfg *config.Config, person wechat.Prompter) (wechat.Account, error) {
	if err := cfg.Need("channels.wechat"); err != nil {
		return wechat.Account{}, err
	}
	return wechat.Login(ctx, wechatOptions(cfg), person)
}
