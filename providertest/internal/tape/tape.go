// Package tape stores HTTP exchanges without their secrets, and plays them back.
package tape

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/go-cmp/cmp"
)

// An Exchange is a request and its reply.
type Exchange struct {
	Request  Request  `json:"request"`
	Response Response `json:"response"`
}

// A Request has no headers: they hold the keys.
type Request struct {
	Method string `json:"method"`
	URL    string `json:"url"`
	Body   Body   `json:"body,omitzero"`

	lines []string // as compared
}

// A Response is as much of a reply as the client read.
type Response struct {
	Status int               `json:"status,omitzero"` // 0 if it never came
	Header map[string]string `json:"header,omitempty"`
	Body   Body              `json:"body,omitzero"`
	End    string            `json:"end,omitempty"` // how it broke off, if it did
}

const (
	dropped = "dropped" // the connection failed
	stalled = "stalled" // the client gave up waiting
)

// NewRequest leaves out of the URL whatever could be a key, and out of the body what is random.
func NewRequest(req *http.Request, body []byte) Request {
	u, query := *req.URL, req.URL.Query()
	for name := range query {
		if !publicParameter(name) {
			query.Set(name, redacted)
		}
	}
	u.User, u.Fragment, u.RawQuery = nil, "", query.Encode()
	if _, params, err := mime.ParseMediaType(req.Header.Get("Content-Type")); err == nil && params["boundary"] != "" {
		body = bytes.ReplaceAll(body, []byte("--"+params["boundary"]), []byte("--BOUNDARY"))
	}
	return Request{Method: req.Method, URL: u.String(), Body: body}
}

// NewResponse keeps only the headers that a client acts on. Others name accounts and hold cookies.
func NewResponse(resp *http.Response) Response {
	r := Response{Status: resp.StatusCode, Header: map[string]string{}}
	for _, name := range []string{"Content-Type", "Location", "Retry-After", "Retry-After-Ms", "X-Should-Retry"} {
		if value := resp.Header.Get(name); value != "" {
			r.Header[name] = value
		}
	}
	return r
}

// Break notes that the reply to a request with ctx broke off.
func (r *Response) Break(ctx context.Context) {
	if r.End = dropped; ctx.Err() != nil {
		r.End = stalled
	}
}

// compared returns r as lines that do not depend on the host, or on JSON's spacing and member order.
func (r *Request) compared() []string {
	if r.lines == nil {
		target := r.URL
		if u, err := url.Parse(r.URL); err == nil {
			target = u.RequestURI()
		}
		body := jsontext.Value(bytes.Clone(r.Body))
		_ = body.Format(jsontext.ReorderRawObjects(true), jsontext.WithIndent("  ")) // any other text stays as it is
		r.lines = strings.Split(r.Method+" "+target+"\n"+string(body), "\n")
	}
	return r.lines
}

// Match returns the index of the first exchange whose request is got, or -1 and a diff.
func Match(exchanges []*Exchange, got Request, secrets *Secrets) (int, string) {
	// The key of a replay is a dummy: it may stand where the real one stood, or be an ordinary word.
	clean := secrets.scrubRequest(got, minSecret)
	for _, form := range []Request{clean, got, secrets.scrubRequest(got, 1)} {
		if i := slices.IndexFunc(exchanges, func(x *Exchange) bool { return slices.Equal(x.Request.compared(), form.compared()) }); i >= 0 {
			return i, ""
		}
	}
	var next []string
	if len(exchanges) > 0 {
		next = exchanges[0].Request.compared()
	}
	return -1, cmp.Diff(next, clean.compared())
}

// Play returns the reply. A stream comes one event per read.
func (r Response) Play(req *http.Request) (*http.Response, error) {
	body := &player{ctx: req.Context(), pieces: r.Body.events(), end: r.End}
	if r.Status == 0 {
		return nil, body.last()
	}
	resp := &http.Response{
		Status: fmt.Sprint(r.Status, " ", http.StatusText(r.Status)), StatusCode: r.Status,
		Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
		Header: http.Header{}, Body: body, ContentLength: -1, Request: req,
	}
	for name, value := range r.Header {
		resp.Header.Set(name, value)
	}
	return resp, nil
}

type player struct {
	ctx    context.Context
	pieces []string
	end    string
}

func (p *player) Read(buf []byte) (int, error) {
	if err := p.ctx.Err(); err != nil {
		return 0, err
	}
	if len(p.pieces) == 0 {
		return 0, p.last()
	}
	n := copy(buf, p.pieces[0])
	if p.pieces[0] = p.pieces[0][n:]; p.pieces[0] == "" {
		p.pieces = p.pieces[1:]
	}
	return n, nil
}

func (p *player) last() error {
	switch p.end {
	case "":
		return io.EOF
	case stalled:
		<-p.ctx.Done()
		return p.ctx.Err()
	}
	return io.ErrUnexpectedEOF
}

func (p *player) Close() error { return nil }
