package web

import (
	"fmt"
	"net/url"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
)

const article = `<!doctype html><title>A &amp; B</title><style>p{}</style><script>alert("<p>")</script>
<nav><a href="/">Menu</a></nav><p hidden>Hidden</p><svg><title>Icon</title></svg>
<main><h1>Head</h1><p>Some <strong>bold</strong> snake_case, a &lt; b &amp;amp; c, and <a href="../next?a=1&amp;b=2">a link</a>.<img src="data:image/png;base64,AAAA"><ul><li>one<li>two</ul><pre><code class="language-go">if a &lt; b {
	go f()
}</code></pre><table><tr><th>k<th>v<tr><td>a|b<td>2</table></main><footer>Legal</footer>`

var address = &url.URL{Scheme: "https", Host: "site.test", Path: "/docs/page"}

func TestMarkdown(t *testing.T) {
	want := "Title: A & B\n\n# Head\n\nSome **bold** snake_case, a < b &amp; c, and [a link](https://site.test/next?a=1&b=2).\n\n- one\n- two\n\n" +
		"```go\nif a < b {\n\tgo f()\n}\n```\n\n| k | v |\n|---|---|\n| a\\|b | 2 |"
	got, _ := markdown(t.Context(), article, address)
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestTextMode(t *testing.T) {
	want := "A & B\nMenu\nHidden\nHead\nSome bold snake_case, a < b &amp; c, and a link.\none\ntwo\nif a < b {\n\tgo f()\n}\nk\tv\na|b\t2\nLegal"
	got, _ := fetch(t, loopback, fetchArgs{URL: page(t, "text/html", article), Mode: "text"})
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestCostlyPagesComeAsText(t *testing.T) {
	r := strings.Repeat
	for name, body := range map[string]string{
		"deep":        r("<div>", 50_000),
		"many tags":   r("<hr>", maxTags+1),
		"indented":    r("<blockquote>", 400) + "<pre>" + r("\n", 100_000) + "</pre>",
		"ragged":      "<table><tr>" + r("<td>", 3000) + r("<tr><td>", 3000),
		"spans":       "<table>" + r("<tr><td colspan=99999 rowspan=99999>", 1000),
		"long base":   "<base href=/" + r("a", 100_000) + "/>" + r("<a href=x></a>", 1000),
		"copied link": "<p><a href=" + r("a", 100_000) + ">" + r("<p>.", 1000),
	} {
		if _, ok := markdown(t.Context(), "<h1>kept</h1>"+body, address); ok {
			t.Errorf("%s: it was converted", name)
		}
		if got, _ := fetch(t, loopback, fetchArgs{URL: page(t, "text/html", "<h1>kept</h1>"+body)}); !strings.HasPrefix(got, "kept") {
			t.Errorf("%s: got %.50q", name, got)
		}
	}
}

func TestUnclosedElementsAreNotMultiplied(t *testing.T) {
	body := "<p>"
	for i := range 400 {
		body += fmt.Sprintf("<b class=c%d>", i)
	}
	if _, ok := markdown(t.Context(), body+strings.Repeat("<p>x", 500), address); !ok {
		t.Error("the tree grew past the limit")
	}
}

func FuzzRender(f *testing.F) {
	f.Add(article, "text/html")
	f.Add("<table><td rowspan=3 colspan=2><ol start=-9><li><a href=//[>\xff", "text/html; charset=gbk")
	f.Fuzz(func(t *testing.T, body, contentType string) {
		for _, plain := range []bool{false, true} {
			d := document{url: address, contentType: contentType, body: []byte(body), cut: plain && body != ""}
			if got, _ := d.render(t.Context(), plain); !utf8.ValidString(untrusted(got)) {
				t.Errorf("got %q", got)
			}
		}
	})
}

func BenchmarkMarkdown(b *testing.B) {
	for _, n := range []int{200, 2000} {
		body := strings.Repeat(article, n)
		b.Run(fmt.Sprint(len(body)/1000, "kB"), func(b *testing.B) {
			b.SetBytes(int64(len(body)))
			for b.Loop() {
				if _, ok := markdown(b.Context(), body, address); !ok {
					b.Fatal("not converted")
				}
			}
		})
	}
}
