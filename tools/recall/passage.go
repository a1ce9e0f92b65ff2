package recall

import (
	"hash/maphash"
	"iter"
	"regexp"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/nanoagent/nanoagent/internal/facts"
	"github.com/nanoagent/nanoagent/internal/text"
)

const (
	// maxPassageBytes is the longest text that is ranked and quoted whole.
	maxPassageBytes = 1200

	// maxFactBytes is the longest line that forget takes.
	maxFactBytes = 1000 * utf8.UTFMax

	headingBytes = len("[2006-01-02 15:04] assistant: \n")
)

var seed = maphash.MakeSeed()

func hashOf(s string) uint64 { return maphash.String(seed, s) }

// A span is where a passage stands in its text.
type span struct{ start, end int32 }

func (s span) size() int { return int(s.end - s.start) }

// splitPassages cuts s into passages, between words where it can.
func splitPassages(s string) iter.Seq[span] {
	return func(yield func(span) bool) {
		for start := 0; start < len(s); {
			piece := text.Head(s[start:], maxPassageBytes)
			if start+len(piece) < len(s) {
				gap := strings.LastIndexFunc(piece, func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune("。，、；！？", r) })
				if gap > maxPassageBytes/2 {
					_, width := utf8.DecodeRuneInString(piece[gap:])
					piece = piece[:gap+width]
				}
			}
			end := start + max(len(piece), 1)
			if !yield(span{int32(start), int32(end)}) {
				return
			}
			start = end
		}
	}
}

// A quote is a passage as the model is shown it.
type quote struct {
	source string // "user", "assistant", "note" or "fact"
	time   time.Time
	text   string
}

// excerpt returns a passage of whole, unless a forgotten fact is in it or near enough to reach into it.
func excerpt(whole string, at span, forgotten *facts.Forgotten) (s string, ok bool) {
	start, end := int(at.start), int(at.end)
	if forgotten.FoundIn(whole[max(start-maxFactBytes, 0):min(end+maxFactBytes, len(whole))]) {
		return "", false
	}
	s = strings.TrimSpace(whole[start:end])
	if start > 0 {
		s = "…" + s
	}
	if end < len(whole) {
		s += "…"
	}
	return s, true
}

// headingInText finds a line of a text that would pass for the start of another quote.
var headingInText = regexp.MustCompile(`([\r\n])(\[(\d{4}-|undated\]|fact\]))`)

func (q quote) format(zone *time.Location) string {
	body := headingInText.ReplaceAllString(q.text, "$1  $2")
	switch {
	case q.source == sourceFact:
		return "[fact] " + body + "\n"
	case q.time.IsZero():
		return "[undated] " + q.source + ": " + body + "\n"
	}
	return q.time.In(zone).Format("[2006-01-02 15:04] ") + q.source + ": " + body + "\n"
}

// An allowance is how much is still wanted: as many passages as fit both limits.
type allowance struct{ count, bytes int }

// take reports whether a passage fits, and if so counts it.
func (a *allowance) take(at span) bool {
	size := headingBytes + at.size()
	if a.count == 0 || size > a.bytes {
		return false
	}
	a.count, a.bytes = a.count-1, a.bytes-size
	return true
}
