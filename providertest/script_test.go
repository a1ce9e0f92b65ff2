package providertest_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/providertest"
)

// A witness stands in for a test that is meant to fail.
type witness struct {
	failures string
	cleanup  func()
}

func (*witness) Helper()                             {}
func (w *witness) Cleanup(f func())                  { w.cleanup = f }
func (w *witness) Errorf(format string, args ...any) { w.failures += fmt.Sprintf(format, args...) }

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
		var w witness
		model := providertest.New(&w, providertest.Reply("ok"))
		for _, msgs := range requests {
			_, _ = model.Chat(t.Context(), &nanoagent.Request{Messages: msgs})
		}
		model.Expect("user: hi")
		if w.cleanup(); !strings.Contains(w.failures, want) {
			t.Errorf("the failures lack %q:\n%s", want, w.failures)
		}
	}
}
