package cli

import (
	"cmp"
	"context"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nanoagent/nanoagent/assistant"
	"github.com/nanoagent/nanoagent/assistant/config"
	"github.com/nanoagent/nanoagent/assistant/nanobot"
	"github.com/nanoagent/nanoagent/provider"
)

func (c *call) initHome(context.Context) error {
	cfg, err := c.load()
	if err != nil {
		return err
	}
	created, err := assistant.Init(cfg)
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
	if len(c.args) == 0 {
		return usageError("import needs nanobot's home, such as ~/.nanobot")
	}
	// Not the current folder's config, which may well be nanobot's own.
	r, err := nanobot.Import(ctx, c.args[0], nanobot.Options{Config: config.Options{File: c.config, Getenv: c.Getenv}, Owners: c.owners})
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

func (c *call) providers(context.Context) error {
	cfg, err := c.load()
	if err != nil {
		return err
	}
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(cfg.Providers)), func(name string) bool {
		_, vendor := provider.Lookup(name)
		return vendor
	})
	for _, spec := range provider.Specs() {
		names = append(names, spec.Name)
	}
	var active string
	if models, err := cfg.Models(); err == nil {
		active = models[0].Entry
	}
	rows := [][]string{{"PROVIDER", "BASE URL", "KEY"}}
	for _, name := range names {
		spec, _ := provider.Lookup(name)
		e, _ := cfg.Endpoint(name, "") // one that has no address is listed without
		key := "none"
		if err := cfg.Need("providers." + name); err != nil {
			key = err.Error()
		} else if e.KeyFrom != "" {
			key = "set: " + e.KeyFrom
		} else if len(spec.KeyVars) > 0 {
			key = "none (" + strings.Join(spec.KeyVars, " or ") + ")"
		}
		if active == "providers."+name {
			name += " (in use)"
		}
		rows = append(rows, []string{name, cmp.Or(e.Info.BaseURL, spec.BaseURL, "-"), key})
	}
	return c.table(rows)
}

func (c *call) models(ctx context.Context) error {
	cfg, err := c.load()
	if err != nil {
		return err
	}
	endpoints := make([]config.Endpoint, 1)
	if len(c.args) > 0 {
		endpoints[0], err = cfg.Endpoint(c.args[0], "")
	} else {
		endpoints, err = cfg.Models()
	}
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	names, err := endpoints[0].List(ctx)
	for _, name := range names {
		c.say("%s", name)
	}
	return err
}
