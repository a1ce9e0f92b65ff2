package cli

import (
	"context"
	"path/filepath"
	"slices"

	"github.com/nanoagent/nanoagent/assistant"
	"github.com/nanoagent/nanoagent/assistant/channel/wechat"
)

func (c *call) login(ctx context.Context) error {
	if c.arg != "wechat" && c.arg != "weixin" {
		return usageError(`only "login wechat" signs in; other platforms and vendors take a token in the config`)
	}
	cfg, err := c.load()
	if err != nil {
		return err
	}
	account, err := assistant.LoginWeChat(ctx, cfg, wechat.Terminal(c.In, c.Out))
	if err != nil {
		return err
	}
	c.say("Signed in.")
	w := cfg.Channels.WeChat
	if w.Token != "" {
		c.note("warning: channels.wechat.token is used in place of this login; remove it")
	}
	if !w.Enabled || !slices.Contains(w.AllowFrom, account.UserID) {
		c.say(`To talk from the account that scanned, put this under "channels" in %s:`, filepath.Join(cfg.Home, "config.json"))
		c.say(`  "wechat": {"enabled": true, "allow_from": [%q], "owners": [%[1]q]}`, account.UserID)
	}
	return nil
}
