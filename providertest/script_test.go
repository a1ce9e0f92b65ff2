package providertest_test

import (
	"strings"
	"testing"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/providertest"
)

func TestScriptFailsTheTest(t *testing.T) {
	hi, call := nanoagent.User("hi"), nanoagent.ToolCall{ID: "1", Name: "f", Args: []byte("{}")}
	asks, result := nanoagent.Assistant("", call), nanoagent.ToolResult(call, "r")
	for want, requests := range map[string][][]nanoagent.Message{
		"0 of the script's 1 steps":  nil,
		"only 1 steps":               {{hi}, {hi}},
		"start with a user":          {{asks, result}},
		"second user message":        {{hi, hi}},
		"blank":                      {{hi, asks, nanoagent.ToolResult(call, "")}},
		`"1" has no result`:          {{hi, asks}},
		"before it has no result":    {{hi, asks, hi}},
		"does not answer":            {{hi, result}},
		"repeated":                   {{hi, asks, result, asks, result}},
		"not a JSON object":          {{hi, nanoagent.Assistant("", nanoagent.ToolCall{ID: "1", Name: "f", Args: []byte("{")}), result}},
		"last request differs (-wan": {{nanoagent.User("ho")}},
	} {
		var v verdict
		model := providertest.New(&v, providertest.Reply("ok"))
		for _, msgs := range requests {
			_, _ = model.Chat(t.Context(), &nanoagent.Request{Messages: msgs})
		}
		model.Expect("user: hi")
		if got := v.end(); !strings.Contains(got, want) {
			t.Errorf("the failures lack %q:\n%s", want, got)
		}
	}
}
