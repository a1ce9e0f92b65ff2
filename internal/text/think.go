package text

import "strings"

const (
	thinkOpen  = "<think>"
	thinkClose = "</think>"
	spaces     = " \t\r\n"
)

type thinkPhase int

const (
	undecided thinkPhase = iota
	thinking
	afterThinking
	answering
)

// A ThinkSplitter separates a leading <think> block from the answer, wherever
// the deltas happen to break. The zero value is ready to use.
type ThinkSplitter struct {
	phase thinkPhase
	lead  []byte // white space before anything else
	held  string // what may yet turn out to be a tag
}

// Write takes the next delta and returns what of it can be told apart so far.
func (t *ThinkSplitter) Write(delta string) (answer, reasoning string) {
	if t.phase == answering {
		return delta, ""
	}
	s := t.held + delta
	t.held = ""
	if t.phase == undecided {
		body := strings.TrimLeft(s, spaces)
		t.lead = append(t.lead, s[:len(s)-len(body)]...)
		switch {
		case strings.HasPrefix(body, thinkOpen):
			t.phase, t.lead, s = thinking, nil, body[len(thinkOpen):]
		case strings.HasPrefix(thinkOpen, body):
			t.held = body
			return "", ""
		default:
			t.phase = answering
			return string(t.lead) + body, ""
		}
	}
	if t.phase == thinking {
		var closed bool
		if reasoning, s, closed = strings.Cut(s, thinkClose); !closed {
			if i := strings.LastIndexByte(reasoning, '<'); i >= 0 && strings.HasPrefix(thinkClose, reasoning[i:]) {
				reasoning, t.held = reasoning[:i], reasoning[i:]
			}
			return "", reasoning
		}
		t.phase = afterThinking
	}
	if s = strings.TrimLeft(s, spaces); s != "" {
		t.phase = answering
	}
	return s, reasoning
}

// Flush returns what was held back, once the text has ended.
func (t *ThinkSplitter) Flush() (answer, reasoning string) {
	switch t.phase {
	case undecided:
		answer = string(t.lead) + t.held
	case thinking:
		reasoning = t.held
	case afterThinking, answering:
	}
	*t = ThinkSplitter{phase: answering}
	return answer, reasoning
}

// SplitThink separates a leading <think> block from a whole text.
func SplitThink(s string) (answer, reasoning string) {
	var t ThinkSplitter
	answer, reasoning = t.Write(s)
	a, r := t.Flush()
	return answer + a, reasoning + r
}

// OnlyToolCalls reports whether s is nothing but <tool_call> blocks: calls
// that the server failed to parse and passed on as text.
func OnlyToolCalls(s string) bool {
	for s = strings.TrimSpace(s); strings.HasPrefix(s, "<tool_call>"); {
		body, rest, closed := strings.Cut(s[len("<tool_call>"):], "</tool_call>")
		if !closed { // prose may begin with the tag's name; a call goes on with JSON or XML
			body = strings.TrimSpace(body)
			return body == "" || strings.IndexByte("{[<", body[0]) >= 0
		}
		if s = strings.TrimSpace(rest); s == "" {
			return true
		}
	}
	return false
}
