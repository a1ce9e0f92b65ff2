package web

import (
	"context"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/JohannesKaufmann/dom"
	"github.com/JohannesKaufmann/html-to-markdown/v2/converter"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/base"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/commonmark"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/strikethrough"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/table"
	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"
)

// Neither the parser nor the converter can be interrupted, and a small page can
// make either do a great deal. A page past these limits is given as plain text.
const (
	maxTags    = 100_000
	maxMarkup  = 16 << 20
	maxWork    = 200 << 20 // see work
	maxSpan    = 20
	nodeWeight = 50
)

var (
	keptAttributes = strings.Fields("href src alt class role hidden start colspan rowspan")

	// The parser copies an unclosed inline element into every later block, up to
	// three of a kind. Few kinds, with no attributes to tell them apart, bound that.
	inlineAs = map[atom.Atom]string{
		atom.B: "b", atom.Strong: "b", atom.I: "i", atom.Em: "i", atom.Code: "code", atom.Tt: "code", atom.S: "del", atom.Strike: "del",
		atom.Big: "span", atom.Font: "span", atom.Nobr: "span", atom.Small: "span", atom.U: "span",
		atom.Noscript: "div", atom.Xmp: "pre", atom.Plaintext: "pre",
	}
)

// markdown converts a page, or reports that it is too complex.
func markdown(ctx context.Context, page string, address *url.URL) (string, bool) {
	simple, ok := simplify(ctx, page, address)
	if !ok {
		return "", false
	}
	doc, err := html.Parse(strings.NewReader(simple)) // it refuses more than 512 levels
	if err != nil {
		return "", false
	}
	var title string
	if n := dom.FindFirstNode(doc, func(n *html.Node) bool { return n.DataAtom == atom.Title }); n != nil {
		title = strings.Join(strings.Fields(dom.CollectText(n)), " ")
		dom.RemoveNode(n)
	}
	prune(doc, false)
	if work(doc, 1) > maxWork {
		return "", false
	}
	conv := converter.NewConverter(converter.WithPlugins(base.NewBasePlugin(), commonmark.NewCommonmarkPlugin(),
		strikethrough.NewStrikethroughPlugin(), table.NewTablePlugin(table.WithHeaderPromotion(true),
			table.WithCellPaddingBehavior(table.CellPaddingBehaviorMinimal), table.WithNewlineBehavior(table.NewlineBehaviorPreserve))))
	md, err := conv.ConvertNode(doc)
	if title != "" {
		title = "Title: " + title + "\n\n"
	}
	return title + string(md), err == nil && len(md) > 0
}

// simplify writes a page again with only what Markdown can show, and with whole links.
func simplify(ctx context.Context, page string, address *url.URL) (string, bool) {
	var out strings.Builder
	tags := 0
	for t := range tokens(ctx, page) {
		if t.Type != html.TextToken {
			tags++
		}
		t.Attr = slices.DeleteFunc(t.Attr, func(a html.Attribute) bool { return !slices.Contains(keptAttributes, a.Key) })
		for i, a := range t.Attr {
			switch a.Key {
			case "href", "src":
				t.Attr[i].Val = ""
				if u, err := address.Parse(strings.TrimSpace(a.Val)); err == nil && slices.Contains([]string{"http", "https", "mailto"}, u.Scheme) {
					if t.Attr[i].Val = u.String(); t.DataAtom == atom.Base {
						address = u
					}
				}
			case "colspan", "rowspan":
				n, _ := strconv.Atoi(a.Val)
				t.Attr[i].Val = strconv.Itoa(min(max(n, 1), maxSpan))
			}
		}
		if name, ok := inlineAs[t.DataAtom]; ok {
			t.Data, t.Attr = name, nil
		}
		if out.WriteString(t.String()); tags > maxTags || out.Len() > maxMarkup {
			return "", false
		}
	}
	return out.String(), true
}

// prune removes what is hidden, and the menus and footers around the content.
func prune(n *html.Node, inContent bool) {
	for _, c := range dom.AllChildNodes(n) {
		role := dom.GetAttributeOr(c, "role", "")
		_, hidden := dom.GetAttribute(c, "hidden")
		around := c.DataAtom == atom.Nav || c.DataAtom == atom.Footer || c.DataAtom == atom.Aside ||
			slices.Contains([]string{"navigation", "banner", "contentinfo", "complementary", "search"}, role)
		if hidden || around && !inContent {
			n.RemoveChild(c)
		} else {
			prune(c, inContent || c.DataAtom == atom.Main || c.DataAtom == atom.Article || role == "main")
		}
	}
}

// work estimates the bytes that converting n moves: each level copies and
// indents all that is under it, and a table is padded to a rectangle.
func work(n *html.Node, depth int) int {
	size := nodeWeight + len(n.Data) + depth*strings.Count(n.Data, "\n")
	for _, a := range n.Attr {
		size += len(a.Val)
	}
	if n.DataAtom == atom.Table {
		size += nodeWeight * cells(n)
	}
	total := size * depth
	for c := n.FirstChild; c != nil && total <= maxWork; c = c.NextSibling {
		total += work(c, depth+1)
	}
	return total
}

func cells(table *html.Node) int {
	var rows, widest, spanned int
	for n := range table.Descendants() {
		if n.DataAtom != atom.Tr {
			continue
		}
		width := 0
		for cell := range n.ChildNodes() {
			cols, _ := strconv.Atoi(dom.GetAttributeOr(cell, "colspan", "1"))
			down, _ := strconv.Atoi(dom.GetAttributeOr(cell, "rowspan", "1"))
			width, spanned = width+cols*down, spanned+cols*down-1
		}
		rows, widest = rows+1, max(widest, width)
	}
	return (rows + spanned) * widest
}
