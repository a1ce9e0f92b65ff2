// Package redact applies a function on whole texts to a text that comes in pieces.
package redact

import (
	"strings"
	"unicode/utf8"
)

// A Stream releases filtered text as soon as no later piece can change it.
type Stream struct {
	holdBack int
	filter   func(string) (string, error)

	held    []byte
	nextTry int // the length of held at which a cut is tried again
}

// NewStream returns a stream for a filter that needs to see at most holdBack bytes
// in one piece. With a nil filter it releases nothing.
func NewStream(holdBack int, filter func(string) (string, error)) *Stream {
	return &Stream{holdBack: holdBack, filter: filter}
}

// Write takes the next piece, and returns the filtered text that it releases. The rest is
// never released, nor is anything after an error: the caller filters the whole text at its end.
func (s *Stream) Write(piece string) string {
	if s.filter == nil {
		return ""
	}
	s.held = append(s.held, piece...)
	if len(s.held) <= max(s.holdBack, s.nextTry) {
		return ""
	}
	held := string(s.held)
	released, cut, err := s.release(held)
	if err != nil {
		s.filter = nil
		return ""
	}
	s.held = append(s.held[:0], held[cut:]...)
	s.nextTry = len(s.held) + len(s.held)/8 // so that the work stays linear even if no cut is ever found
	return released
}

// release filters the start of held, up to a cut that no match crosses. A match that
// begins before the cut lies wholly in held, so the two sides then filter as the whole does.
func (s *Stream) release(held string) (released string, cut int, err error) {
	if cut = s.cutPoint(held); cut == 0 {
		return "", 0, nil
	}
	var filtered [3]string
	for i, text := range []string{held, held[:cut], held[cut:]} {
		if filtered[i], err = s.filter(text); err != nil {
			return "", 0, err
		}
	}
	if filtered[0] != filtered[1]+filtered[2] {
		return "", 0, nil
	}
	return filtered[1], cut, nil
}

// cutPoint prefers the end of a word, since a pattern may depend on where words end.
func (s *Stream) cutPoint(held string) int {
	const longestWord = 32 // beyond it, the language may have no spaces
	cut := len(held) - s.holdBack
	if space := strings.LastIndexAny(held[:cut], " \n"); space >= 0 || cut < longestWord {
		return space + 1
	}
	for cut > 0 && !utf8.RuneStart(held[cut]) {
		cut--
	}
	return cut
}
