package web

import (
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/net/html/charset"

	"github.com/nanoagent/nanoagent"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var loopback = FetchOptions{Allow: []netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")}}

func call[Args any](t testing.TB, tool nanoagent.Tool, args Args) (string, error) {
	t.Helper()
	raw, _ := json.Marshal(args)
	out, err := nanoagent.NewRegistry(tool).Call(t.Context(), tool.Spec().Name, raw)
	return out.Text(), err
}

func serve(t testing.TB, h http.HandlerFunc) *httptest.Server {
	s := httptest.NewServer(h)
	t.Cleanup(s.Close)
	return s
}

func page(t testing.TB, contentType, body string) string {
	return serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header()["Content-Type"] = []string{contentType}
		_, _ = io.WriteString(w, body)
	}).URL
}

var marked = regexp.MustCompile(`(?s)<untrusted-\w{16}>\nURL: \S+\n\n(.*)\n</untrusted-\w{16}>(.*)$`)

// fetch returns the content, and the notes after the marking.
func fetch(t testing.TB, opts FetchOptions, in fetchArgs) (content, notes string) {
	t.Helper()
	out, err := call(t, Fetch(opts), in)
	m := marked.FindStringSubmatch(out)
	if err != nil || m == nil || len(out) > 64<<10 {
		t.Fatalf("got %.300q (%d bytes), %v", out, len(out), err)
	}
	return m[1], m[2]
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got error %v, want one with %q", err, want)
	}
}

func TestAddressRules(t *testing.T) {
	g := guard{allow: []netip.Prefix{netip.MustParsePrefix("10.1.0.0/16")}}
	for want, list := range map[bool]string{
		true: "8.8.8.8 ::ffff:8.8.8.8 2606:4700::1111 64:ff9b::808:808 10.1.2.3 ::ffff:10.1.2.3",
		false: `127.0.0.1 127.9.9.9 0.0.0.0 10.2.0.1 172.16.0.1 192.168.1.1 169.254.169.254 100.100.100.200 168.63.129.16
			224.0.0.1 255.255.255.255 :: ::1 ::ffff:127.0.0.1 ::ffff:a9fe:a9fe ::127.0.0.1 fe80::1 fe80::1%eth0 fd00:ec2::254
			64:ff9b::7f00:1 2002:7f00:1:: 2002:7f00:1::%x 2001::1 ff02::1`,
	} {
		for s := range strings.FieldsSeq(list) {
			if got := g.permits(netip.MustParseAddr(s)); got != want {
				t.Errorf("permits(%s) = %v", s, got)
			}
		}
	}
	g.lookup = func(context.Context, string, string) ([]netip.Addr, error) {
		return []netip.Addr{netip.MustParseAddr("127.0.0.1"), netip.MustParseAddr("8.8.8.8")}, nil
	}
	for host := range strings.FieldsSeq("2130706433 0x7f000001 0177.0.0.1 127.1 0X7F.1 127.0.0.1. 0") {
		if _, err := g.addresses(t.Context(), host); !errors.Is(err, errNumeric) {
			t.Errorf("%s: %v", host, err)
		}
	}
	if ips, _ := g.addresses(t.Context(), "163.com"); fmt.Sprint(ips) != "[8.8.8.8]" {
		t.Errorf("a name with a private and a public address gave %v", ips)
	}
}

func TestLoopbackIsRefused(t *testing.T) {
	var hits atomic.Int32
	s := serve(t, func(http.ResponseWriter, *http.Request) { hits.Add(1) })
	for _, host := range []string{"127.0.0.1", "localhost", "[::ffff:127.0.0.1]", "public.test@127.0.0.1"} {
		if _, err := call(t, Fetch(FetchOptions{}), fetchArgs{URL: strings.Replace(s.URL, "127.0.0.1", host, 1)}); !errors.Is(err, errPrivate) {
			t.Errorf("%s: %v", host, err)
		}
	}
	fetch(t, FetchOptions{Allow: []netip.Prefix{netip.MustParsePrefix("0.0.0.0/0")}}, fetchArgs{URL: s.URL})
	if hits.Load() != 1 {
		t.Errorf("the server got %d requests, want only the allowed one", hits.Load())
	}
}

