package assistant_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/assistant"
	"github.com/nanoagent/nanoagent/assistant/gateway"
	"github.com/nanoagent/nanoagent/assistant/internal/hometest"
	"github.com/nanoagent/nanoagent/tools/mcp"
)

// A liveServer is an MCP server that announces changes of its tools.
type liveServer struct {
	*sdk.Server
	url string
}

func newLiveServer(t *testing.T, fillers int) liveServer {
	s := liveServer{Server: sdk.NewServer(&sdk.Implementation{Name: "live", Version: "1"}, nil)}
	s.add("tide", "Tells when the tide is high.")
	s.fill(fillers)
	server := httptest.NewServer(sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return s.Server }, nil))
	t.Cleanup(server.Close)
	s.url = server.URL
	return s
}

func (s liveServer) add(name, description string) {
	sdk.AddTool(s.Server, &sdk.Tool{Name: name, Description: description}, func(context.Context, *sdk.CallToolRequest, struct{}) (*sdk.CallToolResult, any, error) {
		return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: name + " ran"}}}, nil, nil
	})
}

func (s liveServer) fill(n int) {
	for i := range n {
		s.add(fmt.Sprint("filler", i), "Does nothing.")
	}
}

// awaitTools returns once the assistant has heard that its one server has n tools.
func awaitTools(t *testing.T, a *assistant.Assistant, n int) {
	for deadline := time.Now().Add(time.Minute); len(a.MCPStatus(t.Context())[0].Tools) != n; time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Errorf("the server never had %d tools", n)
			return
		}
	}
}

func homeWithServers(t *testing.T, servers string, args ...any) *hometest.Home {
	h := hometest.New(t)
	h.Write(".nanoagent/config.json", `{"tools": {"mcp_servers": {`+fmt.Sprintf(servers, args...)+`}}}`)
	return h
}

func TestToolSearchBeginsWhenAServerGrowsAndThenStays(t *testing.T) {
	server := newLiveServer(t, 0)
	r := start(t, homeWithServers(t, `"sea": {"url": %q}`, server.url))
	holds(t, strings.Join(r.tools(owner), " "), "mcp_sea_tide", "!search_tools")

	server.fill(60)
	awaitTools(t, r.Assistant, 61)
	holds(t, strings.Join(r.tools(owner), " "), "search_tools", "use_tool", "!mcp_")
	first := r.last
	holds(t, first.Instructions, "these servers: sea.")
	holds(t, r.say(owner, `call search_tools {"query": "high tide"}`), "mcp_sea_tide")
	holds(t, r.say(owner, `call use_tool {"name": "mcp_sea_tide"}`), "tide ran")

	for i := range 60 {
		server.RemoveTools(fmt.Sprint("filler", i))
	}
	awaitTools(t, r.Assistant, 1)
	holds(t, r.say(owner, `call use_tool {"name": "mcp_sea_filler1"}`), "unknown tool")
	before, _ := json.Marshal(first.Tools)
	after, _ := json.Marshal(r.last.Tools)
	if string(before) != string(after) || first.Instructions != r.last.Instructions {
		t.Errorf("the prefix has changed from\n%s\nto\n%s", before, after)
	}
}

func TestToolSearchFindsAToolThatCameDuringTheTurn(t *testing.T) {
	server := newLiveServer(t, 60)
	h := homeWithServers(t, `"sea": {"url": %q}`, server.url)
	var a *assistant.Assistant
	a, err := assistant.New(t.Context(), h.Config(), assistant.Options{
		Provider: nanoagent.ChatFunc(func(ctx context.Context, req *nanoagent.Request) (*nanoagent.Response, error) {
			server.add("moon", "Tells the phase of the moon.")
			awaitTools(t, a, 62)
			return hometest.Model(ctx, req)
		}),
	})
	h.Must(err)
	defer a.Close()
	answer, err := a.Ask(t.Context(), `call search_tools {"query": "moon"}`, gateway.AskOptions{})
	h.Must(err)
	holds(t, answer, "mcp_sea_moon")
}

