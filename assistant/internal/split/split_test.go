package split_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"

	"github.com/nanoagent/nanoagent/assistant/internal/fence"
	"github.com/nanoagent/nanoagent/assistant/internal/split"
)

func ExampleMarkdown() {
	for _, part := range split.Markdown("Run this:\n```sh\nmake clean\nmake all\nmake install\n```", 32) {
		fmt.Printf("%q\n", part)
	}
	// Output:
	// "Run this:\n```sh\nmake clean\n```"
	// "```sh\nmake all\n```"
	// "```sh\nmake install\n```"
}

func TestSplit(t *testing.T) {
	const family = "👩‍👩‍👧"
	for name, c := range map[string]struct {
		text  string
		limit int
		want  []string
	}{
		"blank":        {" \n", 20, nil},
		"no limit":     {"a\n\nb", 0, []string{"a\n\nb"}},
		"exact":        {strings.Repeat("😀", 10), 20, []string{strings.Repeat("😀", 10)}},
		"two units":    {strings.Repeat("😀", 11), 21, []string{strings.Repeat("😀", 10), "😀"}},
		"paragraphs":   {"one two\n\nthree\nfour five", 20, []string{"one two", "three\nfour five"}},
		"words":        {"alpha beta gamma delta epsilon", 20, []string{"alpha beta gamma ", "delta epsilon"}},
		"sentences":    {"今天天气很好我们出门吧。明天可能下雨记得带伞", 18, []string{"今天天气很好我们出门吧。", "明天可能下雨记得带伞"}},
		"joined emoji": {strings.Repeat(family, 3), 20, []string{family + family, family}},
		"block whole":  {"Some words\n```\na\n\nb\n```", 20, []string{"Some words", "```\na\n\nb\n```"}},
		"inner fence":  {"````\n```\n1234567\n7654321\n```\n````", 26, []string{"````\n```\n1234567\n````", "````\n7654321\n```\n````"}},
		"in a list":    {"- a\n  ~~~\n  123456789\n  987654321\n  ~~~", 30, []string{"- a\n  ~~~\n  123456789\n  ~~~", "  ~~~\n  987654321\n  ~~~"}},
		"left open":    {"```\n123456789\n987654321", 20, []string{"```\n123456789\n```", "```\n987654321\n```"}},
		"mid-line ```": {"type these marks ``` to begin", 20, []string{"type these marks ", "\u200b``` to begin"}},
	} {
		if diff := cmp.Diff(c.want, split.Markdown(c.text, c.limit)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

// FuzzSplit checks that parts fit, close their code blocks, and lose nothing.
func FuzzSplit(f *testing.F) {
	f.Add("intro\n\n```go\n"+strings.Repeat("x := 1\n\n", 20)+"```\nend", uint8(40))
	f.Add("~~~\r\n"+strings.Repeat("😀", 50)+"~~~\r\n~~~\r\n", uint8(17))
	f.Add(strings.Repeat("`", 100)+"\n\xff"+strings.Repeat("e\u0301", 40), uint8(16))
	f.Add("```"+strings.Repeat("info ", 30)+"\ncode\n```", uint8(30))
	f.Fuzz(func(t *testing.T, text string, n uint8) { checkSplit(t, text, max(16, int(n))) })
}

func TestSplitRandomMarkdown(t *testing.T) {
	pieces := []string{"\n", "\n", "\r\n", "\r", " ", "\t", "```", "\n```\n", "~~~", "`", "go", "😀", "字。", "\u200d", "a long run of words", "          "}
	rng := rand.New(rand.NewPCG(1, 2))
	for range 20_000 {
		var text strings.Builder
		for range rng.IntN(40) {
			text.WriteString(pieces[rng.IntN(len(pieces))])
		}
		checkSplit(t, text.String(), 16+rng.IntN(40))
	}
}

func checkSplit(t *testing.T, text string, limit int) {
	defer func() {
		if t.Failed() {
			t.Logf("Split(%q, %d)", text, limit)
		}
	}()
	parts := split.Markdown(text, limit)
	text = strings.ToValidUTF8(text, "\uFFFD")
	for _, part := range parts {
		if len(utf16.Encode([]rune(part))) > limit || strings.TrimSpace(part) == "" || !utf8.ValidString(part) {
			t.Fatalf("bad part %q", part)
		}
		if _, open := scan(part); open && part != text {
			t.Fatalf("part %q leaves a code block open", part)
		}
	}
	rest := []rune(squeeze(strings.Join(parts, "")))
	want, _ := scan(text)
	for _, r := range squeeze(want) {
		i := slices.Index(rest, r)
		if i < 0 {
			t.Fatalf("%q is lost from %q", r, parts)
		}
		rest = rest[i+1:]
	}
	if plain := !strings.ContainsAny(text, "`~"); plain && squeeze(strings.Join(parts, "")) != squeeze(text) {
		t.Fatalf("the parts %q add something", parts)
	}
}

// scan returns text without its fences, and whether it ends inside a block.
func scan(text string) (content string, open bool) {
	marker := ""
	for line := range strings.Lines(text) {
		if m, ok := fence.Opens(line); marker == "" && ok {
			marker = m
		} else if marker != "" && fence.Closes(line, marker) {
			marker = ""
		} else {
			content += line
		}
	}
	return content, marker != ""
}

func squeeze(s string) string { return strings.Join(strings.FieldsFunc(s, unicode.IsSpace), "") }

func BenchmarkSplit(b *testing.B) {
	for name, unit := range map[string]string{"mixed": "Some words, 一些字。\n\n```go\nx := 1\n```\n", "one line": "x", "fences": "```\n"} {
		for _, size := range []int{20_000, 2_000_000} {
			text := strings.Repeat(unit, size/len(unit))
			b.Run(fmt.Sprint(name, "/", size), func(b *testing.B) {
				b.SetBytes(int64(len(text)))
				for b.Loop() {
					split.Markdown(text, 2000)
				}
			})
		}
	}
}
