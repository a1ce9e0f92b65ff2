// Package termtext makes text from a model, a tool or a file safe to show in a terminal.
package termtext

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf16"
)

// Clean drops escape sequences, control codes other than line feed and tab, and
// the marks that reorder text. Invalid UTF-8 becomes U+FFFD.
func Clean(s string) string { return new(Cleaner).Clean(s) }

// A Cleaner is [Clean] for text that comes in pieces, which may cut a sequence.
type Cleaner struct{ state state }

type state int

const (
	inText   state = iota
	inEscape       // after ESC
	inCSI          // after ESC [
)

// Clean returns what is safe of the next piece. The payload of a string
// sequence, such as a window title, stays as plain text: dropping it would let
// one that never ends hide the rest.
func (c *Cleaner) Clean(s string) string {
	return strings.Map(func(r rune) rune {
		was := c.state
		c.state = inText
		switch {
		case r == '\x1b':
			c.state = inEscape
		case r == '\u009b', was == inEscape && r == '[', was == inCSI && ' ' <= r && r < '@':
			c.state = inCSI
		case was == inEscape && ' ' < r && r < '0':
			c.state = inEscape
		case was != inText && '0' <= r && r <= '~': // the sequence's last byte
		case r == '\n', r == '\t', !unicode.IsControl(r) && !reorders(r):
			return r
		}
		return -1
	}, s)
}

func reorders(r rune) bool { return '\u202a' <= r && r <= '\u202e' || '\u2066' <= r && r <= '\u2069' }

// Visible spells out, in JSON, the characters that could hide or reorder others.
// Use it where all must be seen, as in arguments to approve: [Clean] would drop some.
func Visible(s string) string {
	var b strings.Builder
	for _, r := range s {
		if r == '\n' || !unicode.In(r, unicode.Cc, unicode.Cf) {
			b.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&b, `\u%04x`, unit)
		}
	}
	return b.String()
}
