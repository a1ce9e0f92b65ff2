package providertest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"

	"github.com/nanoagent/nanoagent/internal/jsonx"
	"github.com/nanoagent/nanoagent/providertest/internal/tape"
)

// RecorderOptions configure [NewRecorder]. The zero value replays.
type RecorderOptions struct {
	// Record sends requests to the real server, and replaces the file when the
	// test ends, unless it failed or was skipped.
	Record bool

	// Transport is used only to record. Nil means [http.DefaultTransport].
	Transport http.RoundTripper

	// Secrets are kept out of the file, as are the keys that requests carry.
	Secrets []string
}

// A Recorder is an [http.RoundTripper] that saves a test's traffic to a file,
// and later replays it with no network and no key. It is safe for concurrent use.
type Recorder struct {
	t    TB
	path string
	opts RecorderOptions

	mu        sync.Mutex
	secrets   tape.Secrets
	exchanges []*tape.Exchange // recorded so far, or not yet replayed
	loadErr   error
}

// NewRecorder returns a Recorder for the file at path.
//
// In replay a request gets the first unused reply that was recorded for the
// same method, path, query and body. If there is none, t fails with a diff.
// Replies left unused fail t too.
func NewRecorder(t TB, path string, opts RecorderOptions) *Recorder {
	t.Helper()
	r := &Recorder{t: t, path: path, opts: opts}
	r.secrets.Add(opts.Secrets...)
	if opts.Record {
		t.Cleanup(r.save)
		return r
	}
	if r.exchanges, r.loadErr = tape.Load(path); r.loadErr != nil {
		t.Errorf("providertest: %v; set RecorderOptions.Record to record it", r.loadErr)
	}
	t.Cleanup(func() {
		t.Helper()
		r.mu.Lock()
		defer r.mu.Unlock()
		if len(r.exchanges) > 0 && !abandoned(t) {
			t.Errorf("providertest: %d of the requests in %s were never made", len(r.exchanges), path)
		}
	})
	return r
}

func abandoned(t TB) bool {
	state, ok := t.(interface {
		Failed() bool
		Skipped() bool
	})
	return ok && (state.Failed() || state.Skipped())
}

// Client returns a client that uses r.
func (r *Recorder) Client() *http.Client { return &http.Client{Transport: r} }

// RoundTrip implements [http.RoundTripper].
func (r *Recorder) RoundTrip(req *http.Request) (*http.Response, error) {
	var body []byte
	if req.Body != nil {
		var err error
		body, err = io.ReadAll(req.Body)
		if err = errors.Join(err, req.Body.Close()); err != nil {
			return nil, err
		}
	}
	if err := req.Context().Err(); err != nil {
		return nil, err
	}
	if r.opts.Record {
		return r.record(req, body)
	}
	return r.find(req, body).Play(req)
}

func (r *Recorder) find(req *http.Request, body []byte) tape.Response {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.secrets.Learn(req, body)
	got := tape.NewRequest(req, body)
	i, diff := tape.Match(r.exchanges, got, &r.secrets)
	if i >= 0 {
		found := r.exchanges[i]
		r.exchanges = slices.Delete(r.exchanges, i, i+1)
		return found.Response
	}
	problem := "providertest: no request in " + r.path + " matches this one"
	if r.loadErr == nil {
		r.t.Errorf("%s (-recorded +sent):\n%s", problem, diff)
	}
	// An error from RoundTrip would pass for a network fault, and be retried.
	return tape.Response{
		Status: http.StatusBadRequest,
		Header: map[string]string{"Content-Type": "application/json"},
		Body:   fmt.Appendf(nil, `{"error":{"message":%s}}`, jsonx.AppendString(nil, problem)),
	}
}

func (r *Recorder) record(req *http.Request, body []byte) (*http.Response, error) {
	x := &tape.Exchange{Request: tape.NewRequest(req, body)}
	r.mu.Lock()
	r.secrets.Learn(req, body)
	r.exchanges = append(r.exchanges, x)
	r.mu.Unlock()

	out := req.Clone(req.Context())
	out.Header.Del("Accept-Encoding") // compression would hide a secret from us
	if len(body) > 0 {
		out.Body = io.NopCloser(bytes.NewReader(body))
	} else {
		out.Body = http.NoBody
	}
	transport := r.opts.Transport
	if transport == nil {
		transport = http.DefaultTransport
	}
	resp, err := transport.RoundTrip(out)

	r.mu.Lock()
	defer r.mu.Unlock()
	if err != nil {
		x.Response.Break(req.Context())
		return nil, err
	}
	x.Response = tape.NewResponse(resp)
	resp.Body = &teeBody{resp.Body, req.Context(), &r.mu, &x.Response}
	return resp, nil
}

// A teeBody records a reply as it is read, so that a stream stays live.
type teeBody struct {
	io.ReadCloser
	ctx context.Context
	mu  *sync.Mutex
	to  *tape.Response
}

func (b *teeBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.to.Body = append(b.to.Body, p[:n]...)
	if err != nil && !errors.Is(err, io.EOF) {
		b.to.Break(b.ctx)
	}
	return n, err
}

func (r *Recorder) save() {
	r.t.Helper()
	if abandoned(r.t) {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := tape.Save(r.path, r.exchanges, &r.secrets); err != nil {
		r.t.Errorf("providertest: %v", err)
	}
}
