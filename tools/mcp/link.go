package mcp

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// lastHandshake is the last protocol version that begins with "initialize".
const lastHandshake = "2025-11-25"

// A link is one connection to a server. The SDK waits without limit in several
// places, so a link can be cut from below: abort fails all of its I/O.
type link struct {
	ctx   context.Context
	abort context.CancelFunc
	wg    sync.WaitGroup // everything that abort ends

	conn    sdk.Connection
	child   *child // nil over HTTP
	session *sdk.ClientSession
	ended   chan struct{}
	endErr  error // set before ended closes

	calls sync.WaitGroup
	busy  atomic.Int32
}

func (s *server) dial(ctx context.Context, kind transportKind) (*link, error) {
	if kind == overHTTP {
		return s.open(ctx, kind, "")
	}
	// The newest protocol begins with a probe, and on a stream an older server may
	// ignore that or crash. So it is kept for servers that refuse the handshake.
	l, err := s.open(ctx, kind, lastHandshake)
	if answered(err) {
		if l, again := s.open(ctx, kind, ""); again == nil {
			return l, nil
		}
	}
	return l, err
}

func (s *server) open(ctx context.Context, kind transportKind, version string) (*link, error) {
	l := &link{ended: make(chan struct{})}
	l.ctx, l.abort = context.WithCancel(context.Background())
	defer context.AfterFunc(ctx, l.abort)()
	var err error
	if kind == overStdio {
		l.conn, err = s.start(l)
	} else {
		l.conn, err = s.dialHTTP(l, kind)
	}
	if err != nil {
		return nil, l.fail(ctx, err)
	}
	l.onAbort(func() { l.conn.Close() })

	client := sdk.NewClient(&sdk.Implementation{Name: "nanoagent", Version: "1"}, &sdk.ClientOptions{
		Capabilities:                &sdk.ClientCapabilities{}, // no roots, sampling or elicitation
		MultiRoundTrip:              &sdk.MultiRoundTripOptions{Disabled: true},
		ToolListChangedHandler:      func(context.Context, *sdk.ToolListChangedRequest) { s.poke() },
		ProgressNotificationHandler: s.noteProgress,
	})
	client.AddSendingMiddleware(uncached, ownExchange)
	if l.session, err = client.Connect(ctx, connected{l.conn}, &sdk.ClientSessionOptions{ProtocolVersion: version}); err != nil {
		return nil, l.fail(ctx, err)
	}
	l.wg.Go(func() {
		l.endErr = l.session.Wait()
		close(l.ended)
	})
	return l, nil
}

// connected is the [sdk.Transport] of a connection that is already open.
type connected struct{ conn sdk.Connection }

func (c connected) Connect(context.Context) (sdk.Connection, error) { return c.conn, nil }

// uncached keeps the SDK from answering a listing itself: ours also test the server.
func uncached(next sdk.MethodHandler) sdk.MethodHandler {
	return func(ctx context.Context, method string, req sdk.Request) (sdk.Result, error) {
		res, err := next(ctx, method, req)
		if list, ok := res.(*sdk.ListToolsResult); ok {
			list.TTLMs = 0
		}
		return res, err
	}
}

func (l *link) onAbort(f func()) {
	l.wg.Go(func() {
		<-l.ctx.Done()
		f()
	})
}

// close gives the server until grace is over to end in good order.
func (l *link) close(grace time.Duration) {
	defer time.AfterFunc(grace, l.abort).Stop()
	if l.child != nil {
		defer time.AfterFunc(grace/2, l.child.group.Terminate).Stop()
	}
	if l.session != nil {
		l.session.Close() // it closes a child's input, and waits for the end of its output
	}
	if l.child != nil {
		<-l.child.exited
	}
	l.abort()
	l.wg.Wait()
}

// fail ends a link that never came to be used, and returns the reason.
func (l *link) fail(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	l.close(0)
	return l.explain(err)
}

// explain adds the last words of a child to err.
func (l *link) explain(err error) error {
	if l.child != nil {
		if tail := l.child.output.tail(); tail != "" {
			return fmt.Errorf("%w; its output ends: %q", err, tail)
		}
	}
	return err
}

// answered reports whether err is the server's own reply. The SDK gives the same
// type to a request that its transport could not deliver.
func answered(err error) bool {
	const rejected = -32005
	e, ok := errors.AsType[*jsonrpc.Error](err)
	return ok && e.Code != rejected
}
