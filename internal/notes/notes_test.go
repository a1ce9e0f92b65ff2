package notes

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestReadUsesWhatIsUsable(t *testing.T) {
	for reply, want := range map[string]Notes{
		`{"summary":"s","history":{"what":"x","n":2},"remember":["a"]}`:    {Summary: "s", History: "n: 2\nwhat: x", Remember: []string{"a"}},
		`{"summary":["s","t"],"remember":"a\nb","forget":null,"mood":"?"}`: {Summary: "s\nt", Remember: []string{"a", "b"}},
		`{"summary":"s","history":7,"remember":"[\"a\"]","forget":false}`:  {Summary: "s", Remember: []string{"a"}},
		`{"summary":"s","remember":{"city":"Oslo"}}`:                       {Summary: "s", Remember: []string{"city: Oslo"}},
		"Here you are:\n```json\n{\"summary\":\"s\"}\n```":                 {Summary: "s"},
	} {
		got, err := Read(reply)
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Errorf("%s: %v\n%s", reply, err, diff)
		}
	}
	for _, reply := range []string{`{"history":"h"}`, `{"summary":" "}`, `{"summary":"cut`, "Sure!"} {
		if _, err := Read(reply); err == nil {
			t.Errorf("%s passed for notes", reply)
		}
	}
}
