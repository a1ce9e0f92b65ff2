package main

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/providertest"
)

func TestARestartFinishesTheTurnAndRemembers(t *testing.T) {
	dir := t.TempDir()
	run := func(model nanoagent.ChatFunc, input string) string {
		var out strings.Builder
		if err := chat(t.Context(), model, dir, strings.NewReader(input), &out); err != nil {
			t.Fatal(err)
		}
		return out.String()
	}
	run(providertest.Fail(nanoagent.ErrAuth), "Hello\n")
	want := "user: Hello\n" +
		"assistant: Message 1. You began with \"Hello\".\n" +
		"> assistant: Message 2. You began with \"Hello\".\n> \n"
	if diff := cmp.Diff(want, run(scripted, "Again\n")); diff != "" {
		t.Error(diff)
	}
}
