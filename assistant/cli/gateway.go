package cli

import (
	"cmp"
	"context"
	"strings"

	"github.com/nanoagent/nanoagent/assistant"
	"github.com/nanoagent/nanoagent/assistant/config"
	"github.com/nanoagent/nanoagent/assistant/gateway"
)

func (c *call) gateway(ctx context.Context) error {
	return c.withAssistant(ctx, func(cfg *config.Config, a *assistant.Assistant) error {
		routes, err := assistant.Routes(cfg)
		if err != nil {
			return err
		}
		c.sayModel(cfg)
		var names []string
		for _, r := range routes {
			names = append(names, r.Channel.Info().Name)
		}
		for _, warning := range cfg.Channels.LockedOut() {
			c.note("warning: %s", warning)
		}
		a.MCPStatus(ctx) // so that the first message need not wait
		c.say("Serving %s, and scheduled jobs. Ctrl-C stops.", cmp.Or(strings.Join(names, ", "), "no chat platform"))
		return runGateway(ctx, a.GatewayOptions(routes...))
	})
}

func runGateway(ctx context.Context, opts gateway.Options) error {
	g, err := gateway.New(opts)
	if err != nil {
		return err
	}
	return g.Run(ctx)
}
