package cli

import (
	"context"
	"errors"
)

func (c *call) login(context.Context) error {
	if len(c.args) == 0 || c.args[0] != "wechat" && c.args[0] != "weixin" {
		return usageError(`only "login wechat" signs in; other platforms and vendors take a token in the config`)
	}
	return errors.ErrUnsupported
}
