package termtext

import (
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

func TestClean(t *testing.T) {
	for in, want := range map[string]string{
		"a\tb\r\n你好 👩‍👩‍👧":           "a\tb\n你好 👩‍👩‍👧",
		"\x1b[1;31mred\x1b[0m\x1b(B": "red",
		"\u009b2Ja\x07\x08\x00\x7f":  "a",
		"\x1b]0;title\x07rest":       "0;titlerest",
		"a\u202eb\x1b\nc\x9b":        "ab\nc\uFFFD",
	} {
		if got := Clean(in); got != want {
			t.Errorf("Clean(%q) = %q, want %q", in, got, want)
		}
	}
}

func FuzzClean(f *testing.F) {
	f.Add("a\x1b[", "31mb\x1b\x1b]52;c;\x9c")
	f.Add("\xc2", "\x9b2J")
	f.Fuzz(func(t *testing.T, a, b string) {
		var c Cleaner
		got := c.Clean(a) + c.Clean(b)
		if !utf8.ValidString(got) || strings.ContainsFunc(got, func(r rune) bool { return unicode.IsControl(r) && r != '\n' && r != '\t' }) {
			t.Fatalf("got %q", got)
		}
		if whole := Clean(a + b); utf8.ValidString(a) && got != whole {
			t.Fatalf("in pieces %q, whole %q", got, whole)
		}
	})
}
