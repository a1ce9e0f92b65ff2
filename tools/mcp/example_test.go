package mcp_test

import (
	"context"
	"fmt"
	"log"
	"net/http/httptest"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/tools/mcp"
)

func Example() {
	ctx := context.Background()
	ping := nanoagent.NewTool("ping", "Answers pong.", func(context.Context, struct{}) (string, error) { return "pong", nil })
	server := httptest.NewServer(mcp.Handler(nanoagent.NewRegistry(ping), mcp.ServeOptions{}))
	defer server.Close()

	client := mcp.Connect(ctx, mcp.Config{"game": {URL: server.URL}}, mcp.Options{})
	defer client.Close()
	if err := client.Err(); err != nil {
		log.Print(err) // the other servers' tools still work
	}
	tools := nanoagent.NewRegistry()
	if err := client.Attach(tools); err != nil {
		log.Print(err)
	}

	out, err := tools.Call(ctx, "mcp_game_ping", nil)
	fmt.Println(out.Text(), err)
	// Output: pong <nil>
}
