package terminal

import (
	"strings"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/assistant/internal/termtext"
	"github.com/nanoagent/nanoagent/tools/ask"
)

// A reply is the text of the model call under way.
type reply struct {
	open    bool // a turn has events still to come
	began   bool // some of it is on the screen
	cleaner termtext.Cleaner
	styler  styler
	held    strings.Builder // when it does not stream
}

// Event implements [bus.Console].
func (t *Terminal) Event(_ string, e nanoagent.Event) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.busy {
		t.setBusy(true) // a turn resumed from the last run
	}
	t.reply.open = true
	switch e.Kind {
	case nanoagent.EventText:
		t.stream(t.reply.cleaner.Clean(e.Text))
	case nanoagent.EventReset:
		began := t.reply.began
		if t.endReply(false); began {
			t.screen.note("(that reply broke off; trying again)")
		}
	case nanoagent.EventToolStart:
		asks := e.Call != nil && e.Call.Name == ask.ToolName // The question follows, and may need what led up to it.
		if t.endReply(t.opts.Progress || asks); !asks {
			t.showActivity(e, "")
		}
	case nanoagent.EventToolProgress, nanoagent.EventSubagent:
		t.showActivity(e, "")
	case nanoagent.EventConsolidate:
		if t.opts.Progress && t.screen.interactive() { // or the wait would look like a hang
			t.endReply(false)
			t.screen.note("(updating memory)")
		}
	case nanoagent.EventResult:
		t.endReply(t.opts.Progress || len(e.Result.Pending) == 0)
		t.reply.open = false
	default:
	}
}

// showActivity shows a line for a tool's start or progress. path names the subagents that lead to it.
func (t *Terminal) showActivity(e nanoagent.Event, path string) {
	switch {
	case e.Kind == nanoagent.EventSubagent:
		t.showActivity(*e.Sub, path+e.Text+" > ")
	case e.Kind == nanoagent.EventToolStart && t.opts.ToolHints:
		t.screen.note("↳ " + path + e.Text)
	case e.Kind == nanoagent.EventToolProgress && t.opts.Progress:
		t.screen.note("  " + path + e.Call.Name + ": " + e.Text)
	}
}

func (t *Terminal) stream(piece string) {
	if !t.opts.Progress || !t.screen.interactive() {
		t.reply.held.WriteString(piece)
		return
	}
	if !t.reply.began {
		piece = strings.TrimLeft(piece, "\n")
		t.reply.began, t.reply.styler.plain = piece != "", !t.screen.color
	}
	t.screen.print(t.reply.styler.write(piece))
}

func (t *Terminal) endReply(showHeld bool) {
	if t.reply.began {
		t.screen.print(t.reply.styler.end())
		t.screen.endLine()
	} else if showHeld {
		t.screen.markdown(t.reply.held.String())
	}
	t.reply = reply{open: true}
}
