// Package untrusted marks text that a stranger wrote, so that a model takes it as data.
package untrusted

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"
	"unicode"
)

var tagLike = regexp.MustCompile(`(?i)<([\s/]*untrusted)`)

// Tag puts s in a tag that is named after its hash. So s cannot hold the closing tag, and the same text
// gives the same result, which lets the loop notice a model that repeats itself. Valid text never grows.
func Tag(s string) string {
	s = tagLike.ReplaceAllString(strings.Map(visible, s), "[$1")
	sum := sha256.Sum256([]byte(s))
	return fmt.Sprintf("<untrusted-%[1]x>\n%[2]s\n</untrusted-%[1]x>", sum[:8], s)
}

// visible drops terminal controls, and the tag characters that a model reads but a person cannot see.
func visible(r rune) rune {
	if unicode.IsControl(r) && r != '\n' && r != '\t' || r >= 0xE0000 && r <= 0xE007F {
		return -1
	}
	return r
}
