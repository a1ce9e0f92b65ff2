package terminal

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/nanoagent/nanoagent/assistant/internal/termtext"
)

const (
	pasteOn, pasteOff    = "\x1b[?2004h", "\x1b[?2004l"
	pasteStart, pasteEnd = "\x1b[200~", "\x1b[201~"
	maxSequence          = 32
)

type action int

const (
	ignore action = iota
	insert
	enter
	interrupt
	deleteOrLeave
	backspace
	deleteForward
	left
	right
	wordLeft
	wordRight
	home
	end
	older
	newer
	killToEnd
	killToStart
	killWord
)

// A key is one keystroke, or text to insert.
type key struct {
	action action
	text   string
}

func bound(sequence string) action {
	switch sequence {
	case "\r", "\n":
		return enter
	case "\x03":
		return interrupt
	case "\x04":
		return deleteOrLeave
	case "\x7f", "\b":
		return backspace
	case "\x1b[3~":
		return deleteForward
	case "\x02", "\x1b[D", "\x1bOD":
		return left
	case "\x06", "\x1b[C", "\x1bOC":
		return right
	case "\x1bb", "\x1b[1;5D", "\x1b[1;3D":
		return wordLeft
	case "\x1bf", "\x1b[1;5C", "\x1b[1;3C":
		return wordRight
	case "\x01", "\x1b[H", "\x1bOH", "\x1b[1~", "\x1b[7~":
		return home
	case "\x05", "\x1b[F", "\x1bOF", "\x1b[4~", "\x1b[8~":
		return end
	case "\x10", "\x1b[A", "\x1bOA":
		return older
	case "\x0e", "\x1b[B", "\x1bOB":
		return newer
	case "\x0b":
		return killToEnd
	case "\x15":
		return killToStart
	case "\x17", "\x1b\x7f":
		return killWord
	}
	return ignore
}

// A keyboard finds keys in bytes, wherever the reads cut them.
type keyboard struct {
	unread  string
	pasting bool
	pasted  strings.Builder
}

func (k *keyboard) feed(data string) (keys []key) {
	for k.unread += data; k.unread != ""; {
		next, n := k.next()
		if n == 0 {
			break
		}
		if k.unread = k.unread[n:]; next.action != ignore {
			keys = append(keys, next)
		}
	}
	return keys
}

// next returns the first key and its length, which is 0 if it has not all come.
func (k *keyboard) next() (key, int) {
	s := k.unread
	if k.pasting {
		return k.paste()
	}
	if s[0] == '\x1b' {
		n := sequenceLength(s)
		if k.pasting = s[:n] == pasteStart; s[:n] == "\x1b\r" {
			return key{insert, "\n"}, n
		}
		return key{action: bound(s[:n])}, n
	}
	n := 0
	for n < len(s) && utf8.FullRuneInString(s[n:]) {
		r, size := utf8.DecodeRuneInString(s[n:])
		if unicode.IsControl(r) && r != '\t' {
			if n == 0 {
				return key{action: bound(s[:size])}, size
			}
			break
		}
		n += size
	}
	return key{insert, termtext.Clean(s[:n])}, n
}

// paste gives a whole paste as one key, so that its line ends send nothing.
func (k *keyboard) paste() (key, int) {
	text, _, ended := strings.Cut(k.unread, pasteEnd)
	if !ended {
		n := max(0, len(text)-len(pasteEnd))
		k.pasted.WriteString(text[:n])
		return key{}, n
	}
	k.pasted.WriteString(text)
	all := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(k.pasted.String())
	k.pasting = false
	k.pasted.Reset()
	return key{insert, termtext.Clean(all)}, len(text) + len(pasteEnd)
}

// sequenceLength measures the escape sequence that s begins with, or returns 0.
func sequenceLength(s string) int {
	if len(s) < 2 {
		return 0
	}
	if s[1] != '[' && s[1] != 'O' {
		if s[1] == '\r' || bound(s[:2]) != ignore {
			return 2
		}
		return 1 // Escape itself
	}
	for i := 2; i < len(s); i++ {
		if s[i] < ' ' || s[i] > '~' || i == maxSequence {
			return i
		}
		if s[i] >= '@' {
			return i + 1
		}
	}
	return 0
}
