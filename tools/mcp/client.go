package mcp

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/nanoagent/nanoagent"
)

const defaultMessageBytes = 16 << 20

var (
	errClosed     = errors.New("the client is closed")
	errConnecting = errors.New("still connecting")
)

// Options holds what all the servers of a [Client] share.
type Options struct {
	// NeedsApproval is asked before each call, with the server's own name for the
	// tool. Nil means that no call needs approval.
	NeedsApproval func(server, tool string, args json.RawMessage) bool

	// ConnectTimeout bounds one attempt to start a server and list its tools. Default 30s.
	ConnectTimeout time.Duration

	// CloseTimeout is how long a server may take to end before it is killed or
	// cut off. Default 2s.
	CloseTimeout time.Duration

	// MaxMessageBytes bounds one message from a server, and its whole list of
	// tools. Default 16 MiB. Raising it also lets a message hold more JSON values.
	MaxMessageBytes int

	// HTTPClient is for OAuth or private certificates. A Timeout on it would cut
	// long calls. The default honours the proxy variables.
	HTTPClient *http.Client

	// Logger gets failures, and at level Debug each child's stderr. Nil logs nothing.
	Logger *slog.Logger
}

// A Client keeps connections to MCP servers. It is safe for concurrent use.
type Client struct {
	opts    Options
	names   []string  // of all configured servers, sorted
	servers []*server // those not disabled, sorted

	ctx  context.Context // ends at Close
	stop context.CancelCauseFunc
	wg   sync.WaitGroup

	mu       sync.Mutex
	tools    map[string]*tool
	attached map[*nanoagent.Registry]map[string]*tool // what each now holds of ours
}

// Connect connects to all servers at once, and returns when each has listed its
// tools or failed, or when ctx ends. One server's failure is no reason to do
// without the rest, so there is no error: see [Client.Err]. Servers that are
// late or down are tried until [Client.Close], which the caller must call.
func Connect(ctx context.Context, config Config, opts Options) *Client {
	opts.ConnectTimeout = cmp.Or(max(opts.ConnectTimeout, 0), 30*time.Second)
	opts.CloseTimeout = cmp.Or(max(opts.CloseTimeout, 0), 2*time.Second)
	opts.MaxMessageBytes = cmp.Or(max(opts.MaxMessageBytes, 0), defaultMessageBytes)
	opts.Logger = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	c := &Client{opts: opts, names: slices.Sorted(maps.Keys(config)), attached: map[*nanoagent.Registry]map[string]*tool{}}
	c.ctx, c.stop = context.WithCancelCause(context.Background())
	var settled []chan struct{}
	for _, name := range c.names {
		if !config[name].Disabled {
			s := newServer(c, name, config[name].clone())
			c.servers, settled = append(c.servers, s), append(settled, s.changed)
		}
	}
	for _, s := range c.servers {
		c.wg.Go(s.run)
	}
	for _, done := range settled {
		select {
		case <-done:
		case <-ctx.Done():
		}
	}
	return c
}

// Close ends calls in flight and all connections, within about
// [Options.CloseTimeout]. When it returns, every child and its process group is
// gone, and on Linux also what left that group. The tools stay registered, and fail. The error is always nil.
func (c *Client) Close() error {
	c.stop(errClosed)
	c.wg.Wait()
	return nil
}

// Tools returns the tools as they are now, sorted by name. They outlast a
// reconnection, but only [Client.Attach] follows changes to the list.
func (c *Client) Tools() []nanoagent.Tool {
	c.mu.Lock()
	defer c.mu.Unlock()
	var tools []nanoagent.Tool
	for _, name := range slices.Sorted(maps.Keys(c.tools)) {
		tools = append(tools, c.tools[name].FuncTool)
	}
	return tools
}

// Attach adds the tools to r and keeps them current until [Client.Detach]. Many
// registries can share a client. A server never replaces a tool that r has from
// elsewhere: its own is left out, and the error names it.
func (c *Client) Attach(r *nanoagent.Registry) error {
	if r == nil {
		return errors.New("mcp: cannot attach to a nil Registry")
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.attached[r] == nil {
		c.attached[r] = map[string]*tool{}
	}
	return update(r, c.attached[r], c.tools)
}

// Detach removes the tools from r, and forgets it.
func (c *Client) Detach(r *nanoagent.Registry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if held, ok := c.attached[r]; ok {
		_ = update(r, held, nil) // only adding can fail
		delete(c.attached, r)
	}
}

// publish replaces the tools of s everywhere.
func (c *Client) publish(s *server, tools map[string]*tool) {
	c.mu.Lock()
	if maps.Equal(s.tools, tools) {
		c.mu.Unlock()
		return
	}
	s.tools, c.tools = tools, map[string]*tool{}
	for _, s := range c.servers {
		maps.Copy(c.tools, s.tools)
	}
	var err error
	for r, held := range c.attached {
		err = cmp.Or(update(r, held, c.tools), err)
	}
	c.mu.Unlock()
	if err != nil {
		s.log.Warn("MCP tool left out", "error", err)
	}
}

// update takes r, and the record of what it holds, to want.
func update(r *nanoagent.Registry, held, want map[string]*tool) error {
	var gone []string
	var added []nanoagent.Tool
	for name, t := range held {
		if want[name] != t {
			gone = append(gone, name)
		}
	}
	for name, t := range want {
		if held[name] != t {
			added = append(added, t.FuncTool)
		}
	}
	clear(held)
	maps.Copy(held, want)
	if r.Replace(gone, added...) == nil {
		return nil
	}
	// A name is taken, which must cost only that tool.
	errs := []error{r.Replace(gone)}
	for _, t := range added {
		if err := r.Register(t); err != nil {
			errs = append(errs, fmt.Errorf("mcp: %w", err))
			delete(held, t.Spec().Name)
		}
	}
	return errors.Join(errs...)
}

// A Status is the state of one server.
type Status struct {
	Name string

	// Err is nil while the server is connected, and otherwise says why it is not.
	Err error

	// Tools holds our names for its tools, sorted. They stay while the server is
	// down, since a change of tools would void the vendor's prompt cache.
	Tools []string

	// Skipped explains each tool that cannot be used, and each name in
	// EnabledTools or DisabledTools that matches nothing.
	Skipped []error
}

// Status describes the servers that are not disabled, sorted by name.
func (c *Client) Status() []Status {
	var list []Status
	for _, s := range c.servers {
		s.mu.Lock()
		status := Status{Name: s.name, Err: s.err, Skipped: slices.Clone(s.skipped)}
		s.mu.Unlock()
		c.mu.Lock()
		status.Tools = slices.Sorted(maps.Keys(s.tools))
		c.mu.Unlock()
		list = append(list, status)
	}
	return list
}

// Err joins all the errors of [Client.Status]. It is nil if every server is
// connected and no tool was skipped.
func (c *Client) Err() error {
	var errs []error
	for _, s := range c.Status() {
		errs = append(append(errs, s.Err), s.Skipped...)
	}
	return errors.Join(errs...)
}
