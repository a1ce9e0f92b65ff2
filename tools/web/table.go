package web

import (
	"bytes"
	"slices"
	"strconv"
	"strings"

	"github.com/JohannesKaufmann/dom"
	"github.com/JohannesKaufmann/html-to-markdown/v2/converter"
	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"
)

const (
	maxColspan, maxRowspan = 1000, 65534 // as in HTML

	// maxSpanned bounds the empty cells that a page's spans stand for.
	maxSpanned = 500_000
)

// tables renders the tables of one page. The converter's own plugin reorders rows,
// and runs cells together in a table that it cannot draw, so that 1 and 2 read as 12.
type tables struct{ spanned int }

func (t *tables) render(ctx converter.Context, w converter.Writer, table *html.Node) converter.RenderStatus {
	content := func(n *html.Node) string {
		var b bytes.Buffer
		ctx.RenderChildNodes(ctx, &b, n)
		return strings.TrimSpace(b.String())
	}
	var blocks []string
	var rows [][]string
	for group := range table.ChildNodes() {
		if group.DataAtom == atom.Caption {
			blocks = append(blocks, content(group))
		} else {
			rows = append(rows, t.rows(group, content)...)
		}
	}
	if isLayout(table) {
		for _, row := range rows {
			blocks = append(blocks, flow(row))
		}
	} else {
		blocks = append(blocks, grid(rows))
	}
	_, _ = w.WriteString("\n\n" + strings.Join(blocks, "\n\n") + "\n\n")
	return converter.RenderSuccess
}

// rows returns the text of a row group's cells, each in its own column.
func (t *tables) rows(group *html.Node, content func(*html.Node) string) (rows [][]string) {
	var freeAt []int // for each column, the first row that no span covers
	for tr := range group.ChildNodes() {
		var row []string
		for cell := range tr.ChildNodes() {
			if cell.DataAtom != atom.Td && cell.DataAtom != atom.Th || t.spanned > maxSpanned {
				continue
			}
			for ; len(row) < len(freeAt) && freeAt[len(row)] > len(rows); t.spanned++ {
				row = append(row, "")
			}
			first, across := len(row), max(span(cell, "colspan", maxColspan), 1)
			row = append(append(row, content(cell)), make([]string, across-1)...)
			t.spanned += across - 1
			freeAt = append(freeAt, make([]int, max(len(row)-len(freeAt), 0))...)
			down := span(cell, "rowspan", maxRowspan)
			if down == 0 { // to the end of the group
				down = maxRowspan
			}
			for column := first; column < len(row); column++ {
				freeAt[column] = len(rows) + down
			}
		}
		if tr.DataAtom == atom.Tr {
			rows = append(rows, row)
		}
	}
	return rows
}

func span(cell *html.Node, name string, limit int) int {
	n, err := strconv.Atoi(strings.TrimSpace(dom.GetAttributeOr(cell, name, "")))
	if err != nil || n < 0 {
		return 1
	}
	return min(n, limit)
}

// isLayout reports whether a table holds what a Markdown cell cannot.
func isLayout(table *html.Node) bool {
	for n := range table.Descendants() {
		if slices.Contains([]atom.Atom{atom.Table, atom.Pre, atom.H1, atom.H2}, n.DataAtom) {
			return true
		}
	}
	return dom.GetAttributeOr(table, "role", "") == "presentation"
}

// flow writes a row as ordinary text.
func flow(row []string) string {
	if slices.ContainsFunc(row, func(cell string) bool { return strings.Contains(cell, "\n") }) {
		return strings.Join(row, "\n\n")
	}
	return strings.Join(trimRow(row), " | ")
}

// grid writes a Markdown table, whose header is the first row.
func grid(rows [][]string) string {
	width := 0
	for i, row := range rows {
		rows[i] = trimRow(row)
		width = max(width, len(rows[i]))
	}
	if rows = slices.DeleteFunc(rows, func(row []string) bool { return len(row) == 0 }); len(rows) == 0 {
		return ""
	}
	rows[0] = append(rows[0], make([]string, width-len(rows[0]))...)
	var out strings.Builder
	for i, row := range rows {
		for _, cell := range row {
			out.WriteString("| " + oneLine(cell) + " ")
		}
		out.WriteString("|\n")
		if i == 0 {
			out.WriteString(strings.Repeat("|---", width) + "|\n")
		}
	}
	return out.String()
}

func trimRow(row []string) []string {
	for len(row) > 0 && row[len(row)-1] == "" {
		row = row[:len(row)-1]
	}
	return row
}

func oneLine(cell string) string {
	var lines []string
	for line := range strings.Lines(cell) {
		if line = strings.TrimSpace(line); line != "" {
			lines = append(lines, strings.ReplaceAll(line, "|", `\|`))
		}
	}
	return strings.Join(lines, "<br>")
}
