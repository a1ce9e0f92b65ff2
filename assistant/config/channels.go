package config

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
)

// Channels is the section "channels".
type Channels struct {
	SendProgress  bool     `json:"send_progress" default:"true"`
	SendToolHints bool     `json:"send_tool_hints" default:"true"`
	CLI           CLI      `json:"cli"`
	Telegram      Platform `json:"telegram" rule:"trusted"`
	Discord       Platform `json:"discord" rule:"trusted"`
	WeChat        WeChat   `json:"wechat" alias:"weixin" rule:"trusted"`
}

// Platforms returns the chat platforms by name, enabled or not.
func (c *Channels) Platforms() map[string]Platform {
	return map[string]Platform{"telegram": c.Telegram, "discord": c.Discord, "wechat": c.WeChat.Platform}
}

// Display is what one channel shows while a turn runs. Nil means as in [Channels].
type Display struct {
	SendProgress  *bool `json:"send_progress"`
	SendToolHints *bool `json:"send_tool_hints"`
}

// Shows returns what a channel shows, given its own settings.
func (c *Channels) Shows(own Display) (progress, toolHints bool) {
	return *cmp.Or(own.SendProgress, &c.SendProgress), *cmp.Or(own.SendToolHints, &c.SendToolHints)
}

// CLI is the terminal.
type CLI struct {
	Display
	Enabled bool `json:"enabled" default:"true"`
}

// A Platform is a chat service.
type Platform struct {
	Display
	Enabled     bool   `json:"enabled"`
	Token       string `json:"token" rule:"secret"`
	AllowFrom   List   `json:"allow_from"`
	Owners      List   `json:"owners"` // accounts whose private chats have the main workspace
	GroupPolicy string `json:"group_policy" oneof:"mention open"`
	Streaming   *bool  `json:"streaming"` // nil means true
	BaseURL     string `json:"base_url" rule:"url"`
	Proxy       string `json:"proxy" rule:"url"`
}

// WeChat has more settings than the other platforms, and rarely needs a Token.
type WeChat struct {
	Platform
	CDNURL   string `json:"cdn_base_url" rule:"url"`
	RouteTag ID     `json:"route_tag"`
	Version  string `json:"version"` // of Tencent's plugin, to claim
}

// HTTPClient returns a client that goes through the proxy, or nil if none is set.
func (p *Platform) HTTPClient() *http.Client { return proxyClient(p.Proxy) }

// LockedOut explains the entries of allow_from and owners that do not let in whom they seem to.
func (c *Channels) LockedOut() (warnings []string) {
	platforms := c.Platforms()
	for _, name := range slices.Sorted(maps.Keys(platforms)) {
		p := platforms[name]
		var ids []string
		for _, who := range p.AllowFrom {
			id := accountID(who)
			if ids = append(ids, id); name != "wechat" && id != "*" && strings.Trim(id, "0123456789") != "" {
				warnings = append(warnings, fmt.Sprintf("channels.%s.allow_from has the user name %q, which lets nobody in, since names can change hands: use the account's id", name, who))
			}
		}
		for _, who := range p.Owners {
			if !slices.Contains(ids, accountID(who)) && !slices.Contains(ids, "*") {
				warnings = append(warnings, fmt.Sprintf("channels.%s.owners has %q, who is not let in: add that id to allow_from", name, who))
			}
		}
	}
	return warnings
}

// accountID reads "id" or "id|name".
func accountID(entry string) string {
	id, _, _ := strings.Cut(entry, "|")
	return strings.TrimSpace(id)
}
