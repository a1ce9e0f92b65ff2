package facts

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"regexp"
	"strconv"
	"unicode"
	"unicode/utf8"
)

// A mark is an entry of an owner's history that says, by a hash alone, that a fact was
// forgotten or has been remembered again. So any Memory keeps it, and Erase removes it.
// Marks are stored: their form, and the way that words are hashed, must not change.
const (
	// MarkWord is in every mark, for SearchHistory to find them by.
	MarkWord = "[fact-hash]"

	forgottenState, rememberedState = "forgotten", "remembered"
)

var markPattern = regexp.MustCompile(`^` + regexp.QuoteMeta(MarkWord) + ` (forgotten|remembered) words=([1-9][0-9]{0,5}) sha256=([0-9a-f]{32})$`)

// A fingerprint stands for a sequence of words.
type fingerprint struct {
	words int
	hash  [16]byte
}

// ForgottenMark returns the history entry that records that line was forgotten, or "" if it has no words.
func ForgottenMark(line string) string { return mark(forgottenState, line) }

// RememberedMark returns the history entry that undoes [ForgottenMark].
func RememberedMark(line string) string { return mark(rememberedState, line) }

func mark(state, line string) string {
	f := splitWords(line).whole()
	if f.words == 0 {
		return ""
	}
	return fmt.Sprintf("%s %s words=%d sha256=%x", MarkWord, state, f.words, f.hash)
}

// Forgotten is a set of forgotten facts. The zero value is empty.
type Forgotten struct {
	isForgotten map[fingerprint]bool
	lengths     map[int]bool // in words
}

// Read takes in an entry of the history, and reports whether it is a mark.
// Entries must come newest first, as SearchHistory returns them.
func (s *Forgotten) Read(entry string) (isMark bool) {
	fields := markPattern.FindStringSubmatch(entry)
	if fields == nil {
		return false
	}
	var f fingerprint
	f.words, _ = strconv.Atoi(fields[2]) // the pattern has checked both
	_, _ = hex.Decode(f.hash[:], []byte(fields[3]))
	if s.isForgotten == nil {
		s.isForgotten, s.lengths = map[fingerprint]bool{}, map[int]bool{}
	}
	if _, hasLaterMark := s.isForgotten[f]; !hasLaterMark {
		s.isForgotten[f], s.lengths[f.words] = fields[1] == forgottenState, true
	}
	return true
}

// Has reports whether line is a forgotten fact.
func (s *Forgotten) Has(line string) bool { return s.isForgotten[splitWords(line).whole()] }

// FoundIn reports whether text holds the words of a forgotten fact in a row, whatever their case and punctuation.
func (s *Forgotten) FoundIn(text string) bool {
	if len(s.lengths) == 0 {
		return false
	}
	w := splitWords(text)
	for n := range s.lengths {
		for first := 0; first+n <= w.count(); first++ {
			if s.isForgotten[w.fingerprint(first, n)] {
				return true
			}
		}
	}
	return false
}

// words are the words of a text in lower case, each followed by a space.
type words struct {
	text   []byte
	bounds []int // the start of each word, and then the end of the text
}

// splitWords takes each symbol, and each character of a script that needs no spaces, as a word of its own.
func splitWords(s string) words {
	w := words{bounds: []int{0}}
	endWord := func() {
		if len(w.text) > w.bounds[w.count()] {
			w.text = append(w.text, ' ')
			w.bounds = append(w.bounds, len(w.text))
		}
	}
	for _, r := range s {
		switch {
		case r >= utf8.RuneSelf && unicode.In(r, unicode.So, unicode.Han, unicode.Hiragana, unicode.Katakana,
			unicode.Hangul, unicode.Thai, unicode.Lao, unicode.Khmer, unicode.Myanmar):
			endWord()
			w.text = utf8.AppendRune(w.text, r)
			endWord()
		case unicode.IsLetter(r) || unicode.IsNumber(r) || unicode.IsMark(r):
			w.text = utf8.AppendRune(w.text, unicode.ToLower(r))
		default:
			endWord()
		}
	}
	endWord()
	return w
}

func (w words) count() int { return len(w.bounds) - 1 }

func (w words) whole() fingerprint { return w.fingerprint(0, w.count()) }

func (w words) fingerprint(first, n int) fingerprint {
	sum := sha256.Sum256(w.text[w.bounds[first]:w.bounds[first+n]])
	return fingerprint{n, [16]byte(sum[:])}
}
