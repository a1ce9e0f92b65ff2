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
		"[THINK]a[/THINK]b":               {"b", "a"},
		"◁think▷a◁/think▷b":               {"b", "a"},
		"<|channel>thought\na<channel|>b": {"b", "\na"},
		"<|channel|>analysis<|message|>a<|end|><|start|>assistant<|channel|>final<|message|>b": {"b", "a"},
		"[TODO] b": {"[TODO] b", ""},
		" <thin":   {" <thin", ""},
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

func TestUnopenedThink(t *testing.T) {
	for in, want := range map[string]string{
		"Be brief.\n</think>\n\nHi.":                "Hi.",
		"Be brief.</think>Hi.":                      "Hi.",
		"Hm.\n</think>{\"a\":1}":                    `{"a":1}`,
		"Be brief. </think>\n\nHi.":                 "Hi.",
		"No `</think>` yet.\n</think>\nHi.":         "Hi.",
		"Say \"hi.\"</think>Hi.":                    "Hi.",
		"要简短。</think>你好":                            "你好",
		"</mm:think>Hi.":                            "Hi.",
		"Hm.<channel|>Hi.":                          "Hi.",
		"Use `x`.\n</think>\nEnd it with </think>.": "End it with </think>.",
	} {
		if answer, reasoning, found := SplitUnopenedThink(in); !found || answer != want || !strings.HasPrefix(in, reasoning) {
			t.Errorf("SplitUnopenedThink(%q) = %q, %q, %v", in, answer, reasoning, found)
		}
	}
	for _, in := range []string{
		"End it with </think> and go on.", "The tag is `</think>`.", `The tag is "</think>".`,
		"推理以</think>结束。", "It ends with **</think>** always.", "| end |</think>|", "It ends at “</think>”.", "Done. </think> is the tag.",
		"Like this:\n```\nHm.\n</think>\n```\n", "Write <think>\nthen\n</think>\nthen answer.", `{"log":"a</think>b"}`,
	} {
		if answer, _, found := SplitUnopenedThink(in); found || answer != in {
			t.Errorf("SplitUnopenedThink(%q) = %q", in, answer)
		}
	}
}
