package mcp

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/nanoagent/nanoagent"
)

// call runs a tool. It tries a second time only if the first never reached the server.
func (s *server) call(ctx context.Context, name string, args json.RawMessage) ([]nanoagent.Part, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(s.client.ctx, func() { cancel(errClosed) })()
	for retried := false; ; retried = true {
		l, changed, err := s.acquire(ctx)
		if err != nil {
			return nil, fmt.Errorf("the tool did not run: %w", err)
		}
		e := &exchange{method: "tools/call"}
		params := &sdk.CallToolParams{Name: name, Arguments: args}
		s.withProgress(ctx, params, func() {
			_, err = l.session.CallTool(e.in(ctx), params)
			l.busy.Add(-1)
			l.calls.Done()
		})
		if raw := e.result(); raw != nil {
			return s.result(raw)
		} else if err == nil {
			return nil, s.wrap(errors.New("the tool ran, but the reply has no result"))
		}
		if reply, ok := errors.AsType[*jsonrpc.Error](err); ok && len(reply.Data) > 0 {
			err = fmt.Errorf("%w: %s", err, reply.Data) // often which argument was wrong
		}
		if !errors.Is(ctx.Err(), context.Canceled) {
			s.poke() // see whether it still lives
		}
		switch err = s.wrap(cmp.Or(e.refusal(), context.Cause(ctx), err)); {
		case e.sent.Load() && answered(err):
			return nil, err
		case e.sent.Load():
			return nil, fmt.Errorf("the outcome is unknown: the tool may have run, and the call was not repeated: %w", err)
		case retried:
			return nil, fmt.Errorf("the tool did not run: %w", err)
		}
		s.await(ctx, changed)
	}
}
