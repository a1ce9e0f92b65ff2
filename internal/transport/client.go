package transport

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/provider/catalog"
)

const (
	defaultMaxReply = 32 << 20

	// net/http sends headers and body in one write only if the body is one slice
	// and both fit its buffer. A larger buffer would be paid for on every connection.
	maxJoined = 4 << 10
)

// A Client makes requests to one endpoint. It is safe for concurrent use.
type Client struct {
	*Endpoint
	MaxReply int

	http   http.Client
	header http.Header
	query  string
}

// NewClient returns a client, or an error if e lacks a key that it needs.
func NewClient(e *Endpoint) (*Client, error) {
	if err := e.checkKey(); err != nil {
		return nil, err
	}
	c := &Client{Endpoint: e, MaxReply: cmp.Or(max(e.opts.MaxReplyBytes, 0), defaultMaxReply), http: http.Client{Transport: pool}}
	if e.opts.HTTPClient != nil {
		c.http = *e.opts.HTTPClient
	}
	c.http.CheckRedirect = stayOnHost(c.http.CheckRedirect)

	query := e.base.Query()
	maps.Copy(query, e.opts.Query)
	c.query = query.Encode()

	c.header = http.Header{"Content-Type": {"application/json"}, "User-Agent": {"nanoagent"}}
	keyHeader := e.Spec.KeyHeader
	switch e.Protocol {
	case catalog.Anthropic:
		keyHeader = cmp.Or(keyHeader, "X-Api-Key")
		c.header.Set("Anthropic-Version", "2023-06-01")
	case catalog.Gemini:
		keyHeader = cmp.Or(keyHeader, "X-Goog-Api-Key")
	default:
	}
	switch {
	case e.key == "" || e.opts.Token != nil:
	case keyHeader == "" || strings.EqualFold(keyHeader, "Authorization"):
		c.header.Set("Authorization", "Bearer "+e.key)
	default:
		c.header.Set(keyHeader, e.key)
	}
	for name, values := range e.opts.Headers {
		if strings.ContainsAny(name, " :\r\n") || strings.ContainsAny(strings.Join(values, ""), "\r\n\x00") {
			return nil, errors.New("a name or value in Options.Headers cannot be sent in a header")
		}
		c.header[http.CanonicalHeaderKey(name)] = slices.Clone(values)
	}
	return c, nil
}

// stayOnHost follows only redirects that keep the origin and the method.
// net/http would pass most key headers, and the conversation, to any host.
func stayOnHost(next func(*http.Request, []*http.Request) error) func(*http.Request, []*http.Request) error {
	return func(req *http.Request, via []*http.Request) error {
		first := via[0]
		if req.URL.Scheme != first.URL.Scheme || req.URL.Host != first.URL.Host || req.Method != first.Method || len(via) > 5 {
			return http.ErrUseLastResponse
		}
		if next != nil {
			return next(req, via)
		}
		return nil
	}
}

// A Call is one request.
type Call struct {
	Path, Query string
	ContentType string   // empty: JSON
	Body        [][]byte // never changed again: net/http may read it after the call returns. Nil makes a GET.
	Stream      bool     // a stream was asked for
}

// A Sink takes a reply, which may be of either kind whichever was asked for.
// The data is valid only until its method returns.
type Sink interface {
	// Whole takes a reply that is one JSON value.
	Whole(data []byte) error
	// Event takes an event of a stream, and reports whether it was the last.
	Event(name string, data []byte) (last bool, err error)
	// Complete reports whether the events so far make a whole reply.
	Complete() bool
	// Size is how many bytes of content the events so far have brought. A stream makes progress when it grows.
	Size() int
	// End is called after a whole reply, for the sink's last checks.
	End() error
}

// Do makes one attempt. Its errors are free of secrets, the sink's included.
func (c *Client) Do(ctx context.Context, call Call, sink Sink) error {
	x := exchange{Client: c, sink: sink}
	err := x.run(ctx, call)
	if err == nil {
		return nil
	}
	if ctx.Err() != nil {
		return fmt.Errorf("%s/%s: %w", c.Info.Vendor, c.Info.Model, ctx.Err())
	}
	return x.explain(err)
}

// Fetch returns the body of a JSON reply.
func (c *Client) Fetch(ctx context.Context, call Call) ([]byte, error) {
	var sink document
	err := c.Do(ctx, call, &sink)
	return sink.data, err
}

type document struct{ data []byte }

func (d *document) Whole(data []byte) error {
	if f := parseFault(data); f.marked {
		return Reported(data)
	}
	d.data = bytes.Clone(data)
	return nil
}

func (*document) Event(_ string, data []byte) (bool, error) { return false, Unexpected(data) }
func (*document) Complete() bool                            { return false }
func (*document) Size() int                                 { return 0 }
func (*document) End() error                                { return nil }

// An exchange is the state of one attempt.
type exchange struct {
	*Client
	sink  Sink
	token string
	req   *http.Request
	resp  *http.Response
	watch watchdog
}

func (x *exchange) run(ctx context.Context, call Call) error {
	if err := x.fetchToken(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	x.req = x.request(ctx, call)

	x.watch.cancel, x.watch.sink, x.watch.maxReply = cancel, x.sink, max(x.MaxReply, defaultMaxReply)
	x.watch.setTimeouts(&x.opts, call.Stream)
	x.watch.start()
	resp, err := x.http.Do(x.req)
	x.watch.stop()
	if err != nil {
		return x.broken(nanoagent.ErrUnavailable, err)
	}
	defer resp.Body.Close()
	x.resp, x.watch.body = resp, resp.Body
	return x.read()
}

func (x *exchange) fetchToken(ctx context.Context) error {
	if x.opts.Token == nil {
		return nil
	}
	token, err := x.opts.Token(ctx)
	if x.token = strings.TrimSpace(token); err == nil && x.token == "" {
		err = errors.New("the token is empty")
	}
	if err == nil {
		return nil
	}
	kind := nanoagent.ErrAuth
	if nanoagent.Retryable(err) {
		kind = nanoagent.ErrUnavailable
	}
	return &nanoagent.ProviderError{Kind: kind, Message: "Options.Token failed", Err: err}
}

func (x *exchange) request(ctx context.Context, call Call) *http.Request {
	u := &url.URL{Scheme: x.base.Scheme, User: x.base.User, Host: x.base.Host, Path: x.base.Path + call.Path}
	u.RawQuery = strings.Trim(x.query+"&"+call.Query, "&")
	req := (&http.Request{
		Method: http.MethodGet, URL: u, Host: cmp.Or(x.header.Get("Host"), u.Host), Header: x.header.Clone(),
		Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
	}).WithContext(ctx)
	if x.token != "" {
		req.Header.Set("Authorization", "Bearer "+x.token)
	}
	if call.ContentType != "" {
		req.Header.Set("Content-Type", call.ContentType)
	}
	if call.Body != nil {
		setBody(req, call.Body)
	}
	return req
}

func setBody(req *http.Request, pieces [][]byte) {
	req.Method = http.MethodPost
	for _, piece := range pieces {
		req.ContentLength += int64(len(piece))
	}
	if req.ContentLength <= maxJoined {
		joined := bytes.Join(pieces, nil)
		req.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(joined)), nil }
	} else {
		req.GetBody = func() (io.ReadCloser, error) {
			buffers := net.Buffers(slices.Clone(pieces)) // reading uses the list up
			return io.NopCloser(&buffers), nil
		}
	}
	req.Body, _ = req.GetBody()
}
