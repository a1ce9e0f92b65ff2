package cli

import (
	"cmp"
	"context"
	"path/filepath"
	"strings"

	"github.com/nanoagent/nanoagent/assistant/config"
	"github.com/nanoagent/nanoagent/assistant/internal/starter"
	"github.com/nanoagent/nanoagent/assistant/nanobot"
)

func (c *call) initHome(context.Context) error {
	cfg, err := c.load()
	if err != nil {
		return err
	}
	created, err := starter.Write(cfg.Home, cfg.Agent.Workspace)
	for _, path := range created {
		c.say("Wrote %s", path)
	}
	if err != nil {
		return err
	}
	if len(created) == 0 {
		c.say("Everything is there already.")
	}
	if _, err := cfg.Models(); err != nil {
		c.say("\nNow put your model's base_url, api_key and model in %s,\nor set a vendor's key such as OPENAI_API_KEY.", filepath.Join(cfg.Home, "config.json"))
	}
	c.say(`"nanoagent doctor" tries the model, and "nanoagent" chats with it.`)
	return nil
}

func (c *call) importHome(ctx context.Context) error {
	// Not the current folder's config, which may well be nanobot's own.
	r, err := nanobot.Import(ctx, c.arg, nanobot.Options{Config: config.Options{File: c.config, Getenv: c.Getenv}, Owners: c.owners})
	if err != nil {
		return err
	}
	c.say("Imported into %s:", r.Home)
	for _, path := range r.Settings {
		c.say("  %s", filepath.Base(path))
	}
	for _, key := range r.Sessions {
		c.say("  session %s (owner: %s)", key.ID, cmp.Or(key.Owner, you))
	}
	c.say("  workspace files: %d, lines of memory: %d, history entries: %d, cron jobs: %d", r.Files, r.Facts, r.History, r.Jobs)
	if r.Unchanged > 0 {
		c.say("  imported before, and left as they are: %d", r.Unchanged)
	}
	c.list("Not carried over:", r.Notes)
	c.list("Worth a look:", r.Advice)
	return nil
}

func (c *call) list(title string, items []string) {
	if len(items) > 0 {
		c.say("\n%s\n  - %s", title, strings.Join(items, "\n  - "))
	}
}
