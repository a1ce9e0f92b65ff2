// Package markdown reads a model's Markdown for platforms that show only part of it.
package markdown

import (
	"bytes"
	"regexp"
	"strings"
	"unicode"

	"github.com/rivo/uniseg"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/text"
	"github.com/yuin/goldmark/util"
)

// Parse reads GitHub's Markdown, except what would make text vanish from a chat:
// HTML, link definitions, single tildes, arithmetic and tables with an overlong row
// stay text.
func Parse(source []byte) ast.Node { return parse(source, func(int) {}) }

// EscapeArithmetic puts a backslash before each asterisk that [Parse] takes for an
// operator, for a platform that reads the Markdown itself.
func EscapeArithmetic(source string) string {
	var out strings.Builder
	done := 0
	parse([]byte(source), func(at int) {
		if word := source[strings.LastIndexAny(source[:at], " \n")+1 : at]; !strings.Contains(word, "://") {
			out.WriteString(source[done:at] + `\`)
			done = at
		}
	})
	return out.String() + source[done:]
}

func parse(source []byte, operatorAt func(int)) ast.Node {
	return parser.NewParser(
		parser.WithBlockParsers(
			util.Prioritized(parser.NewSetextHeadingParser(), 100),
			util.Prioritized(parser.NewThematicBreakParser(), 200),
			util.Prioritized(parser.NewListParser(), 300),
			util.Prioritized(parser.NewListItemParser(), 400),
			util.Prioritized(parser.NewCodeBlockParser(), 500),
			util.Prioritized(parser.NewATXHeadingParser(), 600),
			util.Prioritized(parser.NewFencedCodeBlockParser(), 700),
			util.Prioritized(parser.NewBlockquoteParser(), 800),
			util.Prioritized(parser.NewParagraphParser(), 1000),
		),
		parser.WithInlineParsers(
			util.Prioritized(parser.NewCodeSpanParser(), 100),
			util.Prioritized(parser.NewLinkParser(), 200),
			util.Prioritized(parser.NewAutoLinkParser(), 300),
			util.Prioritized(notArithmetic{parser.NewEmphasisParser(), operatorAt}, 500),
			util.Prioritized(twoTildes{extension.NewStrikethroughParser()}, 500),
			util.Prioritized(extension.NewLinkifyParser(), 999),
		),
		parser.WithParagraphTransformers(util.Prioritized(wholeTables{extension.NewTableParagraphTransformer()}, 200)),
		parser.WithASTTransformers(util.Prioritized(extension.NewTableASTTransformer(), 0)),
	).Parse(text.NewReader(source))
}

type twoTildes struct{ parser.InlineParser }

func (p twoTildes) Parse(parent ast.Node, block text.Reader, pc parser.Context) ast.Node {
	if line, _ := block.PeekLine(); !bytes.HasPrefix(line, []byte("~~")) {
		return nil
	}
	return p.InlineParser.Parse(parent, block, pc)
}

// notArithmetic keeps the asterisks of 2*3*4 and x**2, without which they are other numbers.
type notArithmetic struct {
	parser.InlineParser
	found func(at int)
}

var operator = regexp.MustCompile(`^(\*\*?)\d|^(\*)[A-Za-z(]`)

func (p notArithmetic) Parse(parent ast.Node, block text.Reader, pc parser.Context) ast.Node {
	before := block.PrecendingCharacter()
	line, at := block.PeekLine()
	m := operator.FindSubmatch(line)
	if m == nil || before != ')' && (before > unicode.MaxASCII || !util.IsAlphaNumeric(byte(before))) {
		return p.InlineParser.Parse(parent, block, pc)
	}
	n := len(m[1]) + len(m[2])
	for i := range n {
		p.found(at.Start + i)
	}
	block.Advance(n)
	return ast.NewTextSegment(at.WithStop(at.Start + n))
}

// wholeTables leaves a table alone if a row has more cells than there are columns,
// as one with a | in its code has: the last cells would be dropped.
type wholeTables struct{ parser.ParagraphTransformer }

func (t wholeTables) Transform(node *ast.Paragraph, reader text.Reader, pc parser.Context) {
	columns := 0 // until the row of dashes
	for _, segment := range node.Lines().Sliced(0, node.Lines().Len()) {
		line := strings.ReplaceAll(strings.TrimSpace(string(segment.Value(reader.Source()))), `\|`, "_")
		cells := 1 + strings.Count(strings.TrimPrefix(strings.TrimSuffix(line, "|"), "|"), "|")
		if columns > 0 && cells > columns {
			return
		}
		if columns == 0 && strings.Contains(line, "-") && strings.Trim(line, "|-: \t") == "" {
			columns = cells
		}
	}
	t.ParagraphTransformer.Transform(node, reader, pc)
}

// Unescape resolves backslashes and character references.
func Unescape(s []byte) string {
	return string(util.ResolveEntityNames(util.ResolveNumericReferences(util.UnescapePunctuations(s))))
}

// Plain returns an inline node's text without marks. A link keeps its address.
func Plain(n ast.Node, source []byte) string {
	var b strings.Builder
	for child := n.FirstChild(); child != nil; child = child.NextSibling() {
		b.WriteString(Plain(child, source))
	}
	switch n := n.(type) {
	case *ast.Text:
		if n.IsRaw() {
			return string(n.Value(source))
		}
		if b.WriteString(Unescape(n.Value(source))); n.SoftLineBreak() || n.HardLineBreak() {
			b.WriteByte('\n')
		}
	case *ast.AutoLink:
		b.Write(n.Label(source))
	case *ast.Link:
		b.WriteString(" (" + Unescape(n.Destination) + ")")
	case *ast.Image:
		b.WriteString(" (" + Unescape(n.Destination) + ")")
	}
	return b.String()
}

// Table lays a table out for a fixed-width font. Without pad, columns are ragged.
func Table(table ast.Node, source []byte, pad bool) string {
	var rows [][]string
	widths := map[int]int{}
	for row := table.FirstChild(); row != nil; row = row.NextSibling() {
		var cells []string
		for cell := row.FirstChild(); cell != nil; cell = cell.NextSibling() {
			s := Plain(cell, source)
			widths[len(cells)] = max(widths[len(cells)], uniseg.StringWidth(s))
			cells = append(cells, s)
		}
		rows = append(rows, cells)
	}
	var lines []string
	for _, cells := range rows {
		for i := 0; pad && i < len(cells)-1; i++ {
			cells[i] += strings.Repeat(" ", widths[i]-uniseg.StringWidth(cells[i]))
		}
		lines = append(lines, strings.Join(cells, " | "))
	}
	return strings.Join(lines, "\n")
}
