package rank

import (
	"hash/maphash"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/kljensen/snowball/english"
	"github.com/kljensen/snowball/russian"
	"golang.org/x/text/unicode/norm"
)

// maxStemmedBytes is longer than any word. What is longer is a key or an encoding.
const maxStemmedBytes = 48

// A term is the hash of a word's stem, or of one or two characters of a script without spaces.
type term uint64

var seed = maphash.MakeSeed()

func termOf(s string) term { return term(maphash.String(seed, s)) }

// An analyzer turns text into terms.
type analyzer struct {
	stems map[term]stem // by the word as it was written, since stemming is most of the cost of indexing
}

type stem struct {
	term     term
	minor    bool
	compound bool // it is a name such as getUser, whose parts are terms too
}

// document visits the terms of a document's text.
func (a *analyzer) document(s string, visit func(t term, minor bool)) {
	if a.stems == nil {
		a.stems = map[term]stem{}
	}
	splitRuns(s, func(run string, unspaced bool) {
		if unspaced {
			visitCharacters(run, visit)
		} else {
			a.visitWord(run, visit)
		}
	})
}

// queryTerms returns the distinct terms of a query.
func queryTerms(s string) (major, minor []term) {
	isMajor := map[term]bool{}
	var order []term
	add := func(t term, minor bool) {
		was, seen := isMajor[t]
		if isMajor[t] = was || !minor; !seen {
			order = append(order, t)
		}
	}
	scratch := analyzer{stems: map[term]stem{}} // so that queries do not grow the index
	splitRuns(s, func(run string, unspaced bool) {
		switch characters := []rune(run); {
		case !unspaced:
			scratch.visitWord(run, add)
		case len(characters) == 2 && !isMinorCharacter(characters[0]) && !isMinorCharacter(characters[1]):
			// Two characters alone are one word, and half of it means something else.
			visitCharacters(run, func(t term, _ bool) { add(t, t != termOf(run)) })
		default:
			visitCharacters(run, add)
		}
	})
	for _, t := range order {
		if isMajor[t] {
			major = append(major, t)
		} else {
			minor = append(minor, t)
		}
	}
	return major, minor
}

// splitRuns visits each word of s, and each run of a script that has no spaces.
func splitRuns(s string, visit func(run string, unspaced bool)) {
	s = norm.NFKC.String(s)
	start, unspaced := -1, false
	for i, r := range s {
		if start >= 0 && r >= utf8.RuneSelf && unicode.IsMark(r) {
			continue
		}
		inWord := unicode.IsLetter(r) || unicode.IsDigit(r)
		if start >= 0 && (!inWord || isUnspaced(r) != unspaced) {
			visit(s[start:i], unspaced)
			start = -1
		}
		if start < 0 && inWord {
			start, unspaced = i, isUnspaced(r)
		} else if r >= utf8.RuneSelf && unicode.Is(unicode.So, r) { // such as an emoji
			visit(string(r), false)
		}
	}
	if start >= 0 {
		visit(s[start:], unspaced)
	}
}

// visitCharacters visits each character and each pair of neighbours, which finds words with no dictionary.
func visitCharacters(run string, visit func(t term, minor bool)) {
	previous, previousMinor := -1, false
	for i, r := range run {
		end, minor := i+utf8.RuneLen(r), isMinorCharacter(r)
		// Only in Chinese writing does one character have a meaning.
		visit(termOf(run[i:end]), minor || !unicode.Is(unicode.Han, r))
		if previous >= 0 {
			visit(termOf(run[previous:end]), minor && previousMinor)
		}
		previous, previousMinor = i, minor
	}
}

func (a *analyzer) visitWord(word string, visit func(t term, minor bool)) {
	written := termOf(word)
	s, ok := a.stems[written]
	if !ok {
		s = stemOf(word)
		a.stems[written] = s
	}
	visit(s.term, s.minor)
	for rest := word; s.compound && rest != ""; {
		n := firstPart(rest)
		a.visitWord(rest[:n], visit)
		rest = rest[n:]
	}
}

func stemOf(word string) stem {
	if len(word) > 2*maxStemmedBytes {
		return stem{term: termOf(strings.ToLower(word))}
	}
	folded := fold(word)
	// An abbreviation such as US or IT is not the pronoun.
	abbreviation := len(word) > 1 && word == strings.ToUpper(word)
	s := stem{minor: isMinorWord(folded) && !abbreviation, compound: firstPart(word) < len(word)}
	if base, ok := irregularForms()[folded]; ok {
		folded = base
	}
	switch first, _ := utf8.DecodeRuneInString(folded); {
	case len(folded) > maxStemmedBytes:
	case unicode.Is(unicode.Cyrillic, first):
		folded = russian.Stem(folded, false)
	default:
		folded = english.Stem(folded, false)
	}
	s.term = termOf(folded)
	return s
}

// fold returns a word in lower case, and without the accents of Latin letters.
func fold(word string) string {
	latin := false
	return norm.NFC.String(strings.Map(func(r rune) rune {
		if !unicode.IsMark(r) {
			latin = unicode.Is(unicode.Latin, r)
		} else if latin {
			return -1
		}
		return unicode.ToLower(r)
	}, norm.NFD.String(word)))
}

// firstPart returns the length of the first part of a name such as getUser, HTTPServer or sha256.
func firstPart(name string) int {
	var previous rune
	for i, r := range name {
		rest := name[i+utf8.RuneLen(r):]
		next, _ := utf8.DecodeRuneInString(rest)
		switch {
		case i == 0:
		case unicode.IsDigit(r) != unicode.IsDigit(previous),
			unicode.IsUpper(r) && unicode.IsLower(previous),
			unicode.IsUpper(r) && unicode.IsLower(next) && rest != "s": // URLs is one part
			return i
		}
		previous = r
	}
	return len(name)
}
