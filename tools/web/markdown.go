package web

import (
	"bytes"
	"context"
	"net/url"
	"slices"
	"strings"

	"github.com/JohannesKaufmann/dom"
	"github.com/JohannesKaufmann/html-to-markdown/v2/converter"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/base"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/commonmark"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/strikethrough"
	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"
)

// Neither the parser nor the converter can be interrupted, and a small page can
// make either do a great deal. A page past these limits is given as plain text.
const (
	maxTags    = 100_000
	maxMarkup  = 16 << 20
	maxWork    = 200 << 20 // see work
	nodeWeight = 50
)

// littleText is the size in bytes under which a page seems to be missing its content.
const littleText = 200

var (
	// The parser copies an unclosed inline element into every later block, up to
	// three of a kind. Few kinds, with no attributes to tell them apart, bound that.
	inlineAs = map[atom.Atom]string{
		atom.B: "b", atom.Strong: "b", atom.I: "i", atom.Em: "i", atom.Code: "code", atom.Tt: "code", atom.S: "del", atom.Strike: "del",
		atom.Big: "span", atom.Font: "span", atom.Nobr: "span", atom.Small: "span", atom.U: "span",
	}

	// The converter would drop these, or run their text into the next.
	blockAs = map[atom.Atom]string{
		atom.Noscript: "div", atom.Summary: "div", atom.Legend: "div", atom.Center: "div",
		atom.Xmp: "pre", atom.Plaintext: "pre", atom.Textarea: "pre",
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
	prune(doc)
	if work(doc, 1) > maxWork {
		return "", false
	}
	var t tables
	md, err := newConverter(&t).ConvertNode(doc)
	if title != "" {
		title = "Title: " + title + "\n\n"
	}
	return title + string(md), err == nil && len(md) > 0 && t.spanned <= maxSpanned
}

// newConverter leaves text unescaped: a model should see the page's own
// characters, and the library's escaping takes quadratic time.
func newConverter(t *tables) *converter.Converter {
	conv := converter.NewConverter(converter.WithEscapeMode(converter.EscapeModeDisabled), converter.WithPlugins(
		base.NewBasePlugin(), strikethrough.NewStrikethroughPlugin(),
		commonmark.NewCommonmarkPlugin(commonmark.WithLinkEmptyHrefBehavior(commonmark.LinkBehaviorSkip))))
	conv.Register.RendererFor("table", converter.TagTypeBlock, t.render, converter.PriorityStandard)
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
		} else if name, ok := blockAs[t.DataAtom]; ok {
			t.Data = name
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
			if err != nil || !slices.Contains([]string{"http", "https", "mailto", "tel", "ftp"}, u.Scheme) {
				continue
			}
			a.Val = u.String()
		case "alt", "class", "id", "role", "hidden", "start", "colspan", "rowspan":
		default:
			continue
		}
		kept = append(kept, a)
	}
	return kept
}

// prune removes what is hidden, and the menus and footers around the content.
// Where a page does not mark its content, it errs toward keeping them.
func prune(doc *html.Node) {
	var around []*html.Node
	if marked := survey(doc, false, &around); !marked {
		around = slices.DeleteFunc(around, func(n *html.Node) bool { return n.DataAtom == atom.Aside })
		dropped := 0
		for _, n := range around {
			dropped += textBytes(n)
		}
		if left := textBytes(doc) - dropped; left < min(littleText, dropped) {
			return // such as a table of contents
		}
	}
	for _, n := range around {
		dom.RemoveNode(n)
	}
}

// survey removes what is hidden under n, collects the outermost elements that lie
// around the content, and reports whether n holds any that is marked as such.
func survey(n *html.Node, inContent bool, around *[]*html.Node) (marked bool) {
	for _, c := range dom.AllChildNodes(n) {
		how, hidden := dom.GetAttribute(c, "hidden")
		// A reader can open the one, and React sends a page's content in the other.
		if hidden && how != "until-found" && !strings.HasPrefix(dom.GetAttributeOr(c, "id", ""), "S:") {
			n.RemoveChild(c)
			continue
		}
		role, before := dom.GetAttributeOr(c, "role", ""), len(*around)
		content := c.DataAtom == atom.Main || c.DataAtom == atom.Article || role == "main"
		content = survey(c, inContent || content, around) || content
		beside := c.DataAtom == atom.Nav || c.DataAtom == atom.Footer || c.DataAtom == atom.Aside ||
			slices.Contains([]string{"navigation", "banner", "contentinfo", "complementary", "search"}, role)
		if beside && !inContent && !content { // a menu that was never closed holds the content
			*around = append((*around)[:before], c)
		}
		marked = marked || content
	}
	return marked
}

func textBytes(root *html.Node) (size int) {
	for n := range root.Descendants() {
		if n.Type == html.TextNode {
			size += len(strings.TrimSpace(n.Data))
		}
	}
	return size
}

// work estimates the bytes that converting n moves: each level copies and
// indents all that is under it.
func work(n *html.Node, depth int) int {
	size := nodeWeight + len(n.Data) + depth*strings.Count(n.Data, "\n")
	for _, a := range n.Attr {
		size += len(a.Val)
	}
	total := size * depth
	for c := n.FirstChild; c != nil && total <= maxWork; c = c.NextSibling {
		total += work(c, depth+1)
	}
	return total
}
