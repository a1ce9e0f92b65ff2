package text

import (
	"strings"
	"testing"
	"unicode/utf8"
)

func TestClip(t *testing.T) {
	s := "头" + strings.Repeat("中", 100) + "尾"
	for limit := 12; limit < 40; limit++ {
		got := Clip(s, limit)
		if !utf8.ValidString(got) || !strings.HasPrefix(got, "头") || !strings.HasSuffix(got, "尾") || !strings.Contains(got, "truncated") {
			t.Errorf("Clip(%d) = %q", limit, got)
		}
	}
}

func TestThink(t *testing.T) {
	for in, want := range map[string][2]string{
		"<think>a < b</think>\n\nyes":     {"yes", "a < b"},
		"\n <think></think>x<think>y":     {"x<think>y", ""},
		"<think>never closed </thi":       {"", "never closed </thi"},
		"Use <think>x</think> to reason.": {"Use <think>x</think> to reason.", ""},
		" <thin":                          {" <thin", ""},
	} {
		for size := 1; size <= len(in); size++ {
			if got := splitBy(in, size); got != want {
				t.Errorf("%q in pieces of %d: got %q, want %q", in, size, got, want)
			}
		}
	}
}

func splitBy(s string, size int) (got [2]string) {
	var t ThinkSplitter
	add := func(answer, reasoning string) { got[0], got[1] = got[0]+answer, got[1]+reasoning }
	for ; s != ""; s = s[min(size, len(s)):] {
		add(t.Write(s[:min(size, len(s))]))
	}
	add(t.Flush())
	return got
}

func FuzzThink(f *testing.F) {
	f.Add(" <think>a<</think> b", uint8(2))
	f.Fuzz(func(t *testing.T, s string, size uint8) {
		if a, r := SplitThink(s); splitBy(s, int(size)+1) != [2]string{a, r} {
			t.Errorf("pieces give %q, the whole %q and %q", splitBy(s, int(size)+1), a, r)
		}
	})
}

func TestOnlyToolCalls(t *testing.T) {
	for in, want := range map[string]bool{
		"\n<tool_call>{}</tool_call>\n<tool_call>{}</tool_call>": true,
		`<tool_call>{"name":`:                    true,
		"<tool_call> is the tag that Qwen uses.": false,
		"<tool_call>{}</tool_call> is a call.":   false,
		"":                                       false,
	} {
		if OnlyToolCalls(in) != want {
			t.Errorf("OnlyToolCalls(%q) = %v", in, !want)
		}
	}
}
