package web

import (
	"context"
	"iter"
	"slices"
	"strings"

	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"
)

var (
	// unseen elements hold nothing that a reader sees as text.
	unseen = []atom.Atom{atom.Script, atom.Style, atom.Template, atom.Svg, atom.Iframe, atom.Noembed, atom.Noframes}

	blocks = []atom.Atom{atom.P, atom.Div, atom.Br, atom.Hr, atom.Li, atom.Dt, atom.Dd, atom.Tr, atom.Pre, atom.Blockquote,
		atom.H1, atom.H2, atom.H3, atom.H4, atom.H5, atom.H6, atom.Title, atom.Section, atom.Article, atom.Main, atom.Nav,
		atom.Header, atom.Footer, atom.Aside, atom.Table, atom.Ul, atom.Ol, atom.Figcaption, atom.Summary, atom.Option, atom.Caption, atom.Legend}

	// leads keep an element's text from joining the text before it: 10<sup>6</sup> is not 106.
	leads = map[atom.Atom]string{atom.Sup: "^", atom.Option: " ", atom.Button: " ", atom.Label: " ", atom.Mn: " ", atom.Mi: " "}
)

// tokens yields a page's tags and visible text, in one pass and at any depth of nesting.
func tokens(ctx context.Context, page string) iter.Seq[html.Token] {
	return func(yield func(html.Token) bool) {
		z := html.NewTokenizer(strings.NewReader(page))
		var skipped atom.Atom
		var depth int // of skipped elements
		for z.Next() != html.ErrorToken && ctx.Err() == nil {
			t := z.Token()
			if t.DataAtom == atom.Noscript || t.Type == html.SelfClosingTagToken {
				z.NextIsNotRawText() // we run no scripts; and in XHTML, <script/> is whole
			}
			switch {
			case t.Type == html.StartTagToken && (depth == 0 && slices.Contains(unseen, t.DataAtom) || depth > 0 && t.DataAtom == skipped):
				skipped, depth = t.DataAtom, depth+1
			case depth > 0:
				if t.Type == html.EndTagToken && t.DataAtom == skipped {
					depth--
				}
			case t.Type == html.CommentToken || t.Type == html.DoctypeToken || slices.Contains(unseen, t.DataAtom):
			case !yield(t):
				return
			case t.Type == html.StartTagToken && leads[t.DataAtom] != "":
				if !yield(html.Token{Type: html.TextToken, Data: leads[t.DataAtom]}) {
					return
				}
			}
		}
	}
}

// plainText returns a page's text, with a line for each block.
func plainText(ctx context.Context, page string) string {
	var out strings.Builder
	var gap string // owed before the next word
	var pre bool
	write := func(s string) {
		if out.Len() > 0 {
			out.WriteString(gap)
		}
		out.WriteString(s)
		gap = ""
	}
	for t := range tokens(ctx, page) {
		switch {
		case t.Type == html.TextToken && pre:
			write(t.Data)
		case t.Type == html.TextToken:
			for _, r := range t.Data {
				if !strings.ContainsRune(" \t\n\r\f", r) {
					write(string(r))
				} else if gap == "" {
					gap = " "
				}
			}
		case slices.Contains(blocks, t.DataAtom):
			gap = "\n"
			if t.DataAtom == atom.Pre {
				pre = t.Type == html.StartTagToken
			}
		case (t.DataAtom == atom.Td || t.DataAtom == atom.Th) && gap != "\n":
			gap = "\t"
		}
	}
	return out.String()
}
