package cli

import (
	"context"
	"io"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/assistant"
	"github.com/nanoagent/nanoagent/tools/mcp"
)

func (c *call) mcp(ctx context.Context) error {
	cfg, err := c.load()
	if err != nil {
		return err
	}
	tools, err := assistant.Tools(cfg, "")
	if err != nil {
		return err
	}
	in, ok := c.In.(io.ReadCloser)
	if !ok {
		in = io.NopCloser(c.In)
	}
	err = mcp.Serve(ctx, nanoagent.NewRegistry(tools...), in, keepOpen{c.Out}, mcp.ServeOptions{Version: buildVersion(), Logger: c.logger()})
	if ctx.Err() != nil {
		return nil
	}
	return err
}

type keepOpen struct{ io.Writer }

func (keepOpen) Close() error { return nil }
