package web

import (
	"bytes"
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
	doc, err := html.Parse(bytes.NewReader(simple)) // it refuses more than 512 levels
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
	escapeBars(doc, false)
	md, err := newConverter().ConvertNode(doc)
	if title != "" {
		title = "Title: " + title + "\n\n"
	}
	return title + string(md), err == nil && len(md) > 0
}

// newConverter leaves text unescaped: a model should see the page's own
// characters, and the library's escaping takes quadratic time.
func newConverter() *converter.Converter {
	conv := converter.NewConverter(converter.WithEscapeMode(converter.EscapeModeDisabled), converter.WithPlugins(
		base.NewBasePlugin(), commonmark.NewCommonmarkPlugin(), strikethrough.NewStrikethroughPlugin(),
		table.NewTablePlugin(table.WithHeaderPromotion(true), table.WithCellPaddingBehavior(table.CellPaddingBehaviorMinimal),
			table.WithNewlineBehavior(table.NewlineBehaviorPreserve))))
	// Between these two, the base plugin writes < and > as entities.
	conv.Register.TextTransformer(func(_ converter.Context, s string) string { return strings.ReplaceAll(s, "&", "&amp;") }, converter.PriorityEarly)
	conv.Register.TextTransformer(func(_ converter.Context, s string) string { return html.UnescapeString(s) }, converter.PriorityLate)
	return conv
}

// simplify writes a page again with only what Markdown can show, and with whole links.
func simplify(ctx context.Context, page string, address *url.URL) ([]byte, bool) {
	var out []byte
	var tags, last int // last is where the previous token starts
	var afterPre bool
	for t := range tokens(ctx, page) {
		t.Attr = simplifyAttributes(t.Attr, address)
		if t.DataAtom == atom.Base && len(t.Attr) == 1 && t.Attr[0].Key == "href" {
			if u, err := address.Parse(t.Attr[0].Val); err == nil {
				address = u
			}
		}
		if afterPre && t.DataAtom == atom.Code && len(t.Attr) > 0 { // its class names the language
			out = append(out[:last], html.Token{Type: html.StartTagToken, Data: "pre", Attr: t.Attr}.String()...)
		}
		if name, ok := inlineAs[t.DataAtom]; ok {
			t.Data, t.Attr = name, nil
		}
		if t.Type != html.TextToken {
			tags++
		}
		last, afterPre = len(out), t.DataAtom == atom.Pre && t.Type == html.StartTagToken
		if out = append(out, t.String()...); tags > maxTags || len(out) > maxMarkup {
			return nil, false
		}
	}
	return out, true
}

func simplifyAttributes(all []html.Attribute, address *url.URL) []html.Attribute {
	kept := all[:0]
	for _, a := range all {
		switch a.Key {
		case "href", "src":
			u, err := address.Parse(strings.TrimSpace(a.Val))
			if err != nil || !slices.Contains([]string{"http", "https", "mailto"}, u.Scheme) {
				continue
			}
			a.Val = u.String()
		case "colspan", "rowspan":
			n, _ := strconv.Atoi(a.Val)
			a.Val = strconv.Itoa(min(max(n, 1), maxSpan))
		case "alt", "class", "id", "role", "hidden", "start":
		default:
			continue
		}
		kept = append(kept, a)
	}
	return kept
}

// prune removes what is hidden, and the menus and footers around the content.
func prune(n *html.Node, inContent bool) {
	for _, c := range dom.AllChildNodes(n) {
		role := dom.GetAttributeOr(c, "role", "")
		how, hidden := dom.GetAttribute(c, "hidden")
		// A reader can open the one, and React sends a page's content in the other.
		hidden = hidden && how != "until-found" && !strings.HasPrefix(dom.GetAttributeOr(c, "id", ""), "S:")
		around := c.DataAtom == atom.Nav || c.DataAtom == atom.Footer || c.DataAtom == atom.Aside ||
			slices.Contains([]string{"navigation", "banner", "contentinfo", "complementary", "search"}, role)
		if hidden || around && !inContent {
			n.RemoveChild(c)
		} else {
			prune(c, inContent || c.DataAtom == atom.Main || c.DataAtom == atom.Article || role == "main")
		}
	}
}

// escapeBars keeps the text of a cell from splitting it in two.
func escapeBars(n *html.Node, inCell bool) {
	if inCell && n.Type == html.TextNode {
		n.Data = strings.ReplaceAll(n.Data, "|", `\|`)
	}
	for c := range n.ChildNodes() {
		escapeBars(c, n.DataAtom != atom.Pre && (inCell || n.DataAtom == atom.Td || n.DataAtom == atom.Th))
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
