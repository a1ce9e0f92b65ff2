package telegram

import (
	"fmt"
	"html"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"github.com/yuin/goldmark/ast"
	gfm "github.com/yuin/goldmark/extension/ast"

	"github.com/nanoagent/nanoagent/assistant/channel/internal/markdown"
	"github.com/nanoagent/nanoagent/assistant/internal/split"
	"github.com/nanoagent/nanoagent/internal/text"
)

const maxText = 4096 // UTF-16 units, after parsing

var (
	// mention matches each @ that could begin a name: any but one within an email address.
	mention = regexp.MustCompile(`(^|[^A-Za-z0-9@])@+|@@+`)

	itemNumber = regexp.MustCompile(`^\d+`)

	escaper = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")
)

// plain is the fallback. Its @ is the wide one, which pings nobody and adds no length.
func plain(source string) string {
	return mention.ReplaceAllStringFunc(source, func(s string) string { return strings.ReplaceAll(s, "@", "＠") })
}

// render turns Markdown into Telegram's HTML, unless the result is blank or too long.
func render(source string) (string, bool) {
	data := []byte(source)
	doc := markdown.Parse(data)
	for _, pad := range []bool{true, false} {
		r := &renderer{source: data, pad: pad, open: map[string]bool{}}
		r.blocks(doc, "\n\n")
		if shown := r.shown.String(); !text.Blank(shown) && split.Units(shown) <= maxText {
			return r.html.String(), true
		}
	}
	return "", false
}

type renderer struct {
	source      []byte
	pad         bool // align tables
	html, shown strings.Builder
	open        map[string]bool // tags
	indent      string          // within lists
}

func (r *renderer) write(s string) {
	r.shown.WriteString(s)
	r.html.WriteString(escaper.Replace(s))
}

// prose writes text in which Telegram looks for names. A word joiner hides them from it.
func (r *renderer) prose(s string) {
	r.write(mention.ReplaceAllStringFunc(s, func(s string) string { return strings.ReplaceAll(s, "@", "@\u2060") }))
}

// tag wraps what body writes, unless it is already so wrapped: quotes and links cannot nest.
func (r *renderer) tag(name, attributes string, body func()) {
	if r.open[name] {
		body()
		return
	}
	r.open[name] = true
	r.html.WriteString("<" + name + attributes + ">")
	body()
	r.html.WriteString("</" + name + ">")
	r.open[name] = false
}

func (r *renderer) blocks(parent ast.Node, gap string) {
	for n := parent.FirstChild(); n != nil; n = n.NextSibling() {
		if n != parent.FirstChild() {
			r.write(gap + r.indent)
		}
		r.block(n)
	}
}

func (r *renderer) block(node ast.Node) {
	switch n := node.(type) {
	case *ast.Heading:
		r.tag("b", "", func() { r.inlines(n) })
	case *ast.Blockquote:
		r.tag("blockquote", "", func() { r.blocks(n, "\n\n") })
	case *ast.List:
		r.list(n)
	case *ast.ThematicBreak:
		r.write("———")
	case *ast.FencedCodeBlock:
		r.pre(string(n.Lines().Value(r.source)), string(n.Language(r.source)))
	case *ast.CodeBlock:
		r.pre(string(n.Lines().Value(r.source)), "")
	case *gfm.Table:
		r.pre(markdown.Table(n, r.source, r.pad), "")
	default:
		r.inlines(n)
	}
}

func (r *renderer) list(list *ast.List) {
	outer, number := r.indent, list.Start
	for item := list.FirstChild(); item != nil; item, number = item.NextSibling(), number+1 {
		if item != list.FirstChild() {
			r.write("\n" + outer)
		}
		if list.IsOrdered() {
			// A list may skip numbers on purpose. One that repeats its first is counted.
			if written, err := strconv.Atoi(string(itemNumber.Find(r.source[max(item.Pos(), 0):]))); err == nil && written != list.Start {
				number = written
			}
			r.write(fmt.Sprint(number, ". "))
		} else {
			r.write("• ")
		}
		r.indent = outer + "   "
		r.blocks(item, "\n")
	}
	r.indent = outer
}

func (r *renderer) pre(code, language string) {
	write := func() { r.write(strings.TrimSuffix(code, "\n")) }
	r.tag("pre", "", func() {
		if language == "" {
			write()
		} else {
			r.tag("code", ` class="language-`+html.EscapeString(language)+`"`, write)
		}
	})
}

func (r *renderer) inlines(parent ast.Node) {
	for n := parent.FirstChild(); n != nil; n = n.NextSibling() {
		r.inline(n)
	}
}

func (r *renderer) inline(node ast.Node) {
	children := func() { r.inlines(node) }
	switch n := node.(type) {
	case *ast.Emphasis:
		if n.Level == 1 {
			r.tag("i", "", children)
		} else {
			r.tag("b", "", children)
		}
	case *gfm.Strikethrough:
		r.tag("s", "", children)
	case *ast.CodeSpan:
		if r.open["a"] { // a link cannot hold code
			children()
		} else {
			r.tag("code", "", func() { r.write(markdown.Plain(n, r.source)) })
		}
	case *ast.Link:
		r.link(n, markdown.Unescape(n.Destination))
	case *ast.Image:
		r.link(n, markdown.Unescape(n.Destination))
	case *ast.AutoLink:
		r.autolink(n)
	default:
		r.prose(strings.ReplaceAll(markdown.Plain(n, r.source), "\n", "\n"+r.indent))
	}
}

// link makes only web addresses live. A tg:// one could mention a user.
func (r *renderer) link(n ast.Node, address string) {
	switch {
	case !n.HasChildren():
		r.prose(address)
	case isWeb(address):
		r.tag("a", href(address), func() { r.inlines(n) })
	case address == "" || strings.HasPrefix(strings.ToLower(address), "tg:"):
		r.inlines(n)
	default:
		r.inlines(n)
		r.prose(" (" + address + ")")
	}
}

// autolink leaves an address for Telegram to find, unless a word joiner would break it.
func (r *renderer) autolink(n *ast.AutoLink) {
	label := func() { r.prose(string(n.Label(r.source))) }
	if address := string(n.URL(r.source)); isWeb(address) && mention.MatchString(address) {
		r.tag("a", href(address), label)
	} else {
		label()
	}
}

func isWeb(address string) bool {
	u, err := url.Parse(address)
	return err == nil && (u.Scheme == "http" || u.Scheme == "https") && u.Host != ""
}

func href(address string) string { return ` href="` + html.EscapeString(address) + `"` }
