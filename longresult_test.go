package nanoagent_test

import (
	"testing"

	"github.com/nanoagent/nanoagent"
	pt "github.com/nanoagent/nanoagent/providertest"
)

// turnWithPreview is a turn from another conversation, whose call has the id call_1.
func turnWithPreview(turnID, whole string) []nanoagent.Message {
	call := nanoagent.ToolCall{ID: "call_1", Name: "dump", Args: []byte("{}")}
	result := nanoagent.ToolResult(call, whole)
	result.Preview = `see "call_1"`
	return append(withID(turnID, "go"), nanoagent.Assistant("", call), result, nanoagent.Assistant("ok"))
}

func TestRewindInsideAnAppendKeepsEarlierResults(t *testing.T) {
	model := pt.New(t, pt.Together(pt.Call("read", `{"id":"call_1"}`), pt.Call("read", `{"id":"later"}`)), pt.Reply("ok"))
	s := newAgent(model, reader()).Session(key)
	later := turnWithPreview("2", "rewound")
	later[1].Parts[0].Call.ID, later[2].CallID = "later", "later"
	is(t, s.Append(t.Context(), append(turnWithPreview("1", "kept"), later...)), nil)
	is(t, s.Rewind(t.Context(), "2"), nil)
	res := must(s.Run(t.Context(), ask("again")))
	equal(t, res.Messages[1].Text(), "4")
	contains(t, res.Messages[2].Text(), "no result has the id")
}

func TestPreviewFollowsItsCallToANewID(t *testing.T) {
	s := newAgent(pt.New(t), reader()).Session(key)
	is(t, s.Append(t.Context(), turnWithPreview("1", "first")), nil)
	is(t, s.Append(t.Context(), turnWithPreview("2", "second")), nil)
	second := must(s.Messages(t.Context()))[6]
	equal(t, second.CallID == "call_1", false)
	equal(t, second.Preview, `see "`+second.CallID+`"`)
}