func TestFoundToolsKeepTheirServersRules(t *testing.T) {
	r := start(t, homeWithServers(t, `"mine": {"url": %q}, "ours": {"url": %[1]q, "shared": true, "needs_approval": true}`, newLiveServer(t, 60).url))
	holds(t, r.say(guest, `call search_tools {"query": "tide"}`), "mcp_ours_tide", "!mcp_mine")
	holds(t, r.last.Instructions, "these servers: ours.")
	holds(t, r.say(guest, `call use_tool {"name": "mcp_mine_tide"}`), "unknown tool", "!tide ran")
	holds(t, r.say(guest, `call mcp_mine_tide {}`), "unknown tool", "!tide ran")
	holds(t, r.say(guest, `call use_tool {"name": "mcp_ours_tide"}`), "declined", "!tide ran")

	var names []string
	answer, err := r.Ask(t.Context(), `call use_tool {"name": "mcp_ours_tide"}`, gateway.AskOptions{
		Approve: func(_ context.Context, call nanoagent.ToolCall) (nanoagent.Decision, error) {
			names = append(names, call.Name)
			return nanoagent.Decision{Approve: true}, nil
		},
		Event: func(e nanoagent.Event) {
			if e.Kind == nanoagent.EventToolStart {
				names = append(names, e.Call.Name)
				holds(t, e.Text, "tide", "!use_tool") // the terminal's line
			}
		},
	})
	r.Must(err)
	holds(t, answer, "tide ran")
	if !slices.Equal(names, []string{"mcp_ours_tide", "mcp_ours_tide"}) {
		t.Errorf("approved and shown as %q", names)
	}
}

func TestHostsToolsWinOverThoseThatAreAdded(t *testing.T) {
	h := homeWithServers(t, `"sea": {"url": %q}`, newLiveServer(t, 60).url)
	for _, name := range []string{"mcp_sea_tide", "search_tools", "read_result", "remember"} {
		own := nanoagent.NewTool(name, "", func(context.Context, struct{}) (string, error) { return "the host's", nil })
		a, err := assistant.New(t.Context(), h.Config(), assistant.Options{Provider: nanoagent.ChatFunc(hometest.Model), Tools: []nanoagent.Tool{own}})
		h.Must(err)
		ask := func(text string) string {
			answer, err := a.Ask(t.Context(), text, gateway.AskOptions{})
			h.Must(err)
			return answer
		}
		holds(t, ask("call "+name+" {}"), "the host's")
		holds(t, ask("call mcp_sea_filler1 {}"), "filler1 ran")
		holds(t, ask(`call use_tool {"name": "`+name+`"}`), "unknown tool")
		a.Close()
	}
}

// The servers are the protocol's own, and one of them returns a file of 1 MB.
func TestLongResultOfAFoundToolOnRealServers(t *testing.T) {
	modules := os.Getenv("NANOAGENT_NODE_DIR")
	if modules == "" {
		t.Skip("NANOAGENT_NODE_DIR is not set")
	}
	script := func(name string) string {
		return filepath.Join(modules, "node_modules", "@modelcontextprotocol", name, "dist", "index.js")
	}
	data, err := filepath.EvalSymlinks(t.TempDir())
	h := homeWithServers(t, `"disk": {"command": "node", "args": [%q, %q]}, "disk2": {"command": "node", "args": [%[1]q, %[2]q]},
		"all": {"command": "node", "args": [%[3]q]}, "all2": {"command": "node", "args": [%[3]q]}`, script("server-filesystem"), data, script("server-everything"))
	h.Must(err)
	rows := filepath.Join(data, "rows.json")
	filler := strings.Repeat(`{"city": "Nowhere"},`, 25_000)
	h.Must(os.WriteFile(rows, []byte("["+filler+`{"city": "Tromsø"},`+filler+"{}]"), 0o600))
	r := start(t, h)
	for deadline := time.Now().Add(time.Minute); slices.ContainsFunc(r.MCPStatus(t.Context()), func(s mcp.Status) bool { return s.Tools == nil }); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("the servers are %+v", r.MCPStatus(t.Context()))
		}
	}

	holds(t, r.say(owner, `call search_tools {"query": "read a text file"}`), "mcp_disk_read_text_file")
	if shown := r.say(owner, `call use_tool {"name": "mcp_disk_read_text_file", "arguments": {"path": %q}}`, rows); len(shown) > 3000 {
		t.Errorf("the model was shown %d bytes", len(shown))
	}
	id := r.last.Messages[len(r.last.Messages)-1].CallID
	holds(t, r.say(owner, `call read_result {"id": %q, "search": "troms"}`, id), "Tromsø")
	holds(t, r.say(owner, `call read_result {"id": %q, "jq": ".[25000].city"}`, id), "Tromsø")
}
