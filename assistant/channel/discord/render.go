package discord

import (
	"regexp"
	"strings"

	gfm "github.com/yuin/goldmark/extension/ast"

	"github.com/nanoagent/nanoagent/assistant/channel/internal/markdown"
	"github.com/nanoagent/nanoagent/assistant/internal/fence"
	"github.com/nanoagent/nanoagent/assistant/internal/split"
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
// level, and any fence but three backticks. It keeps 2*3*4 from showing as 234.
func render(source string) string {
	escaped := markdown.EscapeArithmetic(source)
	for _, l := range []layout{aligned, ragged} {
		if s := l.rewrite(escaped); split.Units(s) <= maxText {
			return s
		}
	}
	return tight.rewrite(source)
}

// A layout is how much a rewrite may lengthen a text.
type layout int

const (
	aligned layout = iota
	ragged         // tables are not padded
	tight          // not at all
)

func (l layout) rewrite(source string) string {
	var out, rows strings.Builder
	marker := ""
	for line := range strings.Lines(source) {
		if marker == "" && strings.HasPrefix(line, "|") {
			rows.WriteString(line)
			continue
		}
		out.WriteString(l.table(rows.String()))
		rows.Reset()
		switch opening, opens := fence.Opens(line); {
		case marker != "" && fence.Closes(line, marker):
			line, marker = strings.Replace(line, strings.TrimSpace(line), ticks, 1), ""
		case marker != "":
			line = l.inert(line)
		case opens:
			line, marker = strings.Replace(line, opening, ticks, 1), opening
		default:
			line = deepHeading.ReplaceAllString(line, "### ")
		}
		out.WriteString(line)
	}
	return out.String() + l.table(rows.String())
}

// inert keeps code from ending its block, which three backticks do anywhere in a line.
func (l layout) inert(code string) string {
	return tickRun.ReplaceAllStringFunc(code, func(run string) string {
		if l == tight {
			return strings.ReplaceAll(run, "``", "`\u02cb") // which looks the same
		}
		return strings.Join(strings.Split(run, ""), "\u200b")
	})
}

// table returns lines as a code block if they are a table, and otherwise unchanged.
func (l layout) table(lines string) string {
	if lines == "" || l == tight {
		return lines
	}
	source := []byte(lines)
	doc := markdown.Parse(source)
	if n := doc.FirstChild(); n == nil || n.Kind() != gfm.KindTable || n.NextSibling() != nil {
		return lines
	}
	return ticks + "\n" + l.inert(markdown.Table(doc.FirstChild(), source, l == aligned)) + "\n" + ticks + "\n"
}
