// Package fence recognises and writes the fences of Markdown code blocks.
package fence

import "strings"

// Opens reports whether line opens a code block, and with which marker.
// Any indentation is allowed, since a block may sit in a list.
func Opens(line string) (marker string, ok bool) {
	line = strings.TrimLeft(line, " \t\r")
	if !strings.HasPrefix(line, "```") && !strings.HasPrefix(line, "~~~") {
		return "", false
	}
	info := strings.TrimLeft(line, line[:1])
	if line[0] == '`' && strings.Contains(info, "`") { // inline code
		return "", false
	}
	return line[:len(line)-len(info)], true
}

// Closes reports whether line ends the block that marker opened.
func Closes(line, marker string) bool {
	line = strings.Trim(line, " \t\r\n")
	return strings.HasPrefix(line, marker) && strings.Trim(line, marker[:1]) == ""
}

// Block returns s as a code block that nothing in s can close.
func Block(s string) string {
	marker := ticks(s, 3)
	return marker + "\n" + s + "\n" + marker
}

// Span returns one line as inline code.
func Span(s string) string {
	marker := ticks(s, 1)
	if len(marker) > 1 {
		s = " " + s + " "
	}
	return marker + s + marker
}

// ticks returns a run of backticks longer than any in s.
func ticks(s string, least int) string {
	run := 0
	for i := range len(s) {
		if run++; s[i] != '`' {
			run = 0
		}
		least = max(least, run+1)
	}
	return strings.Repeat("`", least)
}
