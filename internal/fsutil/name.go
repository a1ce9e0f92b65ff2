package fsutil

import (
	"crypto/sha256"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/nanoagent/nanoagent/internal/text"
)

const (
	maxName   = 160 // leaves room for an extension under the usual limit of 255
	emptyName = "%"
)

var windowsDevice = regexp.MustCompile(`^(con|prn|aux|nul|com\d|lpt\d)$`)

// Name returns a file name that no other key has, even where the file system
// ignores case or normalizes Unicode. It holds no dot, so an extension may follow.
// Small letters, digits, "-", "_" and Chinese characters stand for themselves,
// and other bytes become %xx. A name that would be too long ends in a hash.
func Name(key string) string {
	if key == "" {
		return emptyName
	}
	var b strings.Builder
	for i := 0; i < len(key) && b.Len() <= maxName; {
		r, size := utf8.DecodeRuneInString(key[i:])
		if plain(r) && (i > 0 || !windowsDevice.MatchString(key)) {
			b.WriteRune(r)
			i += size
		} else {
			fmt.Fprintf(&b, "%%%02x", key[i])
			i++
		}
	}
	if b.Len() > maxName {
		return fmt.Sprintf("%s~%x", text.Head(b.String(), 48), sha256.Sum256([]byte(key)))
	}
	return b.String()
}

func plain(r rune) bool {
	return 'a' <= r && r <= 'z' || '0' <= r && r <= '9' || r == '-' || r == '_' || 0x4e00 <= r && r <= 0x9fff
}

// Key undoes [Name]. It fails on a name that is [Hashed], or that Name does not make.
func Key(name string) (key string, ok bool) {
	if name == emptyName {
		return "", true
	}
	key, err := url.PathUnescape(name)
	return key, err == nil && Name(key) == name
}

// Hashed reports whether name ends in the hash of a key too long to spell out.
func Hashed(name string) bool {
	_, hash, _ := strings.Cut(name, "~")
	return len(hash) == 2*sha256.Size
}
