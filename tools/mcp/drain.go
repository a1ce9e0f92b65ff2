package mcp

import (
	"context"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// A drainingConn holds back the end of a client's input until its requests are
// answered. The SDK would cancel them, and write nothing more.
type drainingConn struct {
	sdk.Connection

	mu      sync.Mutex
	changed sync.Cond
	owed    map[jsonrpc.ID]bool
	closed  bool
}

func newDrainingConn(conn sdk.Connection) *drainingConn {
	c := &drainingConn{Connection: conn, owed: map[jsonrpc.ID]bool{}}
	c.changed.L = &c.mu
	return c
}

func (c *drainingConn) Read(ctx context.Context) (jsonrpc.Message, error) {
	msg, err := c.Connection.Read(ctx)
	c.mu.Lock()
	defer c.mu.Unlock()
	if req, ok := msg.(*jsonrpc.Request); ok && req.IsCall() {
		c.owed[req.ID] = true
	}
	for err != nil && len(c.owed) > 0 && !c.closed {
		c.changed.Wait()
	}
	return msg, err
}

func (c *drainingConn) Write(ctx context.Context, msg jsonrpc.Message) error {
	// A client may use an id again once it has the answer, so it is forgotten first.
	// The SDK finishes a write that has begun.
	if resp, ok := msg.(*jsonrpc.Response); ok && resp.ID.IsValid() && !c.settle(resp.ID) {
		return nil
	}
	return c.Connection.Write(ctx, msg)
}

// DropResponse is how the SDK says that the client has cancelled a request.
func (c *drainingConn) DropResponse(id jsonrpc.ID) { c.settle(id) }

// settle forgets a request, and reports whether an answer was owed.
func (c *drainingConn) settle(id jsonrpc.ID) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	defer c.changed.Broadcast()
	defer delete(c.owed, id)
	return c.owed[id]
}

func (c *drainingConn) Close() error {
	c.mu.Lock()
	c.closed = true
	c.changed.Broadcast()
	c.mu.Unlock()
	return c.Connection.Close()
}
