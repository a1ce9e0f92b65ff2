package nanoagent_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/nanoagent/nanoagent"
)

func numberedFacts(from, to int) (page string) {
	for i := from; i < to; i++ {
		page += fmt.Sprintln("- Fact number", i)
	}
	return page
}

func TestFactThatLeftTheViewOfALongPageIsStillForgotten(t *testing.T) {
	const fact = "- Lives in Oslo\n"
	start, later := "## About\n"+numberedFacts(0, 7), numberedFacts(7, 20)
	for place, firstPage := range map[string]string{"memory section": start + fact, "briefing": start} {
		t.Run(place, func(t *testing.T) {
			a, c := remembering(t, nil, "")
			a.Limits.MemoryWindow, a.Limits.MemoryBytes = 50, 200
			for _, page := range []string{firstPage, start + fact, start + fact + later} {
				setFacts(t, a, page)
				talk(t, a.Session(key), 2)
			}
			contains(t, promptOf(c.last()), "Oslo")
			equal(t, c.last().Instructions, c.requests[0].Instructions)

			setFacts(t, a, start+later)
			talk(t, a.Session(key), 1)
			equal(t, strings.Contains(promptOf(c.last()), "Oslo"), false)
		})
	}
}

// Version 1 left a removed fact in the prompt, and quoted it again in a briefing.
func TestFactForgottenUnderVersion1LeavesThePrompt(t *testing.T) {
	a, c := remembering(t, nil, "- Has a cat")
	lease := must(a.Store.Hold(t.Context(), key))
	is(t, lease.Append(t.Context(),
		nanoagent.Record{V: 1, Seq: 1, Checkpoint: &nanoagent.Checkpoint{Memory: "- Has a cat\n- Lives in Oslo"}},
		nanoagent.Record{V: 1, Seq: 2, Begin: true, Messages: ask("Hello"), Memory: new("- Has a cat"),
			Briefing: "<context>\nRemoved from your memory:\n- Lives in Oslo\n</context>"},
		nanoagent.Record{V: 1, Seq: 3, Messages: []nanoagent.Message{nanoagent.Assistant("Hello.")}, End: nanoagent.EndAnswer}), nil)
	is(t, lease.Release(), nil)
	talk(t, a.Session(key), 1)
	contains(t, promptOf(c.last()), "Has a cat")
	equal(t, strings.Contains(promptOf(c.last()), "Oslo"), false)
}
