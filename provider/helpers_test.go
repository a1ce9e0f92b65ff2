package provider_test

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/provider"
)

const (
	testKey = "sk-secret-0123456789"
	png     = "\x89PNG\r\n\x1a\n"
	pdf     = "%PDF-1.7"
)

var protocols = []provider.Protocol{provider.Chat, provider.Responses, provider.Anthropic, provider.Gemini}

func env(pairs ...string) func(string) string {
	vars := map[string]string{}
	for _, pair := range pairs {
		name, value, _ := strings.Cut(pair, "=")
		vars[name] = value
	}
	return func(name string) string { return vars[name] }
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// A stub answers every request in memory, whatever its host, and keeps the last.
type stub struct {
	status int
	header http.Header
	reply  string
	wrap   func(io.Reader) io.Reader

	req  *http.Request
	body string
}

func (s *stub) RoundTrip(r *http.Request) (*http.Response, error) {
	if s.req, s.body = r, ""; r.Body != nil {
		body, _ := io.ReadAll(r.Body)
		if s.body = string(body); int64(len(body)) != r.ContentLength {
			return nil, fmt.Errorf("the body has %d bytes and Content-Length is %d", len(body), r.ContentLength)
		}
	}
	var body io.Reader = strings.NewReader(s.reply)
	if s.wrap != nil {
		body = s.wrap(body)
	}
	return &http.Response{StatusCode: cmp.Or(s.status, 200), Header: s.header, Body: io.NopCloser(body), ContentLength: -1, Request: r}, nil
}

func (s *stub) options(opts provider.Options) provider.Options {
	opts.HTTPClient = &http.Client{Transport: s}
	if opts.Getenv == nil {
		opts.Getenv, opts.APIKey = env("CUSTOM_BASE_URL=http://vendor.test/v1", "AZURE_OPENAI_ENDPOINT=https://azure.test"), cmp.Or(opts.APIKey, testKey)
	}
	return opts
}

func (s *stub) provider(t testing.TB, model string, opts provider.Options) nanoagent.LLMProvider {
	t.Helper()
	return must(t, model, s.options(opts))
}

func must(t testing.TB, model string, opts provider.Options) nanoagent.LLMProvider {
	t.Helper()
	if opts.Getenv == nil {
		opts.Getenv = env()
	}
	p, err := provider.New(model, opts)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func hello() []nanoagent.Message { return []nanoagent.Message{nanoagent.User("hi")} }

// chat makes one call, and checks that its deltas add up to the reply.
func chat(t testing.TB, p nanoagent.LLMProvider, stream bool) (*nanoagent.Response, error) {
	t.Helper()
	var text, reasoning strings.Builder
	req := &nanoagent.Request{Messages: hello()}
	if stream {
		req.OnDelta = func(d nanoagent.Delta) { text.WriteString(d.Text); reasoning.WriteString(d.Reasoning) }
	}
	resp, err := p.Chat(context.Background(), req)
	if err == nil && stream && (text.String() != resp.Message.Text() || reasoning.String() != resp.Message.Reasoning()) {
		t.Errorf("the deltas add up to %q and %q, but the reply is %s", &text, &reasoning, summary(resp))
	}
	return resp, err
}

// summary writes a reply as: [reasoning] text name(args) finish
func summary(r *nanoagent.Response) string {
	var words []string
	if s := r.Message.Reasoning(); s != "" {
		words = append(words, "["+s+"]")
	}
	if s := r.Message.Text(); s != "" {
		words = append(words, s)
	}
	for _, c := range r.Message.ToolCalls() {
		words = append(words, fmt.Sprintf("%s(%s%s)", c.Name, c.Args, c.RawArgs))
	}
	return strings.Join(append(words, string(r.Finish)), " ")
}

// js lets tests write JSON with single quotes.
func js(s string) string { return strings.ReplaceAll(s, "'", `"`) }

func sse(events ...string) string {
	return js("data: " + strings.Join(events, "\n\ndata: ") + "\n\n")
}

func throughJSON(t testing.TB, msgs []nanoagent.Message) (out []nanoagent.Message) {
	t.Helper()
	data, err := json.MarshalIndent(msgs, "", " ")
	if err == nil {
		err = json.Unmarshal(data, &out)
	}
	if err != nil {
		t.Fatal(err)
	}
	return out
}

// expect checks that s holds each piece, or lacks it if it starts with "!".
func expect(t testing.TB, s string, pieces ...string) {
	t.Helper()
	for _, piece := range pieces {
		want, absent := strings.CutPrefix(piece, "!")
		if strings.Contains(s, js(want)) == absent {
			t.Errorf("want %s in\n%s", js(piece), s)
		}
	}
}
