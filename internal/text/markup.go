package text

import (
	"encoding/json"
	"regexp"
	"strings"
	"sync"
)

// callMarkup matches the start of a tool call in the markup of the common families of
// models. Each form needs what follows the mark in a real call, since prose may name a mark.
var callMarkup = sync.OnceValue(func() *regexp.Regexp {
	const (
		// A call goes on with JSON, another tag, or a name and its arguments. A reply that was cut just ends.
		body = `\s*(?:[{\[<\]]|[\w.:-]+\s*[{(\[<\n]|\z)`

		tag          = `<(?:\w+:|\w+_)?(?:tool_?calls?|function_calls?)>`
		specialToken = `<[|｜]+(?:tool[_▁]?calls?(?:[_▁]\w+)*|python_(?:tag|start)|start_action|action_start|tools_prefix|content_invoke\w*)[|｜]*>`
		bracketed    = `\[TOOL_(?:CALLS|REQUEST)\]|\bfunctools\[`
	)
	return regexp.MustCompile(`(?i)(?:` + tag + `|` + specialToken + `|` + bracketed + `)` + body +
		`|<[|｜]+\s*[DG][SC]ML\s*[|｜]+[^>\n]*>` + body + // DeepSeek's, which it spells in many ways
		`|<(?:\w+:)?(?:invoke|function) name="[^"\n]+">\s*(?:<(?:\w+:)?param|</(?:\w+:)?invoke|\z)` +
		`|<function=[\w.:-]+>\s*[{<]` +
		`|<\|channel\|>\s*(?:commentary\s*<\||\w+ to=)|\bto=functions\.[\w-]+[^\n]{0,40}\{` + // Harmony
		`|<\|open\|>\s*(?:tools|call)\b`)
})

var (
	// These are how Gemini and Llama write calls: as Python.
	pythonCall = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile("(?m)(?:^`*tool_code\\s+(?:print\\()?(?:default_api\\.)?|\\A(?:```\\w*\\s+)?(?:print\\()?default_api\\.)([\\w-]+)\\(")
	})
	pythonCallList = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?s)\A\[([\w-]+)\(.*\)\]\z`) })
)

// HasCallMarkup reports whether s holds a tool call that the server failed to parse
// and passed on as text. Markup that is quoted as code, or inside JSON, does not count.
// Forms that have no mark of their own count only if they name a tool that offered knows.
func HasCallMarkup(s string, offered func(name string) bool) bool {
	s = strings.TrimSpace(s)
	if name := bareCallName(s); name != "" && offered(name) {
		return true
	}
	// These cheap checks spare nearly every answer the regular expression.
	hasMark := strings.IndexByte(s, '<') >= 0 || strings.Contains(s, "[TOOL_") ||
		strings.Contains(s, "functools[") || strings.Contains(s, "to=functions.")
	return hasMark && !isJSON(s) && callMarkup().MatchString(withoutCode(s))
}

// bareCallName returns the tool that s calls in plain JSON or Python, or "".
func bareCallName(s string) string {
	var match []string
	if strings.Contains(s, "tool_code") || strings.Contains(s, "default_api.") {
		match = pythonCall().FindStringSubmatch(s)
	} else if strings.HasPrefix(s, "[") {
		match = pythonCallList().FindStringSubmatch(s)
	}
	if match != nil {
		return match[1]
	}
	if fenced, ok := strings.CutPrefix(s, "```"); ok {
		s = strings.TrimSpace(strings.TrimSuffix(strings.TrimPrefix(fenced, "json"), "```"))
	}
	if s = strings.TrimLeft(s, "["+spaces); !strings.HasPrefix(s, "{") {
		return ""
	}
	var call struct {
		Name                  string
		Arguments, Parameters json.RawMessage
	}
	if json.NewDecoder(strings.NewReader(s)).Decode(&call) != nil || call.Arguments == nil && call.Parameters == nil {
		return ""
	}
	return call.Name
}

// isJSON reports whether s is one JSON object, whose strings may quote anything.
func isJSON(s string) bool {
	return strings.HasPrefix(strings.TrimLeft(s, spaces), "{") && json.Valid([]byte(s))
}

// withoutCode returns Markdown with each byte of its code blocks and code spans
// replaced by a backtick, so that offsets stay the same.
func withoutCode(s string) string {
	out := []byte(s)
	mask := func(from, to int) {
		for i := from; i < to; i++ {
			out[i] = '`'
		}
	}
	fence, offset, blockStart := "", 0, 0
	for line := range strings.Lines(s) {
		content := strings.TrimLeft(line, " \t>")
		switch marks := leadingFence(content); {
		case fence == "" && marks != "" && !strings.Contains(content[len(marks):], "`"):
			fence, blockStart = marks, offset
		case fence == "":
			maskSpans(line, func(from, to int) { mask(offset+from, offset+to) })
		case strings.HasPrefix(marks, fence):
			mask(blockStart, offset+len(line)-len(content)+len(marks))
			fence = ""
		}
		offset += len(line)
	}
	return string(out) // a block that never closes is not taken for a quotation
}

// leadingFence returns the run of three or more backticks or tildes that line starts with, or "".
func leadingFence(line string) string {
	if !strings.HasPrefix(line, "```") && !strings.HasPrefix(line, "~~~") {
		return ""
	}
	return line[:len(line)-len(strings.TrimLeft(line, line[:1]))]
}

// maskSpans calls mask for each stretch of line between two equal runs of backticks.
func maskSpans(line string, mask func(from, to int)) {
	start, width := 0, 0
	for i := 0; i < len(line); i++ {
		if line[i] != '`' {
			continue
		}
		run := len(line[i:]) - len(strings.TrimLeft(line[i:], "`"))
		switch width {
		case 0:
			start, width = i, run
		case run:
			mask(start, i+run)
			width = 0
		}
		i += run - 1
	}
}