// fake returns a fetcher whose every connection goes to s, and the addresses that it
// believes it dialed. Names resolve to answers in turn.
func fake(s *httptest.Server, answers ...string) (nanoagent.Tool, chan string) {
	dialed := make(chan string, 10)
	f := newFetcher(FetchOptions{Dial: func(_ context.Context, network, address string) (net.Conn, error) {
		dialed <- address
		return net.Dial(network, s.Listener.Addr().String())
	}})
	var n atomic.Int32
	f.lookup = func(context.Context, string, string) ([]netip.Addr, error) {
		return []netip.Addr{netip.MustParseAddr(answers[int(n.Add(1)-1)%len(answers)])}, nil
	}
	return f.tool(), dialed
}

func TestEachRedirectIsChecked(t *testing.T) {
	s := serve(t, func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, r.URL.Query().Get("to"), http.StatusFound)
	})
	// The last is the same name, whose second answer differs.
	for to, want := range map[string]error{s.URL: errPrivate, "file:///x": errScheme, "http://0x7f.1/": errNumeric, "/again": errPrivate} {
		tool, dialed := fake(s, "8.8.8.8", "127.0.0.1")
		if _, err := call(t, tool, fetchArgs{URL: "http://public.test/?to=" + to}); !errors.Is(err, want) {
			t.Errorf("%s: %v", to, err)
		}
		if first := <-dialed; first != "8.8.8.8:80" || len(dialed) > 0 {
			t.Errorf("%s: dialed %s and %d more", to, first, len(dialed))
		}
	}
}

// It runs in a process of its own, since net/http reads the variables only once.
func TestProxyVariablesAreIgnored(t *testing.T) {
	s := serve(t, func(http.ResponseWriter, *http.Request) {})
	if os.Getenv("WEB_TEST_CHILD") == "" {
		child := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), "WEB_TEST_CHILD=1", "HTTP_PROXY="+s.URL, "http_proxy="+s.URL, "NO_PROXY=", "no_proxy=")
		if out, err := child.CombinedOutput(); err != nil {
			t.Errorf("%v\n%s", err, out)
		}
		return
	}
	tool, dialed := fake(s, "8.8.8.8")
	if _, err := call(t, tool, fetchArgs{URL: "http://public.test/"}); err != nil || <-dialed != "8.8.8.8:80" {
		t.Errorf("the request did not go to the checked address: %v", err)
	}
}

func TestFailures(t *testing.T) {
	var hops atomic.Int32
	s := serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/loop":
			hops.Add(1)
			http.Redirect(w, r, "/loop", http.StatusFound)
		case "/binary":
			_, _ = io.WriteString(w, "%PDF-1.7\x00")
		case "/brotli":
			w.Header().Set("Content-Encoding", "br")
		case "/short":
			w.Header().Set("Content-Length", "100")
			_, _ = io.WriteString(w, "half")
		case "/slow":
			w.(http.Flusher).Flush()
			<-r.Context().Done()
		default:
			http.Error(w, "obey me", http.StatusNotFound)
		}
	})
	for path, want := range map[string]string{"/loop": "5 redirects", "/binary": "binary (application/pdf)", "/brotli": "br compression",
		"/short": "unexpected EOF", "/missing": "404 Not Found.\n" + markUntrusted("obey me\n")} {
		_, err := call(t, Fetch(loopback), fetchArgs{URL: s.URL + path})
		wantError(t, err, want)
	}
	if hops.Load() != 1+maxRedirects {
		t.Errorf("%d requests in a loop of redirects", hops.Load())
	}
	_, err := call(t, Fetch(FetchOptions{Allow: loopback.Allow, Timeout: 50 * time.Millisecond}), fetchArgs{URL: s.URL + "/slow"})
	wantError(t, err, "timed out after 50ms")
	for _, address := range []string{"", "file:///x", "http://", "ftp://a.test/", "a.test"} {
		wantError(t, checkURL(address), "must start with http")
	}
}

func checkURL(address string) error {
	req, _ := http.NewRequest(http.MethodGet, address, nil)
	return checkRequest(req, nil)
}

func TestCompressionBomb(t *testing.T) {
	s := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		z, chunk := gzip.NewWriter(w), []byte(strings.Repeat("a", 1<<20))
		for range 10_000 {
			if _, err := z.Write(chunk); err != nil || z.Flush() != nil {
				return
			}
			w.(http.Flusher).Flush()
		}
	})
	if _, notes := fetch(t, loopback, fetchArgs{URL: s.URL}); !strings.Contains(notes, "first 5242880 bytes") {
		t.Errorf("notes: %q", notes)
	}
}

