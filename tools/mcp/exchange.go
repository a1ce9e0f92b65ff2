package mcp

import (
	"context"
	"encoding/json"
	"sync"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// An exchange rides in a request's context, and learns from the transport two
// things that the SDK does not tell.
type exchange struct {
	// sent is whether the server may have acted on the request.
	sent atomic.Bool

	// With keep set, the result is kept as it came. The SDK's reading of a list of
	// tools rounds numbers, shuffles properties and fails whole for one bad entry.
	keep   bool
	mu     sync.Mutex
	raw    json.RawMessage
	bodies []*recorder // over streamable HTTP, which hold raw somewhere
}

type exchangeKey struct{}

func (e *exchange) in(ctx context.Context) context.Context {
	return context.WithValue(ctx, exchangeKey{}, e)
}

func exchangeOf(ctx context.Context) *exchange {
	if e, ok := ctx.Value(exchangeKey{}).(*exchange); ok {
		return e
	}
	return new(exchange)
}

// result returns what was kept, or nil.
func (e *exchange) result() json.RawMessage {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, body := range e.bodies {
		if raw := body.result(); raw != nil {
			return raw
		}
	}
	return e.raw
}

// A keepingConn keeps results for a transport that has one stream for them all.
// Streamable HTTP cannot be wrapped so: the SDK needs its unexported methods.
type keepingConn struct {
	sdk.Connection
	waiting sync.Map // jsonrpc.ID to *exchange
}

func (c *keepingConn) Write(ctx context.Context, msg jsonrpc.Message) error {
	if req, ok := msg.(*jsonrpc.Request); ok && req.IsCall() {
		if e := exchangeOf(ctx); e.keep {
			c.waiting.Store(req.ID, e)
		}
	}
	return c.Connection.Write(ctx, msg)
}

func (c *keepingConn) Read(ctx context.Context) (jsonrpc.Message, error) {
	msg, err := c.Connection.Read(ctx)
	if resp, ok := msg.(*jsonrpc.Response); ok {
		found, _ := c.waiting.LoadAndDelete(resp.ID)
		if e, ok := found.(*exchange); ok {
			e.mu.Lock()
			e.raw = resp.Result
			e.mu.Unlock()
		}
	}
	return msg, err
}

// decode returns nil if data is not a message.
func decode(data []byte) jsonrpc.Message {
	if msg, err := jsonrpc.DecodeMessage(data); err == nil {
		return msg
	}
	return nil
}
