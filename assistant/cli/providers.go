package cli

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/nanoagent/nanoagent/assistant/config"
	"github.com/nanoagent/nanoagent/provider"
)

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
		e, err := cfg.Endpoint(name, "")
		key := "none"
		if _, named := cfg.Providers[name]; named && err != nil { // others may just lack an address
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
	if c.arg != "" {
		endpoints[0], err = cfg.Endpoint(c.arg, "")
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
