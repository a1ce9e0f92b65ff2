package runnertest

import (
	"context"
	"encoding/json"
	"strings"
	"testing"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/providertest"
	"github.com/nanoagent/nanoagent/service"
	"github.com/nanoagent/nanoagent/tools/toolsearch"
)

// Dump returns tools with one whose result is 2 MB long, and that result.
func Dump() (*nanoagent.Registry, string) {
	whole := strings.Repeat("a line of the dump.\n", 100_000)
	return nanoagent.NewRegistry(nanoagent.NewTool("dump", "", func(context.Context, struct{}) (string, error) { return whole, nil })), whole
}

func longResult(t *testing.T, open Open) {
	agent := Agent(t, providertest.Call("dump", "{}"), providertest.Reply("Read."))
	tools, whole := Dump()
	agent.Tools, agent.Limits.ResultBytes = tools, 1000
	r := open(t, agent)
	Send(t, r, key(), "a")
	shown := Follow(t, r, key(), "").Until(func(e service.Event) bool { return e.Message != nil && e.Message.Role == nanoagent.RoleTool }).Message
	Settle(t, r, key())
	stored, err := agent.Session(key()).Messages(t.Context())
	Must(t, err)
	if !shown.Preview || shown.Text != stored[2].Preview || shown.ID != stored[2].ID || stored[2].Text() != whole {
		t.Errorf("a follower got %d bytes with Preview %t, and the log has %d", len(shown.Text), shown.Preview, len(stored[2].Text()))
	}
}

func foundTool(t *testing.T, open Open) {
	catalog, runs := Refund()
	agent := Agent(t, providertest.Call("use_tool", `{"name":"refund","arguments":{"order":7}}`), Echo)
	agent.Tools = nanoagent.NewRegistry(toolsearch.Tools(catalog)...)
	r := open(t, agent)
	Send(t, r, key(), "a")
	wait := Settle(t, r, key()).Pending[0]
	Equal(t, wait.Call, nanoagent.ToolCall{ID: wait.Call.ID, Name: "refund", Args: json.RawMessage(`{"order":7}`)})
	Must(t, r.Resume(t.Context(), key(), nanoagent.Decision{ID: wait.ID, Approve: true, Args: json.RawMessage(`{"order":8}`)}))
	Equal(t, Settle(t, r, key()), service.Status{State: service.StateIdle})
	Equal(t, History(t, r, key())[1], `a assistant refund{"order":7}`)
	Equal(t, runs.Load(), 1)
}
