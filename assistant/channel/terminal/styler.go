package terminal

import (
	"regexp"
	"strings"

	"github.com/nanoagent/nanoagent/assistant/internal/fence"
)

const (
	bold  = "\x1b[1m"
	dim   = "\x1b[2m"
	cyan  = "\x1b[36m"
	reset = "\x1b[0m"

	// maxHeld bounds how far the styler waits for a mark to close.
	maxHeld = 400
)

var (
	headingMark = regexp.MustCompile(`^#{1,6} +`)
	bulletMark  = regexp.MustCompile(`^( *)[-*+] `)
)

// A styler turns streamed Markdown into styled text. It holds back only what it
// cannot yet tell the meaning of, and a mark that never closes stays as written.
type styler struct {
	plain bool

	held    string
	inLine  bool   // the line's start has been dealt with
	marker  string // of the open code block
	base    string // the line's own style
	lastOut byte
}

func (s *styler) write(piece string) string { return s.run(piece, false) }
func (s *styler) end() string               { return s.run("", true) }

func (s *styler) run(piece string, final bool) string {
	if s.plain {
		return piece
	}
	var out strings.Builder
	for s.held += piece; s.held != ""; {
		// A decision rests on at most maxHeld bytes, however the text was cut up.
		line, _, whole := strings.Cut(s.held[:min(len(s.held), maxHeld)], "\n")
		step := s.inline
		if !s.inLine {
			step = s.lineStart
		}
		text, used, ok := step(line, whole || final || len(s.held) >= maxHeld)
		if !ok {
			break
		}
		out.WriteString(text)
		s.held = s.held[used:]
	}
	if final && s.base != "" {
		out.WriteString(reset)
	}
	return out.String()
}

// lineStart and inline return the output for the first used bytes of line. ok is
// false if that depends on more, which can come only while known is false.
func (s *styler) lineStart(line string, known bool) (out string, used int, ok bool) {
	rest := strings.TrimLeft(line, " \t\r")
	mayBeFence := strings.HasPrefix(rest, "```") || strings.HasPrefix(rest, "~~~")
	if !known && (mayBeFence || strings.Trim(rest, "#`~-*+ ") == "") {
		return "", 0, false
	}
	s.inLine, s.lastOut = true, ' '
	marker, opens := fence.Opens(line)
	switch {
	case s.marker != "" && fence.Closes(line, s.marker):
		s.marker = ""
		return dim + line + reset, len(line), true
	case s.marker != "":
	case opens:
		s.marker, s.base = marker, dim
		return dim, 0, true
	case headingMark.MatchString(line):
		s.base = bold
		return bold, len(headingMark.FindString(line)), true
	case bulletMark.MatchString(line):
		m := bulletMark.FindStringSubmatch(line)
		return m[1] + "• ", len(m[0]), true
	}
	return "", 0, true
}

func (s *styler) inline(line string, known bool) (out string, used int, ok bool) {
	if line == "" { // the line feed
		if out = "\n"; s.base != "" {
			out = reset + out
		}
		s.inLine, s.base = false, ""
		return out, 1, true
	}
	if used = strings.IndexAny(line, "*`"); used < 0 || s.marker != "" {
		used = len(line)
	}
	if used == 0 {
		return s.span(line, known)
	}
	s.lastOut = line[used-1]
	return line[:used], used, true
}

// span deals with the run of asterisks or backticks that line begins with.
func (s *styler) span(line string, known bool) (out string, used int, ok bool) {
	rest := strings.TrimLeft(line, line[:1])
	mark := line[:len(line)-len(rest)]
	inner, _, closed := strings.Cut(rest, mark)
	style := cyan
	if mark[0] == '*' {
		style = bold
	}
	// As in 2**3 and a ** b, which are not emphasis.
	literal := style == bold && rest != "" && (mark != "**" || rest[0] == ' ' || isWordByte(s.lastOut))
	if !literal && !closed && !known {
		return "", 0, false
	}
	s.lastOut = mark[0]
	if literal || !closed || style == bold && strings.HasSuffix(inner, " ") {
		return mark, len(mark), true
	}
	return style + inner + reset + s.base, len(inner) + 2*len(mark), true
}

func isWordByte(b byte) bool {
	return '0' <= b && b <= '9' || 'a' <= b|0x20 && b|0x20 <= 'z' || b == ')' || b == '/'
}