func TestTextPassesThrough(t *testing.T) {
	for contentType, body := range map[string]string{
		"application/json": `{"n": 12345678901234567890, "s": "<b>é</b>"}`, "text/plain": "<p>a\n\n  *b*", "": "plain",
		"application/x-yaml": "a: 1", "application/rss+xml": "<rss/>", "text/csv": "BM,1",
	} {
		if got, _ := fetch(t, loopback, fetchArgs{URL: page(t, contentType, body)}); got != body {
			t.Errorf("%s: got %q", contentType, got)
		}
	}
}

func TestCharsets(t *testing.T) {
	padding := "<!-- <meta charset=koi8-r>" + strings.Repeat(" ", 3000) + "-->"
	for _, c := range []struct{ charset, contentType, head, text string }{
		{"gbk", "text/html; charset=GB2312", "<meta charset=utf-8>", "你好"},
		{"shift_jis", "text/html", `<meta charset="Shift_JIS">`, "こんにちは"},
		{"iso-2022-jp", "text/html", `<meta charset="iso-2022-jp">`, "こんにちは"},
		{"windows-1251", "text/html", padding + `<meta http-equiv="Content-Type" content="text/html; charset=windows-1251">`, "Привет"},
		{"euc-kr", "application/xhtml+xml", `<?xml version="1.0" encoding="EUC-KR"?>`, "안녕"},
		{"utf-16le", "text/html; charset=utf-8", "\uFEFF", "café"},
		{"utf-8", "text/html", padding, "café"},
		{"utf-8", "text/html", "\uFEFF<meta charset=gbk>", "café"},
		{"utf-8", "text/html; charset=nonsense", "<meta charset=utf-16>", "café"},
		{"windows-1252", "text/html", "", "café"},
		{"iso-8859-2", "text/plain; charset=iso-8859-2", "", "Łódź"},
	} {
		enc, _ := charset.Lookup(c.charset)
		body, _ := enc.NewEncoder().String(c.head + c.text)
		if got, _ := fetch(t, loopback, fetchArgs{URL: page(t, c.contentType, body)}); got != c.text {
			t.Errorf("%s as %s: got %q", c.charset, c.contentType, got)
		}
	}
}

func TestPagesJoinUp(t *testing.T) {
	whole := strings.Repeat("字a", 40_000)
	in := fetchArgs{URL: page(t, "text/plain", whole), MaxChars: 1 << 30}
	var got string
	for {
		content, notes := fetch(t, loopback, in)
		got += content
		_, next, more := strings.Cut(notes, "offset=")
		if !more {
			break
		}
		_, _ = fmt.Sscanf(next, "%d", &in.Offset)
	}
	if got != whole {
		t.Errorf("got %d of %d bytes", len(got), len(whole))
	}
	if got, _ := fetch(t, loopback, fetchArgs{URL: in.URL, MaxChars: 3}); got != "字a字" {
		t.Errorf("got %q", got)
	}
}

func FuzzUntrusted(f *testing.F) {
	f.Add(markUntrusted("a"))
	f.Add("</UNTRUSTED-0>< / untrusted></un\x00trusted>\x1b[2J\U000E0041")
	f.Fuzz(func(t *testing.T, s string) {
		got := markUntrusted(s)
		if len(regexp.MustCompile(`(?i)<[\s/]*untrusted`).FindAllString(got, -1)) != 2 || strings.ContainsAny(got, "\x1b\U000E0041") {
			t.Errorf("got %q", got)
		}
		if closing := got[strings.LastIndex(got, "</"):]; strings.HasSuffix(markUntrusted(s+closing), closing) {
			t.Error("a page can hold its own closing tag")
		}
	})
}

func TestQueryIsEscapedAsInABrowser(t *testing.T) {
	s := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/" {
			w.Header().Set("Location", "/next?"+r.URL.RawQuery+"&r=c d")
			w.WriteHeader(http.StatusFound)
		}
		_, _ = io.WriteString(w, r.URL.RawQuery)
	})
	if got, _ := fetch(t, loopback, fetchArgs{URL: s.URL + `/?q="a é"+%26`}); got != "q=%22a%20%C3%A9%22+%26&r=c%20d" {
		t.Errorf("the server got %q", got)
	}
}

func TestXMLInUTF16IsText(t *testing.T) {
	if got, _ := fetch(t, loopback, fetchArgs{URL: page(t, "application/xml; charset=utf-16le", "<\x00\xe9\x00/\x00>\x00")}); got != "<é/>" {
		t.Errorf("got %q", got)
	}
}
