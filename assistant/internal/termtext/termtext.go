// Package termtext makes text from a model, a tool or a file safe to show in a terminal.
package termtext

import (
	"strings"
	"unicode"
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
