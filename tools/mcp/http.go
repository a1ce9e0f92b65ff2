package mcp

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tmaxmax/go-sse"
)

func (s *server) dialHTTP(l *link, kind transportKind) (sdk.Connection, error) {
	origin, err := url.Parse(s.config.URL)
	if err != nil {
		return nil, err
	}
	var client http.Client
	if s.client.opts.HTTPClient != nil {
		client = *s.client.opts.HTTPClient
	}
	if client.Transport == nil {
		own := &http.Transport{Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true, MaxIdleConnsPerHost: 64, IdleConnTimeout: time.Minute}
		l.onAbort(own.CloseIdleConnections)
		client.Transport = own
	}
	limit := s.client.opts.MaxMessageBytes
	transport := &roundTripper{client.Transport, l.ctx, origin, s.config.Headers, limit}
	if kind == overSSE {
		client.Transport = transport
		conn, err := (&sdk.SSEClientTransport{Endpoint: s.config.URL, HTTPClient: &client, MaxEventSize: limit}).Connect(l.ctx)
		return &keepingConn{Connection: conn}, err
	}
	client.Transport = &listener{transport, s, l}
	return (&sdk.StreamableClientTransport{Endpoint: s.config.URL, HTTPClient: &client, MaxEventSize: limit}).Connect(l.ctx)
}

// A roundTripper holds a link's requests to one origin, and ends them with the link.
type roundTripper struct {
	next    http.RoundTripper
	link    context.Context
	origin  *url.URL
	headers map[string]string
	limit   int
}

func (t *roundTripper) RoundTrip(req *http.Request) (*http.Response, error) {
	if err := t.check(req.URL); err != nil {
		if req.Body != nil {
			req.Body.Close()
		}
		return nil, err
	}
	ctx, cancel := context.WithCancel(req.Context())
	stop := context.AfterFunc(t.link, cancel)
	release := func() { stop(); cancel() }
	req = req.Clone(ctx)
	for name, value := range t.headers {
		if req.Header.Get(name) == "" { // the protocol's own headers win
			req.Header.Set(name, value)
		}
	}

	e := exchangeOf(ctx)
	earlier := e.sent.Swap(true)
	resp, err := t.next.RoundTrip(req)
	if turnedAway(req, resp, err) {
		e.sent.Store(earlier)
	}
	if err != nil {
		release()
		return nil, err
	}
	resp.Body = &body{ReadCloser: resp.Body, events: isEventStream(resp), limit: t.limit, exchange: e, release: release}
	return resp, nil
}

func (t *roundTripper) check(u *url.URL) error {
	if u.Scheme != t.origin.Scheme || !strings.EqualFold(u.Host, t.origin.Host) {
		return fmt.Errorf("the server points to %s://%s, which is not the configured host", u.Scheme, u.Host)
	}
	return t.link.Err()
}

// turnedAway reports whether it is certain that the server did not act on req.
func turnedAway(req *http.Request, resp *http.Response, err error) bool {
	if err != nil {
		op, ok := errors.AsType[*net.OpError](err)
		return ok && op.Op == "dial"
	}
	// The specification gives 404 for a session that is gone; the TypeScript servers give 400.
	gone := resp.StatusCode == http.StatusNotFound || resp.StatusCode == http.StatusBadRequest
	return gone && req.Header.Get("Mcp-Session-Id") != ""
}

// A body bounds each message that the SDK reads from it, and shows it to an exchange.
type body struct {
	io.ReadCloser
	events   bool
	limit    int
	exchange *exchange
	release  func()
	unseen   []byte // a message that is not yet whole
}

func (b *body) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	from := max(len(b.unseen)-len("\n\r"), 0)
	if cap(b.unseen)-len(b.unseen) < n { // Doubling copies a long message less often than append would.
		b.unseen = slices.Grow(b.unseen, len(b.unseen)+n)
	}
	b.unseen = append(b.unseen, p[:n]...)
	whole, limit := 0, b.limit
	if b.events {
		limit *= 2 // the SDK bounds an event too, and says more
		for _, gap := range []string{"\n\n", "\n\r\n"} {
			if i := bytes.LastIndex(b.unseen[from:], []byte(gap)); i >= 0 {
				whole = max(whole, from+i+len(gap))
			}
		}
	}
	if len(b.unseen)-whole > limit {
		return 0, tooLarge(b.limit)
	}
	if errors.Is(err, io.EOF) {
		whole = len(b.unseen)
	}
	if whole > 0 {
		if err := b.show(b.unseen[:whole]); err != nil {
			return 0, err
		}
		b.unseen = b.unseen[whole:]
	}
	return n, err
}

func (b *body) show(data []byte) error {
	if !b.events {
		return b.showMessage(data)
	}
	stream := io.MultiReader(bytes.NewReader(data), strings.NewReader("\n\n"))
	for msg := range messages(stream, b.limit) {
		if err := b.showMessage([]byte(msg)); err != nil {
			return err
		}
	}
	return nil
}

func (b *body) showMessage(data []byte) error {
	if err := checkValues(data, b.limit); err != nil {
		b.exchange.refused.Store(&err)
		return err
	}
	b.exchange.keep(decode(data))
	return nil
}

func (b *body) Close() error {
	defer b.release()
	return b.ReadCloser.Close()
}

// messages yields the data of the events in a stream, until one is broken or over limit.
func messages(stream io.Reader, limit int) iter.Seq[string] {
	return func(yield func(string) bool) {
		for event, err := range sse.Read(stream, &sse.ReadConfig{MaxEventSize: limit}) {
			if err != nil || (event.Type == "" || event.Type == "message") && !yield(event.Data) {
				return
			}
		}
	}
}

func tooLarge(limit int) error {
	return fmt.Errorf("a message exceeded the limit of %d bytes (MaxMessageBytes)", limit)
}
