package mcp_test

import (
	"context"
	"fmt"
	"net/http"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/nanoagent/nanoagent"
	pt "github.com/nanoagent/nanoagent/providertest"
	"github.com/nanoagent/nanoagent/tools/mcp"
)

func TestProgressReachesTheStream(t *testing.T) {
	seen := make(chan struct{}, 2)
	server := sdk.NewServer(&sdk.Implementation{Name: "slow", Version: "1"}, nil)
	sdk.AddTool(server, &sdk.Tool{Name: "copy"}, func(ctx context.Context, req *sdk.CallToolRequest, _ struct{}) (*sdk.CallToolResult, any, error) {
		for _, notice := range []*sdk.ProgressNotificationParams{{Progress: 1, Total: 4}, {Progress: 2, Message: "Using s3cret-token"}} {
			notice.ProgressToken = req.Params.GetProgressToken()
			if err := req.Session.NotifyProgress(ctx, notice); err != nil || notice.ProgressToken == nil {
				return nil, nil, err
			}
			select {
			case <-seen:
			case <-ctx.Done():
			}
		}
		return &sdk.CallToolResult{}, nil, nil
	})
	config := overHTTP(t, sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return server }, nil))
	config.Headers = map[string]string{"X-Key": "s3cret-token"}
	_, tools := connect(t, config, mcp.Options{})
	agent := &nanoagent.Agent{Provider: pt.New(t, pt.Call("mcp_s_copy", "{}"), pt.Reply("Done.")), Tools: tools}
	var got []string
	for e, err := range agent.Stream(t.Context(), []nanoagent.Message{nanoagent.User("Copy.")}) {
		if equal(t, err, nil); e.Kind == nanoagent.EventToolProgress {
			got = append(got, e.Text)
			seen <- struct{}{}
		}
	}
	equal(t, fmt.Sprintf("%q", got), `["1 of 4" "Using [header X-Key]"]`)
}

func TestServedToolThatDefersFails(t *testing.T) {
	tools := nanoagent.NewRegistry(nanoagent.NewTool("ask", "", func(context.Context, struct{}) (string, error) {
		return "", nanoagent.Defer(nanoagent.Wait{})
	}))
	_, r := connect(t, overHTTP(t, mcp.Handler(tools, mcp.ServeOptions{})), mcp.Options{})
	has(t, call(t, r, "ask", `{}`), "error: the tool deferred its result, which this server cannot wait for")
}
