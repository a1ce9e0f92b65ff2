package discord

import (
	"regexp"
	"strings"

	gfm "github.com/yuin/goldmark/extension/ast"

	"github.com/nanoagent/nanoagent/assistant/channel/internal/markdown"
	"github.com/nanoagent/nanoagent/internal/fence"
)

const (
	maxText = 2000 // UTF-16 units
	ticks   = "```"
)

var (
	deepHeading = regexp.MustCompile(`^#{4,6} `)
	tickRun     = regexp.MustCompile("`{3,}")
)

// render rewrites what Discord's Markdown lacks: tables, headings below the third
// level, and any fence but three backticks.
func render(source string) string {
	for _, pad := range []bool{true, false} {
		if s := rewrite(source, pad); markdown.Units(s) <= maxText {
			return s
		}
	}
	return source
}

func rewrite(source string, pad bool) string {
	var out, rows strings.Builder
	marker := ""
	for line := range strings.Lines(source) {
		if marker == "" && strings.HasPrefix(line, "|") {
			rows.WriteString(line)
			continue
		}
		out.WriteString(table(rows.String(), pad))
		rows.Reset()
		switch opening, opens := fence.Opens(line); {
		case marker != "" && fence.Closes(line, marker):
			line, marker = strings.Replace(line, strings.TrimSpace(line), ticks, 1), ""
		case marker != "":
			line = inert(line)
		case opens:
			line, marker = strings.Replace(line, opening, ticks, 1), opening
		default:
			line = deepHeading.ReplaceAllString(line, "### ")
		}
		out.WriteString(line)
	}
	return out.String() + table(rows.String(), pad)
}

// inert keeps code from ending its block, which three backticks do anywhere in a line.
func inert(code string) string {
	return tickRun.ReplaceAllStringFunc(code, func(run string) string { return strings.Join(strings.Split(run, ""), "\u200b") })
}

// table returns lines as a code block if they are a table, and otherwise unchanged.
func table(lines string, pad bool) string {
	if lines == "" {
		return ""
	}
	source := []byte(lines)
	doc := markdown.Parse(source)
	if n := doc.FirstChild(); n == nil || n.Kind() != gfm.KindTable || n.NextSibling() != nil {
		return lines
	}
	return ticks + "\n" + inert(markdown.Table(doc.FirstChild(), source, pad)) + "\n" + ticks + "\n"
}
