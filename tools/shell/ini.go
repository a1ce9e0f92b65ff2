package shell

import (
	"strings"

	"github.com/nanoagent/nanoagent/tools/internal/paths"
)

// An iniSetting is one setting of a file of npm, pip or Go.
type iniSetting struct {
	section, key, value string

	// trusted is false if a command could have written the setting. It then opens nothing.
	trusted bool
}

// readINI returns the settings of those files that exist, in order.
func (c *collector) readINI(files ...string) []iniSetting {
	var list []iniSetting
	for _, file := range files {
		file, _ = paths.Abs("", file)
		content, err := paths.ReadSettings(file)
		// What a command can write, it can also replace with a link to a file that it may not read.
		if real, _ := paths.Resolve("", file); err == nil && c.planted(file) == c.planted(real) {
			list = append(list, parseINI(content, !c.planted(file))...)
		}
	}
	return list
}

// parseINI reads lines of "key = value". Under a section's header it also takes pip's
// forms: "key: value", and a value that goes on in lines which are indented further.
func parseINI(content string, trusted bool) []iniSetting {
	var list []iniSetting
	var section string
	keyIndent := -1 // of the setting that the next line could continue
	for raw := range strings.Lines(strings.TrimPrefix(content, "\uFEFF")) {
		line := strings.TrimSpace(raw)
		indent := len(raw) - len(strings.TrimLeft(raw, " \t"))
		separator := strings.Index(line, "=")
		if section != "" {
			separator = strings.IndexAny(line, "=:")
		}
		switch {
		case line == "" || line[0] == '#' || line[0] == ';':
		case section != "" && keyIndent >= 0 && indent > keyIndent:
			last := &list[len(list)-1]
			last.value = strings.TrimSpace(last.value + " " + line)
		case line[0] == '[':
			section, _, _ = strings.Cut(line[1:], "]")
			keyIndent = -1
		case separator > 0:
			list = append(list, iniSetting{section, strings.TrimSpace(line[:separator]), strings.TrimSpace(line[separator+1:]), trusted})
			keyIndent = indent
		}
	}
	return list
}
