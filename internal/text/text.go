// Package text cuts and splits the text that passes to and from a model.
package text

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

// Blank reports whether s is only white space.
func Blank(s string) bool { return strings.TrimSpace(s) == "" }

// Valid replaces invalid UTF-8, which would not survive a trip through JSON.
func Valid(s string) string {
	if utf8.ValidString(s) {
		return s
	}
	return strings.ToValidUTF8(s, "\uFFFD")
}

// Clip keeps at most limit bytes of s, from its head and its tail, and says
// between them how much is missing.
func Clip(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	head := boundary(s, limit*2/3)
	tail := len(s) - limit/3
	for tail < len(s) && !utf8.RuneStart(s[tail]) {
		tail++
	}
	return fmt.Sprintf("%s\n[... truncated: %d of %d bytes cut here ...]\n%s", s[:head], tail-head, len(s), s[tail:])
}

// Head returns the longest prefix of s that fits limit bytes and ends between characters.
func Head(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	return s[:boundary(s, limit)]
}

// Short is Head with an ellipsis where something was cut.
func Short(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	return Head(s, limit) + "…"
}

func boundary(s string, i int) int {
	for i > 0 && !utf8.RuneStart(s[i]) {
		i--
	}
	return i
}

// Matches reports whether s holds every space-separated word of query, ignoring
// case. Words match inside words, since Chinese has no spaces to split at.
func Matches(s, query string) bool {
	if query == "" {
		return true
	}
	s = strings.ToLower(s)
	for word := range strings.FieldsSeq(strings.ToLower(query)) {
		if !strings.Contains(s, word) {
			return false
		}
	}
	return true
}
