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

func TestNoTextIsLostJoinedOrMoved(t *testing.T) {
	long := strings.Repeat("words ", 40) + "end"
	for _, c := range [][2]string{
		{`<table><tr><td>1<td>2<td><ul><li>x<li>y</ul><tr><td>3<td><td>5</table>`, "| 1 | 2 | - x<br>- y |\n|---|---|---|\n| 3 |  | 5 |"},
		{`<table><caption>C</caption><tr><td>k<tr><th>r<td>1<br>2</table>`, "C\n\n| k |  |\n|---|---|\n| r | 1<br>2 |"},
		{`<table><tr><td colspan=2 rowspan=2>a<td>b<tr><td>c<tr><td colspan=99>d</table>`, "| a |  | b |\n|---|---|---|\n|  |  | c |\n| d |"},
		{`<table><tr><td rowspan=30>a<td>b` + strings.Repeat("<tr><td>c", 30), "| a | b |\n|---|---|\n" + strings.Repeat("|  | c |\n", 29) + "| c |"},
		{`<table><thead><tr><td rowspan=0>a<td>b<tr><td>c<tbody><tr><td>d</table>`, "| a | b |\n|---|---|\n|  | c |\n| d |"},
		{`<table role=presentation><tr><td>1<td>2<tr><td>3<td>4</table>`, "1 | 2\n\n3 | 4"},
		{`<table><tr><td><table><tr><td>1<td>2</table><td>7<td>8</table>`, "| 1 | 2 |\n|---|---|\n\n7\n\n8"},
		{"<table><tr><td>1<td><pre>a\n b</pre></table>", "1\n\n```\na\n b\n```"},
		{`10<sup>6</sup><select><option>1<option>2</select><button>3</button><math><mn>4</mn><mn>5</mn></math>`, "10^6 1 2 3 4 5"},
		{`<details><summary>a</summary>b</details><textarea>c</textarea><a name=x>d</a>`, "a\n\nb\n\n```\nc\n```\n\nd"},
		{`<p>a</p><nav>b<main>c</main>`, "a\n\nb\n\nc"},
		{`<h1>a</h1><nav><a href=/b>chapter</a></nav>`, "# a\n\n[chapter](https://site.test/b)"},
		{`<nav>menu</nav><p>` + long + `</p><aside>warning</aside><footer>legal</footer>`, long + "\n\nwarning"},
		{`<nav>menu</nav><article>a</article><aside>advert</aside>`, "a"},
	} {
		if got, _ := markdown(t.Context(), c[0], address); got != c[1] {
			t.Errorf("%.100s:\n got %q\nwant %q", c[0], got, c[1])
		}
	}
	ragged := "<table><tr>" + strings.Repeat("<td>a", 3000) + strings.Repeat("<tr><td>b", 3000)
	if got, ok := markdown(t.Context(), ragged, address); !ok || len(got) > 2*len(ragged) {
		t.Errorf("a ragged table gave %d bytes, %v", len(got), ok)
	}
}

func TestPagesWithoutTextSaySo(t *testing.T) {
	for body, want := range map[string]string{"": "no text", `<title>App</title><div id=root></div><script src=a></script>`: "scripts"} {
		if _, notes := fetch(t, loopback, fetchArgs{URL: page(t, "text/html", body)}); !strings.Contains(notes, want) {
			t.Errorf("%q: the notes are %q", body, notes)
		}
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
			if got, _ := d.render(t.Context(), plain); !utf8.ValidString(markUntrusted(got)) {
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
