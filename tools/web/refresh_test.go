package web

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"testing"
)

func meta(content string) string { return `<meta http-equiv="Refresh" content="` + content + `">` }

func TestRefresh(t *testing.T) {
	article := "<p>" + strings.Repeat("Words. ", 100)
	for _, c := range []struct{ header, body, want string }{
		{body: meta("0; url=/next"), want: "at /next"},
		{body: meta("0;URL='next?a=1&amp;b=2'"), want: "at /dir/next?a=1&b=2"},
		{body: meta(" 0.5 , /next "), want: "at /next"},
		{body: meta("60; url = &quot;/next&quot;"), want: "at /next"},
		{body: `<base href="/other/">` + meta("0; url=next"), want: "at /other/next"},
		{body: "<title>Moved</title>" + meta("5; url=/next") + "We have moved.", want: "at /next"},
		{body: "<noscript>" + meta("0; url=/next") + "</noscript>", want: "at /next"},
		{body: meta("0; url=/next") + article, want: "at /next"},
		{header: "0; url=/next", want: "at /next"},

		{body: meta("5; url=/next") + article, want: "Words."},
		{body: "<noscript>" + meta("0; url=/no-scripts") + "</noscript>" + article, want: "Words."},
		{body: meta("900; url=/logout") + "Balance: 3", want: "Balance: 3"},
		{body: meta("0; url=meet://join") + "Room 4", want: "Room 4"},
		{body: meta("1") + "Building", want: "Building"},
		{body: meta("0; url=start#top") + "Building", want: "Building"},
		{body: meta("soon; url=/next") + "Building", want: "Building"},
		{body: "<!--" + meta("0; url=/next") + "-->Building", want: "Building"},
	} {
		s := serve(t, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", "text/html")
			if r.URL.Path != "/dir/start" {
				_, _ = io.WriteString(w, "at "+r.URL.RequestURI())
				return
			}
			w.Header().Set("Refresh", c.header)
			_, _ = io.WriteString(w, c.body)
		})
		for _, mode := range []string{"markdown", "text"} {
			if got, _ := fetch(t, loopback, fetchArgs{URL: s.URL + "/dir/start", Mode: mode}); !strings.HasPrefix(got, c.want) {
				t.Errorf("%.100s%s: got %.40q, want %q", c.body, c.header, got, c.want)
			}
		}
	}
}

func TestRefreshIsGuardedAsARedirectIs(t *testing.T) {
	// Each page leads to the number below it, by a redirect and a refresh in turn.
	s := serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch n, _ := strconv.Atoi(r.URL.Path[1:]); {
		case n == 0:
			_, _ = io.WriteString(w, "arrived")
		case n%2 == 0:
			http.Redirect(w, r, fmt.Sprint("/", n-1), http.StatusFound)
		default:
			_, _ = io.WriteString(w, "<html>"+meta(fmt.Sprint("0; url=/", n-1)))
		}
	})
	if got, _ := fetch(t, loopback, fetchArgs{URL: fmt.Sprint(s.URL, "/", maxRedirects)}); got != "arrived" {
		t.Errorf("got %q", got)
	}
	_, err := call(t, Fetch(loopback), fetchArgs{URL: fmt.Sprint(s.URL, "/", maxRedirects+1)})
	wantError(t, err, errRedirects.Error())

	notAllowed := strings.Replace(s.URL, "127.0.0.1", "127.0.0.2", 1)
	opts := loopback
	opts.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		if !strings.HasPrefix(address, "127.0.0.1:") {
			return nil, errors.New("the guard let " + address + " through")
		}
		return new(net.Dialer).DialContext(ctx, network, address)
	}
	for target, want := range map[string]error{notAllowed: errPrivate, "file://" + t.TempDir(): errScheme, "javascript:go()": errScheme} {
		_, err := call(t, Fetch(opts), fetchArgs{URL: page(t, "text/html", meta("0; url="+target))})
		wantError(t, err, want.Error())
	}
}
