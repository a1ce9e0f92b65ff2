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
		tag          = `(?-i:<(?:\w+:|\w+_)?(?:tool_?calls?|function_calls?|TOOL_?CALLS?)>)` // List<ToolCall> is code
		specialToken = `<[|｜]+(?:tool[_▁]?calls?(?:[_▁]\w+)*|python_(?:tag|start)|start_action|action_start|tools_prefix|content_invoke\w*)[|｜]*>`
		deepSeek     = `<[|｜]+\s*[DG][SC]ML\s*[|｜]+[^>\n]*>` // which it spells in many ways
		bracketed    = `\[TOOL_(?:CALLS|REQUEST)\]|\bfunctools\[`
		mark         = `(?:` + tag + `|` + specialToken + `|` + deepSeek + `|` + bracketed + `)`

		// A call goes on with JSON, an opening tag, or a name and its arguments.
		// After a space a word is more likely prose, so its arguments must be plain to see.
		name = `[a-z_][\w.:-]*`
		body = `(?:\s*(?:[{\[\]]|<[^/])|(?:\s*\n\s*)?` + name + `\s*[{(\[<\n]| +` + name + `(?:[(\[]|\s*\{|\s*<arg))`

		// A call that is empty, or was cut after its mark, is known by standing apart from any sentence.
		emptyCall = `(?:\A|[\n.!?。！？])\s*` + mark + `\s*(?:</|\z)`
	)
	return regexp.MustCompile(`(?i)` + mark + body + `|` + emptyCall +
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

// jsonCallLine matches a line that opens a call in plain JSON, as Llama and Qwen write one after some words.
var jsonCallLine = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?m)^\[?\{\s*"name":\s*"([\w-]+)",\s*"(?:arguments|parameters)":`)
})

// HasCallMarkup reports whether s holds a tool call that the server failed to parse
// and passed on as text. Markup that is quoted as code, or inside JSON, does not count.
// Forms that have no mark of their own count only if they name a tool that offered knows.
func HasCallMarkup(s string, offered func(name string) bool) bool {
	s = strings.TrimSpace(s)
	if name := bareCallName(s); name != "" && offered(name) {
		return true
	}
	// These cheap checks spare nearly every answer the regular expressions.
	hasMark := strings.IndexByte(s, '<') >= 0 || strings.Contains(s, "[TOOL_") ||
		strings.Contains(s, "functools[") || strings.Contains(s, "to=functions.")
	hasName := strings.Contains(s, `"name":`)
	if !hasMark && !hasName || isJSON(s) {
		return false
	}
	prose := withoutCode(s)
	if hasName {
		if match := jsonCallLine().FindStringSubmatch(prose); match != nil && offered(match[1]) {
			return true
		}
	}
	return hasMark && callMarkup().MatchString(prose)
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

// isJSON reports whether s is one JSON object or array, whose strings may quote anything.
func isJSON(s string) bool {
	s = strings.TrimLeft(s, spaces)
	return (strings.HasPrefix(s, "{") || strings.HasPrefix(s, "[")) && json.Valid([]byte(s))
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
	mayIndent := false // an indented block starts only after a blank line
	for line := range strings.Lines(s) {
		indented := mayIndent && (strings.HasPrefix(line, "    ") || strings.HasPrefix(line, "\t"))
		mayIndent = indented || Blank(line)
		content := strings.TrimLeft(line, " \t>")
		if fence == "" { // a block may open on the first line of a list's item
			content = strings.TrimLeft(content, " -*+.)0123456789")
		}
		switch marks := leadingFence(content); {
		case fence == "" && marks != "" && !strings.Contains(content[len(marks):], "`"):
			fence, blockStart = marks, offset
		case fence == "" && indented:
			mask(offset, offset+len(strings.TrimRight(line, "\n")))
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
