package terminal

import (
	"fmt"
	"io"
	"strings"

	"github.com/rivo/uniseg"

	"github.com/nanoagent/nanoagent/assistant/internal/termtext"
	"github.com/nanoagent/nanoagent/internal/text"
)

const (
	prompt = "> "
	indent = "  "
)

// A screen keeps output above the line being typed.
type screen struct {
	out   io.Writer
	err   error                      // of the last write
	size  func() (width, height int) // nil if out is not a terminal
	color bool

	editor *editor // nil while nothing is being read
	quiet  bool    // show no prompt unless something has been typed

	pending strings.Builder // the unfinished line of output, while the prompt is in its way
	midLine bool
	drawn   bool
	above   int // rows of the prompt above the cursor
}

func (s *screen) interactive() bool { return s.size != nil }

func (s *screen) write(str string) {
	if s.interactive() {
		str = strings.ReplaceAll(str, "\n", "\r\n")
	}
	if str != "" {
		_, s.err = io.WriteString(s.out, str)
	}
}

func (s *screen) prompting() bool { return s.editor != nil && (!s.quiet || s.editor.line != "") }

func (s *screen) setQuiet(quiet bool) {
	if s.quiet != quiet {
		s.quiet = quiet
		s.refresh()
	}
}

// print shows text that is already safe.
func (s *screen) print(str string) {
	s.pending.WriteString(str)
	if !s.prompting() || strings.Contains(str, "\n") {
		s.refresh()
	}
}

func (s *screen) endLine() {
	if rest := s.pending.String(); rest == "" && s.midLine || rest != "" && !strings.HasSuffix(rest, "\n") {
		s.print("\n")
	}
}

// markdown shows a whole message that is already clean.
func (s *screen) markdown(message string) {
	if text.Blank(message) {
		return
	}
	st := styler{plain: !s.color}
	s.endLine()
	s.print(st.write(strings.Trim(message, "\n")) + st.end() + "\n")
}

// note shows one faint line.
func (s *screen) note(line string) {
	if line = strings.ReplaceAll(termtext.Clean(line), "\n", " "); s.color {
		line = dim + line + reset
	}
	s.endLine()
	s.print(line + "\n")
}

// refresh takes the prompt away, shows what output it can, and puts the prompt back.
func (s *screen) refresh() {
	var b strings.Builder
	if s.drawn {
		b.WriteString("\r" + cursor(s.above, 'A') + "\x1b[J")
	}
	ready, rest := s.pending.String(), ""
	if s.drawn = s.prompting(); s.drawn {
		end := strings.LastIndexByte(ready, '\n') + 1
		ready, rest = ready[:end], ready[end:]
	}
	s.pending.Reset()
	s.pending.WriteString(rest)
	if b.WriteString(ready); ready != "" {
		s.midLine = !strings.HasSuffix(ready, "\n")
	}
	if s.drawn {
		if s.midLine {
			b.WriteString("\n")
		}
		s.midLine = false
		b.WriteString(s.drawPrompt())
	}
	s.write(b.String())
}

// drawPrompt shows as many of the input's rows as fit, since the cursor cannot
// go back above the top of the screen.
func (s *screen) drawPrompt() string {
	width, height := s.size()
	rows, row, col := layout(s.editor.line, s.editor.pos, width)
	height = max(height-1, 1)
	top := max(0, row-height+1)
	rows = rows[top:min(len(rows), top+height)]
	s.above = row - top
	return strings.Join(rows, "\n") + "\r" + cursor(len(rows)-1-s.above, 'A') + cursor(col, 'C')
}

// echo leaves a submitted line on the screen.
func (s *screen) echo(line string) {
	width, _ := s.size()
	rows, _, _ := layout(line, 0, width)
	s.endLine()
	s.print(strings.Join(rows, "\n") + "\n")
}

func cursor(n int, direction rune) string {
	if n <= 0 {
		return ""
	}
	return fmt.Sprintf("\x1b[%d%c", n, direction)
}

// layout wraps the input, and finds the cell of the byte at pos. It leaves the
// last column free, because terminals disagree on what happens there.
func layout(line string, pos, width int) (rows []string, row, col int) {
	var b strings.Builder
	b.WriteString(prompt)
	used, state := len(prompt), -1
	wrap := func() {
		rows, used = append(rows, b.String()), len(indent)
		b.Reset()
		b.WriteString(indent)
	}
	for rest := line; ; {
		at := len(line) - len(rest)
		var char string
		var cells int
		char, rest, cells, state = uniseg.FirstGraphemeClusterInString(rest, state)
		if char == "\t" {
			char, cells = "    ", 4
		}
		if used+cells >= width && cells > 0 && used > len(indent) {
			wrap()
		}
		if at <= pos {
			row, col = len(rows), used
		}
		switch char {
		case "":
			return append(rows, b.String()), row, col
		case "\n":
			wrap()
		default:
			b.WriteString(char)
			used += cells
		}
	}
}
