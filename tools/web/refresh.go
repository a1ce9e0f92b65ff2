package web

import (
	"cmp"
	"context"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"

	"github.com/nanoagent/nanoagent/internal/text"
)

// maxNoticeSeconds is the longest that a page shows a notice such as "We have moved".
// A later refresh is a time-out, which often leads to a page that logs the user out.
const maxNoticeSeconds = 10

// refreshSyntax matches a delay and an address, as in "0; url=/next".
var refreshSyntax = regexp.MustCompile(`(?is)^\s*(\d+|\.)[\d.]*[\s;,]\s*[;,]?\s*(?:url\s*=\s*)?(.*)$`)

// A refresh is a Refresh header, or the meta element that stands for one.
type refresh struct {
	value    string
	base     string // of the page's relative addresses, if it names one
	noscript bool   // only a browser without scripts obeys it
}

// refreshTarget returns the address that the document sends its reader on to, or nil
// if the document is itself the page to read. content is its rendered text.
func (d *document) refreshTarget(content string) *url.URL {
	m := refreshSyntax.FindStringSubmatch(d.refresh.value)
	if m == nil || d.status/100 != 2 {
		return nil
	}
	seconds, _ := strconv.Atoi(m[1]) // ".5" is 0, and too many digits give the largest int
	isNotice := len(content) < littleText && seconds <= maxNoticeSeconds
	isNeverSeen := seconds == 0 && !d.refresh.noscript
	if !text.Blank(content) && !isNotice && !isNeverSeen {
		return nil
	}
	address := m[2]
	if strings.HasPrefix(address, `"`) || strings.HasPrefix(address, "'") {
		address, _, _ = strings.Cut(address[1:], address[:1])
	}
	base, _ := d.url.Parse(d.refresh.base)
	address = strings.TrimSpace(address)
	target, err := cmp.Or(base, d.url).Parse(address)
	if err != nil || address == "" || withoutFragment(*target) == withoutFragment(*d.url) {
		return nil // it only reloads itself
	}
	if target.Scheme != "http" && target.Scheme != "https" && !text.Blank(content) {
		return nil // it opens an app, and a browser goes on showing the page
	}
	return target
}

func withoutFragment(u url.URL) string {
	u.Fragment = ""
	return u.String()
}

// metaRefresh returns the first refresh in a page's markup.
func metaRefresh(ctx context.Context, page string) refresh {
	var r refresh
	for t := range tokens(ctx, page) {
		switch t.DataAtom {
		case atom.Noscript:
			r.noscript = t.Type == html.StartTagToken
		case atom.Base:
			r.base = cmp.Or(r.base, attribute(t, "href"))
		case atom.Meta:
			if strings.EqualFold(attribute(t, "http-equiv"), "refresh") {
				r.value = attribute(t, "content")
				return r
			}
		}
	}
	return refresh{}
}

func attribute(t html.Token, name string) string {
	for _, a := range t.Attr {
		if a.Key == name {
			return strings.TrimSpace(a.Val)
		}
	}
	return ""
}
