package engine

import "testing"

func FuzzCursor(f *testing.F) {
	for _, seed := range []string{"", "v1-2-1-1-9f3a", "7", "v1--1-0-0-0", "v1-1-1-2-0", "v1-1-1-1-1 ", "v2-1-1-1-1", "v1-99999999999999999999-0-0-0"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, s string) {
		c, err := parseCursor(s)
		if err == nil && s != "" && (c.String() != s || c.seq < 1 || c.seen < 0 || c.turn < 0) {
			t.Errorf("%q was read as %+v", s, c)
		}
	})
}

func TestDraftShowsNothingAfterAGap(t *testing.T) {
	var d draft
	for _, u := range []Update{{Draft: 1, Offset: 3, Text: "late"}, {Draft: 2, Text: "ab"}, {Draft: 2, Offset: 2, Reasoning: true, Text: "c"},
		{Draft: 2, Offset: 3, Text: "d"}, {Draft: 2, Offset: 9, Text: "gap"}, {Draft: 1, Offset: 4, Text: "other"}} {
		d.grow(u)
	}
	if string(d.text) != "abd" || string(d.reasoning) != "c" {
		t.Errorf("got %q and %q", d.text, d.reasoning)
	}
}
