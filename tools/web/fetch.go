// Package web gives an agent web_fetch and web_search.
//
// By default web_fetch connects only to public addresses, and both tools mark
// what they return as untrusted.
package web

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/text"
)

const (
	defaultTimeout = 30 * time.Second
	maxRedirects   = 5
	maxURLBytes    = 8 << 10
	userAgent      = "Mozilla/5.0 (compatible; nanoagent)"

	// pageBytes keeps a result and its notes under the 64 KiB at which the loop clips.
	pageBytes = 50_000
)

// FetchOptions configure web_fetch.
type FetchOptions struct {
	// Allow lists networks to reach although they are not public.
	Allow []netip.Prefix

	Timeout  time.Duration // for a whole call; 0 means 30 seconds
	MaxBytes int           // read of a body, after decompression; 0 means 5 MiB

	// Dial opens connections, through a SOCKS proxy for instance. It gets only
	// IP addresses that passed the check. Nil dials directly. HTTP_PROXY and its
	// kin are ignored, since a proxy would resolve names where we cannot check them.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
}

// Fetch returns the web_fetch tool. It holds nothing open between calls.
func Fetch(opts FetchOptions) nanoagent.Tool { return newFetcher(opts).tool() }

type fetcher struct {
	guard
	timeout  time.Duration
	maxBytes int
}

func newFetcher(opts FetchOptions) *fetcher {
	if opts.Dial == nil {
		opts.Dial = new(net.Dialer).DialContext
	}
	return &fetcher{
		guard:    guard{allow: slices.Clone(opts.Allow), lookup: net.DefaultResolver.LookupNetIP, dial: opts.Dial},
		timeout:  cmp.Or(max(opts.Timeout, 0), defaultTimeout),
		maxBytes: cmp.Or(max(opts.MaxBytes, 0), 5<<20),
	}
}

func (f *fetcher) tool() nanoagent.Tool {
	tool := nanoagent.NewTool("web_fetch", "Fetch a URL. HTML comes as Markdown; text and JSON come as they are. Scripts do not run.", f.fetch)
	tool.ReadOnly = true
	return tool
}

type fetchArgs struct {
	URL      string `json:"url"`
	Mode     string `json:"extractMode,omitempty" jsonschema:"For HTML. The default is markdown; text also keeps menus and footers,enum=markdown,enum=text"`
	MaxChars int    `json:"maxChars,omitempty" jsonschema:"The most characters to return; 50000 at most and by default,minimum=0"`
	Offset   int    `json:"offset,omitempty" jsonschema:"Characters to skip; for going on in a long page,minimum=0"`
}

// A document is a server's answer.
type document struct {
	url         *url.URL // after redirects
	status      int
	contentType string
	body        []byte
	cut         bool
	refresh     refresh // from the header, or else from the markup once it is rendered
}

func (f *fetcher) fetch(ctx context.Context, in fetchArgs) (string, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, f.timeout, fmt.Errorf("timed out after %v", f.timeout))
	defer cancel()
	doc, content, err := f.load(ctx, strings.TrimSpace(in.URL), in.Mode == "text")
	switch {
	case ctx.Err() != nil:
		return "", fmt.Errorf("the fetch was stopped: %w", context.Cause(ctx))
	case doc != nil && doc.status/100 != 2:
		return "", fmt.Errorf("the server answered %d %s.\n%s", doc.status, http.StatusText(doc.status), markUntrusted(text.Short(content, 1000)))
	case err != nil:
		return "", describe(err)
	}
	page, note, err := paginate(content, in.Offset, cmp.Or(in.MaxChars, pageBytes))
	if err != nil {
		return "", err
	}
	switch {
	case doc.cut:
		note += fmt.Sprintf("\n[Only the first %d bytes of the response were read.]", f.maxBytes)
	case len(content) < littleText && !strings.Contains(content, "<script") && bytes.Contains(doc.body, []byte("<script")):
		note += "\n[The page has little text. It may need its scripts, which do not run.]"
	case text.Blank(content):
		note += "\n[The response has no text.]"
	}
	return markUntrusted("URL: "+text.Short(doc.url.Redacted(), 1000)+"\n\n"+page) + note, nil
}

