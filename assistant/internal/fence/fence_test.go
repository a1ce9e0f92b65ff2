package fence

import "testing"

func TestOpens(t *testing.T) {
	for line, want := range map[string]string{"```go\n": "```", "  ~~~~ a`b": "~~~~", "``": "", "```a```": "", "a ```": ""} {
		if got, ok := Opens(line); got != want || ok != (want != "") {
			t.Errorf("Opens(%q) = %q, %v", line, got, ok)
		}
	}
}

func TestCloses(t *testing.T) {
	for line, want := range map[string]bool{"````\r\n": true, " ````` ": true, "```": false, "````go": false, "~~~~": false} {
		if Closes(line, "````") != want {
			t.Errorf("Closes(%q) is not %v", line, want)
		}
	}
}

func TestTextCannotBreakOut(t *testing.T) {
	if got := Block("a\n```\nb") + Span("`c") + Span("d"); got != "````\na\n```\nb\n````"+"`` `c ``"+"`d`" {
		t.Errorf("got %q", got)
	}
}
