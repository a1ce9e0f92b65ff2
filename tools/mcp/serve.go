package mcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/text"
)

// ServeOptions describes a served registry.
type ServeOptions struct {
	Name, Version string // shown to clients; default "nanoagent" and "1"
	Instructions  string // advice for a client's model

	MaxMessageBytes int          // bounds one request; default 16 MiB
	Logger          *slog.Logger // nil logs nothing
}

func (o ServeOptions) limit() int { return cmp.Or(max(o.MaxMessageBytes, 0), defaultMessageBytes) }

// Serve serves tools to one client, which for stdio is on [os.Stdin] and
// [os.Stdout]. At the end of in, it answers the requests that it has read and
// returns nil. When ctx ends, it cancels running tools, waits for them and returns
// the error of ctx. Either way it closes in and out.
//
// Calls go through [nanoagent.Registry.Call], so arguments are validated, and a
// call that needs approval is refused. A tool that returns [nanoagent.Defer]'s
// error fails, since nothing could bring its result. Each request sees the registry as it is then.
func Serve(ctx context.Context, tools *nanoagent.Registry, in io.ReadCloser, out io.WriteCloser, opts ServeOptions) error {
	conn, err := (&sdk.IOTransport{Reader: newCheckedInput(in, opts.limit()), Writer: out, MaxLineLength: opts.limit()}).Connect(ctx)
	if err != nil {
		return err
	}
	// The SDK would wait for a write to a client that has stopped reading.
	defer context.AfterFunc(ctx, func() { out.Close() })()
	return newSDKServer(tools, opts).Run(withCaller(ctx), connected{newDrainingConn(conn)})
}

// Handler is [Serve] over streamable HTTP. It keeps no sessions, so any replica
// can take any request. A tool's context has the values of the request's, and
// ends with it.
//
// It refuses cross-origin requests from browsers, but authenticates no one: wrap
// it in the host's own middleware.
func Handler(tools *nanoagent.Registry, opts ServeOptions) http.Handler {
	server := newSDKServer(tools, opts)
	streamable := sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return server },
		&sdk.StreamableHTTPOptions{Stateless: true, MaxRequestBodyBytes: int64(opts.limit()), Logger: opts.Logger})
	h := checkedBodies(streamable, opts.limit())
	return http.NewCrossOriginProtection().Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h.ServeHTTP(w, r.WithContext(withCaller(r.Context())))
	}))
}

type callerKey struct{}

// withCaller stores ctx in itself, since the SDK passes on its values but not its end.
func withCaller(ctx context.Context) context.Context { return context.WithValue(ctx, callerKey{}, ctx) }

func newSDKServer(tools *nanoagent.Registry, opts ServeOptions) *sdk.Server {
	server := sdk.NewServer(&sdk.Implementation{Name: cmp.Or(opts.Name, "nanoagent"), Version: cmp.Or(opts.Version, "1")},
		&sdk.ServerOptions{Instructions: opts.Instructions, Logger: opts.Logger, Capabilities: &sdk.ServerCapabilities{Tools: &sdk.ToolCapabilities{}}})
	// Answering here, rather than adding each tool, leaves no copy to go stale.
	server.AddReceivingMiddleware(func(next sdk.MethodHandler) sdk.MethodHandler {
		return func(ctx context.Context, method string, req sdk.Request) (sdk.Result, error) {
			if call, ok := req.(*sdk.CallToolRequest); ok {
				return serveCall(ctx, tools, call.Params)
			}
			res, err := next(ctx, method, req)
			if list, ok := res.(*sdk.ListToolsResult); ok && err == nil {
				list.Tools = describe(tools)
			}
			return res, err
		}
	})
	return server
}

func describe(tools *nanoagent.Registry) []*sdk.Tool {
	list := []*sdk.Tool{}
	for _, spec := range tools.Specs() {
		list = append(list, &sdk.Tool{Name: spec.Name, Description: spec.Description, InputSchema: spec.Schema,
			Annotations: &sdk.ToolAnnotations{ReadOnlyHint: spec.ReadOnly, IdempotentHint: spec.Idempotent}})
	}
	return list
}

func serveCall(ctx context.Context, tools *nanoagent.Registry, params *sdk.CallToolParamsRaw) (sdk.Result, error) {
	if !slices.ContainsFunc(tools.Specs(), func(s nanoagent.ToolSpec) bool { return s.Name == params.Name }) {
		return nil, &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: fmt.Sprintf("unknown tool %q", text.Short(params.Name, 100))}
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if caller, ok := ctx.Value(callerKey{}).(context.Context); ok {
		defer context.AfterFunc(caller, cancel)()
	}
	out, err := tools.Call(ctx, params.Name, params.Arguments)
	switch {
	case errors.Is(err, nanoagent.ErrStopped): // the text of an Abort is for the host only
		out.Parts = []nanoagent.Part{nanoagent.Text("the tool ended the call")}
	case errors.Is(err, nanoagent.ErrDeferred):
		out.Parts = []nanoagent.Part{nanoagent.Text("the tool deferred its result, which this server cannot wait for: no result will come, and the tool may have begun its work")}
	case err != nil:
		out.Parts = []nanoagent.Part{nanoagent.Text(fmt.Sprint(err))}
	}
	res := &sdk.CallToolResult{Content: []sdk.Content{}, IsError: err != nil}
	for i, p := range out.Parts {
		switch {
		case p.Kind == nanoagent.PartText:
			res.Content = append(res.Content, &sdk.TextContent{Text: p.Text})
		case p.Kind == nanoagent.PartFile && strings.HasPrefix(p.MediaType, "image/"):
			res.Content = append(res.Content, &sdk.ImageContent{MIMEType: p.MediaType, Data: p.Data})
		case p.Kind == nanoagent.PartFile:
			uri := fmt.Sprintf("nanoagent:%s/%d", params.Name, i)
			res.Content = append(res.Content, &sdk.EmbeddedResource{Resource: &sdk.ResourceContents{URI: uri, MIMEType: p.MediaType, Blob: p.Data}})
		}
	}
	return res, nil
}
