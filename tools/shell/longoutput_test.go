package shell

import (
	"strings"
	"testing"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/providertest"
	"github.com/nanoagent/nanoagent/tools/results"
)

func TestTheMiddleOfLongOutputCanBeSearched(t *testing.T) {
	tools := setup(t).tools
	if err := tools.Register(results.Tool()); err != nil {
		t.Fatal(err)
	}
	agent := &nanoagent.Agent{Tools: tools, Provider: providertest.New(t,
		providertest.Call("exec", `{"command":"seq 200000"}`),
		providertest.Call("read_result", `{"id":"call_1","search":"123456"}`),
		providertest.Reply("Found."),
	)}
	res, err := agent.Run(t.Context(), []nanoagent.Message{nanoagent.User("Count.")})
	if err != nil {
		t.Fatal(err)
	}
	if preview, found := res.Messages[1].Preview, res.Messages[3].Text(); !strings.Contains(preview, "Exit code: 0") || !strings.Contains(found, "123457") {
		t.Errorf("the preview is %q, and the search found %q", preview, found)
	}
}
