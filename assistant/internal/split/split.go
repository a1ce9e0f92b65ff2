// Package split cuts Markdown into messages of a length that a platform takes.
package split

import (
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/nanoagent/nanoagent/assistant/internal/fence"
	"github.com/nanoagent/nanoagent/internal/text"
)

const (
	minLimit = 16

	// guard keeps a piece of a cut line from being read as a fence.
	guard = "\u200b"
)

// Markdown cuts a text into parts of at most limit UTF-16 units, none of them
// blank. It keeps a paragraph or code block whole if that fits a part, and
// otherwise cuts between lines, then between words or sentences. A code block
// that is cut is closed and opened again. A limit of 0 means none, and one
// below 16 means 16.
func Markdown(markdown string, limit int) []string {
	markdown = text.Valid(markdown)
	if text.Blank(markdown) {
		return nil
	}
	if limit <= 0 || Units(markdown) <= limit {
		return []string{markdown}
	}
	p := packer{limit: max(limit, minLimit)}
	for rest := markdown; rest != ""; {
		if marker, ok := fence.Opens(firstLine(rest)); ok {
			rest = p.code(rest, marker)
		} else {
			rest = p.paragraph(rest)
		}
	}
	p.flush()
	return p.parts
}

// A packer fills one part after another.
type packer struct {
	limit int
	parts []string
	part  strings.Builder
	used  int

	opening, closing string // of the code block being cut
}

// paragraph packs s up to its first blank line or fence, and returns the rest.
func (p *packer) paragraph(s string) (rest string) {
	end := 0
	for line := range strings.Lines(s) {
		if _, ok := fence.Opens(line); ok {
			break
		}
		if end += len(line); text.Blank(line) {
			break
		}
	}
	if !p.whole(s[:end]) {
		p.lines(s[:end])
	}
	return s[end:]
}

// code packs the block that s begins with, and returns the rest.
func (p *packer) code(s, marker string) (rest string) {
	opening := firstLine(s)
	body, end := len(opening), len(opening)
	for line := range strings.Lines(s[body:]) {
		if end += len(line); fence.Closes(line, marker) {
			break
		}
		body = end
	}
	block := s[:end]
	closing := opening[:strings.Index(opening, marker)] + marker + "\n"
	if body == end { // the model left it open
		block = strings.TrimSuffix(block, "\n") + "\n" + closing
	}
	frame := Units(opening) + Units(closing)
	switch {
	case p.whole(block):
	case frame > p.limit/2: // no room for code between such fences
		p.lines(s[:end])
	default:
		if p.used+frame+min(Units(firstLine(s[len(opening):body])), p.limit/4)+2 > p.limit {
			p.flush()
		}
		p.write(opening)
		p.opening, p.closing = opening, closing
		p.lines(s[len(opening):body])
		p.closeCode()
		p.opening, p.closing = "", ""
	}
	return s[end:]
}

// whole packs s uncut, if any part can hold it.
func (p *packer) whole(s string) bool {
	n := Units(strings.TrimRight(s, "\r\n"))
	if n > p.limit {
		return false
	}
	if p.used+n > p.limit {
		p.flush()
	}
	p.write(s)
	return true
}

func (p *packer) lines(s string) {
	reserve := Units(p.closing) + 1 // for a guard
	full := p.limit - Units(p.opening) - reserve
	for line := range strings.Lines(s) {
		n := Units(line)
		room := p.limit - p.used - reserve
		if n > room && (n <= full || room < p.limit/4) {
			p.flush()
			room = full
		}
		for n > room {
			piece := line[:cut(line, room)]
			p.writeText(piece)
			p.flush()
			line, n, room = line[len(piece):], n-Units(piece), full
		}
		p.writeText(line)
	}
}

// writeText writes a line, or a piece of one, that must not act as a fence.
func (p *packer) writeText(s string) {
	_, acts := fence.Opens(s)
	if p.closing != "" {
		acts = fence.Closes(s, strings.TrimSpace(p.closing))
	}
	if acts {
		p.write(guard)
	}
	p.write(s)
}

func (p *packer) write(s string) {
	p.part.WriteString(s)
	p.used += Units(s)
}

func (p *packer) closeCode() {
	if p.closing != "" && !strings.HasSuffix(p.part.String(), "\n") {
		p.write("\n")
	}
	p.write(p.closing)
}

func (p *packer) flush() {
	p.closeCode()
	if part := strings.Trim(p.part.String(), "\r\n"); !text.Blank(part) {
		p.parts = append(p.parts, part)
	}
	p.part.Reset()
	p.used = 0
	p.write(p.opening)
}

// cut returns where to cut a line so that its head takes at most room units.
func cut(line string, room int) int {
	var hard, letter, word, used int
	var prev rune
	for i, r := range line {
		hard = i
		if used > room/2 && !joins(prev, r) {
			if letter = i; unicode.IsSpace(prev) || strings.ContainsRune("。！？；，、", prev) {
				word = i
			}
		}
		if used += utf16.RuneLen(r); used > room {
			break
		}
		prev = r
	}
	for _, at := range []int{word, letter, hard} {
		if at > 0 {
			return at
		}
	}
	_, size := utf8.DecodeRuneInString(line)
	return size
}

// joins reports whether two runes show as one character, as accents and emoji do.
func joins(a, b rune) bool {
	const joiner, firstTone, lastTone = '\u200d', 0x1f3fb, 0x1f3ff
	return a == joiner || b == joiner || unicode.IsMark(b) || firstTone <= b && b <= lastTone
}

func firstLine(s string) string {
	for line := range strings.Lines(s) {
		return line
	}
	return ""
}

// Units returns the length of s in UTF-16, as platforms count.
func Units(s string) (n int) {
	for _, r := range s {
		n += utf16.RuneLen(r)
	}
	return n
}