// load gets and renders the page at address, or the one that its redirects and refreshes lead to.
func (f *fetcher) load(ctx context.Context, address string, plain bool) (*document, string, error) {
	var trail trail
	for {
		doc, err := f.get(ctx, address, &trail)
		if err != nil {
			return nil, "", err
		}
		content, err := doc.render(ctx, plain)
		if err != nil {
			return doc, "", err
		}
		target := doc.refreshTarget(content)
		if target == nil {
			return doc, content, nil
		}
		address = target.String()
	}
}

// describe marks the text of an error, which may quote the server.
func describe(err error) error {
	for _, ours := range []error{errPrivate, errNumeric, errScheme, errRedirects} {
		if errors.Is(err, ours) {
			return ours
		}
	}
	if e, ok := errors.AsType[*url.Error](err); ok {
		err = e.Err
	}
	return errors.New("the fetch failed.\n" + markUntrusted(text.Short(err.Error(), 500)))
}

var (
	errScheme    = fmt.Errorf("refused: a URL must start with http:// or https://, name a host, and fit %d bytes", maxURLBytes)
	errRedirects = fmt.Errorf("stopped after %d redirects", maxRedirects)
)

// A trail holds the requests of one call, so that redirects and refreshes share a limit.
type trail []*http.Request

// add checks the next request. The client's own list of earlier ones starts anew at each refresh.
func (t *trail) add(req *http.Request, _ []*http.Request) error {
	err := checkRequest(req, *t)
	*t = append(*t, req)
	return err
}

func checkRequest(req *http.Request, via []*http.Request) error {
	if u := req.URL; u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || len(u.String()) > maxURLBytes {
		return errScheme
	}
	if len(via) > maxRedirects {
		return errRedirects
	}
	req.Header.Del("Referer")
	req.URL.RawQuery = notInQuery.ReplaceAllStringFunc(req.URL.RawQuery, url.PathEscape)
	return nil
}

// A browser escapes these in a query. net/http sends them as they are, and servers refuse them.
var notInQuery = regexp.MustCompile(`[^!-~]+|["<>]`)

func (f *fetcher) get(ctx context.Context, address string, trail *trail) (*document, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	if err := trail.add(req, nil); err != nil {
		return nil, err
	}
	req.Header.Set("User-Agent", userAgent)
	req.Header.Set("Accept", "text/html, text/markdown, text/plain, application/json, */*;q=0.5")

	transport := &http.Transport{DialContext: f.connect, ForceAttemptHTTP2: true, DisableKeepAlives: true,
		TLSHandshakeTimeout: f.timeout, MaxResponseHeaderBytes: 256 << 10}
	defer transport.CloseIdleConnections() // it also ends a dial in progress
	resp, err := (&http.Client{Transport: transport, CheckRedirect: trail.add}).Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if coding := resp.Header.Get("Content-Encoding"); slices.Contains([]string{"br", "zstd", "deflate", "compress"}, strings.ToLower(coding)) {
		return nil, fmt.Errorf("the server sent %s compression, which was not asked for", coding)
	}
	body, err := io.ReadAll(io.LimitReader(resp.Body, int64(f.maxBytes)+1))
	if err != nil {
		return nil, err
	}
	return &document{url: resp.Request.URL, status: resp.StatusCode, contentType: resp.Header.Get("Content-Type"),
		body: body[:min(len(body), f.maxBytes)], cut: len(body) > f.maxBytes, refresh: refresh{value: resp.Header.Get("Refresh")}}, nil
}

// paginate returns up to limit characters from offset, and a note if more follow.
func paginate(content string, offset, limit int) (page, note string, err error) {
	total := utf8.RuneCountInString(content)
	if offset > 0 && offset >= total {
		return "", "", fmt.Errorf("offset %d is past the end: the text has %d characters", offset, total)
	}
	rest := content[len(firstChars(content, offset)):]
	page = firstChars(text.Head(rest, pageBytes), limit)
	if len(page) < len(rest) {
		next := offset + utf8.RuneCountInString(page)
		note = fmt.Sprintf("\n[Truncated at character %d of %d. To go on, use offset=%[1]d.]", next, total)
	}
	return page, note, nil
}

func firstChars(s string, n int) string {
	for i := range s {
		if n--; n < 0 {
			return s[:i]
		}
	}
	return s
}
