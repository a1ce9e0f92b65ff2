package terminal

import (
	"context"
	"io"
	"strings"
	"unicode"

	"github.com/rivo/uniseg"
	"golang.org/x/term"

	"github.com/nanoagent/nanoagent/assistant/bus"
	"github.com/nanoagent/nanoagent/internal/text"
)

// An editor is the line being typed. x/term's own takes every character for one
// cell wide, which garbles Chinese, and it sends a paste line by line.
type editor struct {
	line string
	pos  int // a byte offset

	history []string
	back    int    // how far back in the history the line is from
	draft   string // what was typed before going there
}

func (e *editor) apply(k key) {
	switch k.action {
	case insert:
		e.line, e.pos = e.line[:e.pos]+k.text+e.line[e.pos:], e.pos+len(k.text)
	case backspace:
		e.cut(e.before(), e.pos)
	case deleteForward, deleteOrLeave:
		e.cut(e.pos, e.after())
	case left:
		e.pos = e.before()
	case right:
		e.pos = e.after()
	case wordLeft:
		e.pos = e.wordStart()
	case wordRight:
		e.pos = len(e.line) - len(strings.TrimLeftFunc(strings.TrimLeftFunc(e.line[e.pos:], unicode.IsSpace), notSpace))
	case home:
		e.pos = 0
	case end:
		e.pos = len(e.line)
	case killToEnd:
		e.cut(e.pos, len(e.line))
	case killToStart:
		e.cut(0, e.pos)
	case killWord:
		e.cut(e.wordStart(), e.pos)
	case older:
		e.recall(e.back + 1)
	case newer:
		e.recall(e.back - 1)
	default:
	}
}

func notSpace(r rune) bool { return !unicode.IsSpace(r) }

func (e *editor) cut(from, to int) { e.line, e.pos = e.line[:from]+e.line[to:], from }

func (e *editor) before() (start int) {
	for chars := uniseg.NewGraphemes(e.line[:e.pos]); chars.Next(); {
		start, _ = chars.Positions()
	}
	return start
}

func (e *editor) after() int {
	char, _, _, _ := uniseg.FirstGraphemeClusterInString(e.line[e.pos:], -1)
	return e.pos + len(char)
}

func (e *editor) wordStart() int {
	return len(strings.TrimRightFunc(strings.TrimRightFunc(e.line[:e.pos], unicode.IsSpace), notSpace))
}

func (e *editor) recall(back int) {
	if back < 0 || back > len(e.history) {
		return
	}
	if e.back == 0 {
		e.draft = e.line
	}
	if e.back, e.line = back, e.draft; back > 0 {
		e.line = e.history[len(e.history)-back]
	}
	e.pos = len(e.line)
}

func (e *editor) take() (line string) {
	line, *e = e.line, editor{history: e.history}
	return line
}

// edit reads keys until the user leaves. It goes on reading during a turn.
func (t *Terminal) edit(ctx context.Context, host bus.Host) error {
	if fd, ok := descriptor(t.opts.In); ok {
		cooked, err := term.MakeRaw(fd)
		if err != nil {
			return err
		}
		defer func() { _ = term.Restore(fd, cooked) }() // it fails only if the terminal has gone
	}
	history, err := loadHistory(t.opts.History)
	if err != nil {
		host.Logger().Warn("cannot read the history", "error", err)
		t.opts.History = "" // so that it is left as it is
	}
	t.setEditor(&editor{history: history}, pasteOn)
	defer t.setEditor(nil, pasteOff)

	var keys keyboard
	buf := make([]byte, 16<<10)
	read := func() (string, error) {
		n, err := t.opts.In.Read(buf)
		return string(buf[:n]), err
	}
	for reading := later(read); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-t.idle:
			t.settle()
		case in := <-reading:
			if err := t.press(ctx, host, keys.feed(in.data)); err != nil {
				return err
			}
			if in.err != nil {
				return in.err
			}
			reading = later(read)
		}
	}
}

func (t *Terminal) setEditor(e *editor, mode string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.screen.editor = e
	t.screen.write(mode)
	t.screen.refresh()
}

// press returns io.EOF when the user leaves.
func (t *Terminal) press(ctx context.Context, host bus.Host, keys []key) error {
	for i, k := range keys {
		line, isNew, err := t.react(k, i == len(keys)-1)
		if isNew {
			if err := appendHistory(t.opts.History, line); err != nil {
				host.Logger().Warn("cannot keep the history", "error", err)
			}
		}
		if err == nil && !text.Blank(line) {
			err = t.submit(ctx, host, line)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// react applies a key, and returns any line to submit and whether the history gained it.
func (t *Terminal) react(k key, redraw bool) (line string, isNew bool, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	e := t.screen.editor
	switch {
	case k.action == deleteOrLeave && e.line == "":
		return "", false, io.EOF
	case k.action == interrupt && (t.busy || t.deny != "" && e.line == ""):
		line = "/stop"
	case k.action == interrupt && e.take() == "":
		t.screen.note("(Ctrl-D leaves)")
	case k.action == enter && !text.Blank(e.line):
		line = e.take()
		if t.screen.echo(line); leaves(line) {
			return "", false, io.EOF
		}
		if isNew = len(e.history) == 0 || e.history[len(e.history)-1] != line; isNew {
			e.history = append(e.history, line)
		}
	default:
		e.apply(k)
	}
	if redraw {
		t.screen.refresh()
	}
	return line, isNew, nil
}
