package mcp

import (
	"context"
	"encoding/json"
	"sync"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// An exchange rides in a request's context, and learns from the transport the
// things that the SDK does not tell.
type exchange struct {
	method string

	// sent is whether the server may have acted on the request.
	sent atomic.Bool

	// raw is the result as it came. The SDK's reading of one rounds numbers,
	// shuffles properties, and fails whole for one odd tool or piece of content.
	raw atomic.Pointer[json.RawMessage]

	// refused is why the transport would not read the reply. The SDK reports only that a stream ended.
	refused atomic.Pointer[error]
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

// ownExchange keeps an exchange from the requests that the SDK adds to a call, such as a listing.
func ownExchange(next sdk.MethodHandler) sdk.MethodHandler {
	return func(ctx context.Context, method string, req sdk.Request) (sdk.Result, error) {
		if exchangeOf(ctx).method != method {
			ctx = new(exchange).in(ctx)
		}
		return next(ctx, method, req)
	}
}

// keep holds msg's result, if it has one.
func (e *exchange) keep(msg jsonrpc.Message) {
	if resp, ok := msg.(*jsonrpc.Response); ok && resp.Error == nil {
		e.raw.CompareAndSwap(nil, &resp.Result)
	}
}

// result returns what was kept, or nil.
func (e *exchange) result() json.RawMessage {
	if raw := e.raw.Load(); raw != nil {
		return *raw
	}
	return nil
}

// refusal returns why the reply was not read, or nil.
func (e *exchange) refusal() error {
	if err := e.refused.Load(); err != nil {
		return *err
	}
	return nil
}

// A keepingConn keeps results for a transport that has one stream for them all.
// Streamable HTTP cannot be wrapped so: the SDK needs its unexported methods.
type keepingConn struct {
	sdk.Connection
	waiting sync.Map // jsonrpc.ID to *exchange
}

func (c *keepingConn) Write(ctx context.Context, msg jsonrpc.Message) error {
	if req, ok := msg.(*jsonrpc.Request); ok && req.IsCall() {
		c.waiting.Store(req.ID, exchangeOf(ctx))
		context.AfterFunc(ctx, func() { c.waiting.Delete(req.ID) }) // it may never be answered
	}
	return c.Connection.Write(ctx, msg)
}

func (c *keepingConn) Read(ctx context.Context) (jsonrpc.Message, error) {
	msg, err := c.Connection.Read(ctx)
	if resp, ok := msg.(*jsonrpc.Response); ok {
		found, _ := c.waiting.LoadAndDelete(resp.ID)
		if e, ok := found.(*exchange); ok {
			e.keep(resp)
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
