package text

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

const spaces = " \t\r\n"

// A thinkTag is how one family of models marks its reasoning inside the text of a reply.
type thinkTag struct{ open, close string }

// thinkTags lists the marks that chat templates write. The tags <thinking> and
// <thought> are not here, since hosts ask for those in their own prompts and parse them.
var thinkTags = []thinkTag{
	{"<think>", "</think>"},
	{"<mm:think>", "</mm:think>"},
	{"<seed:think>", "</seed:think>"},
	{"[THINK]", "[/THINK]"},
	{"◁think▷", "◁/think▷"},
	{"<|channel>thought", "<channel|>"},
	{"<|START_THINKING|>", "<|END_THINKING|>"},
	{"<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"},
}

type thinkPhase int

const (
	undecided thinkPhase = iota
	thinking
	afterThinking
	answering
)

// A ThinkSplitter separates a leading block of reasoning, such as <think>…</think>,
// from the answer, wherever the deltas happen to break. The zero value is ready to use.
type ThinkSplitter struct {
	phase    thinkPhase
	closeTag string // ends the block that is open
	lead     []byte // white space before anything else
	held     string // what may yet turn out to be a tag
}

// Write takes the next delta and returns what of it can be told apart so far.
func (t *ThinkSplitter) Write(delta string) (answer, reasoning string) {
	if t.phase == answering {
		return delta, ""
	}
	s := t.held + delta
	t.held = ""
	if t.phase == undecided {
		if s = t.open(s); t.phase != thinking {
			return s, ""
		}
	}
	if t.phase == thinking {
		var closed bool
		if reasoning, s, closed = strings.Cut(s, t.closeTag); !closed {
			certain := len(reasoning) - partialSuffix(reasoning, t.closeTag)
			t.held = reasoning[certain:]
			return "", reasoning[:certain]
		}
		t.phase = afterThinking
	}
	if s = strings.TrimLeft(s, spaces); s != "" {
		t.phase = answering
	}
	return s, reasoning
}

// open looks for an opening tag at the start of the text, and returns what follows it.
// If there is none, it returns all that was held back, or nothing while a tag may still come.
func (t *ThinkSplitter) open(s string) string {
	body := strings.TrimLeft(s, spaces)
	t.lead = append(t.lead, s[:len(s)-len(body)]...)
	for _, tag := range thinkTags {
		if rest, ok := strings.CutPrefix(body, tag.open); ok {
			t.phase, t.closeTag, t.lead = thinking, tag.close, nil
			return rest
		}
		if strings.HasPrefix(tag.open, body) {
			t.held = body
			return ""
		}
	}
	t.phase = answering
	return string(t.lead) + body
}

// partialSuffix returns the length of the longest start of tag that s ends with.
func partialSuffix(s, tag string) int {
	n := min(len(s), len(tag))
	for n > 0 && !strings.HasSuffix(s, tag[:n]) {
		n--
	}
	return n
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

// SplitThink separates a leading block of reasoning from a whole text.
func SplitThink(s string) (answer, reasoning string) {
	var t ThinkSplitter
	answer, reasoning = t.Write(s)
	a, r := t.Flush()
	return answer + a, reasoning + r
}

// SplitUnopenedThink separates reasoning that has only its closing tag, because the
// chat template wrote the opening one. A tag that the text merely mentions is left alone.
// No stream can know this in advance, so it needs the whole text.
func SplitUnopenedThink(s string) (answer, reasoning string, found bool) {
	for _, tag := range thinkTags {
		if !strings.Contains(s, tag.close) || isJSON(s) {
			continue
		}
		prose := withoutCode(s)
		at := strings.Index(prose, tag.close)
		if at < 0 || strings.Contains(prose[:at], tag.open) {
			continue
		}
		if before, after := s[:at], s[at+len(tag.close):]; endsReasoning(before, after) {
			return strings.TrimLeft(after, spaces), before, true
		}
	}
	return s, "", false
}

// endsReasoning tells a closing tag that a template wrote from one that a sentence names, by the
// text on either side. In doubt the tag is named, since the other mistake loses part of an answer.
func endsReasoning(before, after string) bool {
	if before == "" || strings.HasSuffix(before, "\n") {
		return true
	}
	words := strings.TrimRight(before, " \t")
	if len(words) < len(before) && !strings.HasPrefix(after, "\n") {
		return false
	}
	if last, _ := utf8.DecodeLastRuneInString(strings.TrimRight(words, `"'”`)); strings.ContainsRune(".!?。！？…", last) {
		return true
	}
	// Prose puts a space between a word and a tag, except in scripts that have no spaces.
	last, _ := utf8.DecodeLastRuneInString(before)
	return unicode.In(last, unicode.Latin, unicode.Cyrillic, unicode.Digit) || strings.ContainsRune(")]}`", last)
}
