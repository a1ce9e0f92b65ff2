package mcp

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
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
	transport := &roundTripper{client.Transport, l.ctx, origin, s.config.Headers, int64(limit)}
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
	limit   int64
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
	resp.Body = t.body(resp, e, release)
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

func (t *roundTripper) body(resp *http.Response, e *exchange, release func()) io.ReadCloser {
	events := isEventStream(resp)
	b := &body{Reader: resp.Body, closer: resp.Body, release: release}
	if !events || e.keep { // the SDK bounds each event, and nothing else
		b.Reader = http.MaxBytesReader(nil, resp.Body, t.limit)
	}
	if e.keep {
		r := &recorder{events: events}
		b.Reader = io.TeeReader(b.Reader, r)
		e.mu.Lock()
		e.bodies = append(e.bodies, r)
		e.mu.Unlock()
	}
	return b
}

type body struct {
	io.Reader
	closer  io.Closer
	release func()
}

func (b *body) Read(p []byte) (int, error) {
	n, err := b.Reader.Read(p)
	if e, ok := errors.AsType[*http.MaxBytesError](err); ok {
		err = tooLarge(int(e.Limit))
	}
	return n, err
}

func (b *body) Close() error {
	defer b.release()
	return b.closer.Close()
}

func tooLarge(limit int) error {
	return fmt.Errorf("a message exceeded the limit of %d bytes (MaxMessageBytes)", limit)
}

// A recorder holds a copy of a response's body.
type recorder struct {
	events bool
	mu     sync.Mutex
	data   []byte
}

func (r *recorder) Write(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.data = append(r.data, p...)
	return len(p), nil
}

func (r *recorder) result() json.RawMessage {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.events {
		return resultOf(r.data)
	}
	stream := io.MultiReader(bytes.NewReader(r.data), strings.NewReader("\n\n"))
	for event, err := range sse.Read(stream, &sse.ReadConfig{MaxEventSize: len(r.data) + 1024}) {
		if raw := resultOf([]byte(event.Data)); raw != nil || err != nil {
			return raw
		}
	}
	return nil
}

func resultOf(data []byte) json.RawMessage {
	if resp, ok := decode(data).(*jsonrpc.Response); ok {
		return resp.Result
	}
	return nil
}
