package openapi_test

import (
	"compress/gzip"
	"errors"
	"fmt"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"strconv"
	"strings"
	"testing"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/tools/openapi"
)

type transportFunc func(*http.Request) (*http.Response, error)

func (f transportFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// withCredentials supplies one in every way that a host can. Each holds "s3cret".
func withCredentials() openapi.Options {
	return openapi.Options{
		BaseURL: "http://user:s3cret-password@SERVER/v1?api_key=s3cret%2Fbase",
		Headers: map[string]string{"x-api-key": "s3cret-header", "X-Version": "2022-11-28", "Cookie": "sid=s3cret-cookie"},
		Authorize: func(r *http.Request) error {
			r.Header.Add("X-Acme", "s3cret-authorize")
			r.URL.RawQuery += "&k=s3cret%2Bquery"
			return nil
		},
		Client: &http.Client{Transport: transportFunc(func(r *http.Request) (*http.Response, error) {
			r = r.Clone(r.Context())
			r.Header.Set("X-Token", "Bearer s3cret-transport")
			return http.DefaultTransport.RoundTrip(r)
		})},
	}
}

func TestEchoedCredentialsAreHidden(t *testing.T) {
	for _, status := range []int{200, 401} {
		f := newServer(t, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Link", "<"+r.RequestURI+">; rel=next")
			w.WriteHeader(status)
			_, password, _ := r.BasicAuth()
			fmt.Fprint(w, r.RequestURI, r.URL.Query(), r.Header, password)
		}).load(oneOperation("get", "/", "parameters: [{name: page_token, in: query}]"), withCredentials())
		out, err := f.call(`{"page_token":"the-models-own"}`)
		out += fmt.Sprint(err)
		contains(t, out, "[redacted]", "2022-11-28", "the-models-own")
		r := f.take()[0]
		equal(t, strings.Count(fmt.Sprint(r.RequestURI, r.Header), "s3cret"), 6)
		if basic := strings.TrimPrefix(r.Header.Get("Authorization"), "Basic "); strings.Contains(out, "s3cret") || strings.Contains(out, basic) {
			t.Error(out)
		}
	}
}

func TestFailuresQuoteNoCredential(t *testing.T) {
	document := oneOperation("post", "/", "")
	f := newServer(t, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }).load(document, withCredentials())
	_, err := f.call(`{}`)
	equal(t, fmt.Sprint(err), "the request failed: EOF. It may have taken effect, so check before you repeat it")

	cause := errors.New("the token s3cret has expired")
	f = newServer(t, nil).load(document, openapi.Options{Authorize: func(*http.Request) error { return cause }})
	if _, err = f.call(`{}`); !errors.Is(err, cause) || strings.Contains(err.Error(), "s3cret") || f.take() != nil {
		t.Error(err)
	}
	_, _, err = openapi.Tools([]byte(document), openapi.Options{BaseURL: "http://user:s3cret@bad host"})
	if err == nil || strings.Contains(err.Error(), "s3cret") {
		t.Error(err)
	}
}

func TestTheHostsValuesWin(t *testing.T) {
	f := newServer(t, nil)
	opts := withCredentials()
	opts.Client.Jar, _ = cookiejar.New(nil)
	address, _ := url.Parse(f.URL)
	opts.Client.Jar.SetCookies(address, []*http.Cookie{{Name: "jar", Value: "host"}})
	f.load(oneOperation("get", "/", `parameters: [{name: X-API-KEY, in: header, required: true}, {name: authorization, in: header},
      {name: Host, in: header}, {name: X-HTTP-Method-Override, in: header}, {name: api_key, in: query}, {name: sid, in: cookie},
      {name: scheme, in: query}, {name: X-Acme, in: header}, {name: k, in: query}, {name: jar, in: cookie}, {name: free, in: query}]`)+
		"components: {securitySchemes: {key: {type: apiKey, in: query, name: scheme}}}", opts)
	equal(t, string(f.tools.Specs()[0].Schema), `{"type":"object","properties":{"X-Acme":{},"k":{},"jar":{},"free":{}},"additionalProperties":false}`)
	r := f.send(`{"X-Acme":"model","k":"model","jar":"model"}`)
	equal(t, fmt.Sprint(r.RequestURI, r.Header["X-Acme"], r.Header["Cookie"]), "/v1/?api_key=s3cret%2Fbase&k=s3cret%2Bquery[s3cret-authorize] [jar=host; sid=s3cret-cookie]")
	f.refuse(`{"free":{"api_key":"model"}}`, "another parameter")
}

func TestRedirects(t *testing.T) {
	elsewhere := newServer(t, nil)
	for _, c := range []struct {
		method   string
		status   int
		location string
		requests int
		fails    bool
		want     string
	}{
		{"get", 301, "/new", 2, false, "GET done"},
		{"post", 307, "/new", 2, false, "POST done"},
		{"post", 303, "/new", 2, false, "GET done"},
		{"post", 303, "/gone", 2, true, "accepted the request, so do not repeat it"},
		{"delete", 301, "/new", 1, true, "not followed"},
		{"get", 302, "/v1/", 6, true, "not followed"},
		{"get", 302, elsewhere.URL + "/file", 1, false, "Location: " + elsewhere.URL + "/file"},
		{"post", 307, elsewhere.URL, 1, true, "not followed"},
	} {
		f := newServer(t, func(w http.ResponseWriter, r *http.Request) {
			switch r.URL.Path {
			case "/new":
				fmt.Fprint(w, r.Method, " done")
			case "/gone":
				http.NotFound(w, r)
			default:
				http.Redirect(w, r, c.location, c.status)
			}
		}).load(oneOperation(c.method, "/", ""), withCredentials())
		out, err := f.call(`{}`)
		contains(t, fmt.Sprint(out, err), c.want)
		equal(t, err != nil, c.fails)
		requests := f.take()
		equal(t, len(requests), c.requests)
		for _, r := range requests {
			equal(t, strings.Count(fmt.Sprint(r.RequestURI, r.Header), "s3cret"), 6)
		}
		equal(t, len(elsewhere.take()), 0)
	}
}

func TestReplies(t *testing.T) {
	long := `["` + strings.Repeat("x", 3<<20) + `"]`
	for _, c := range []struct {
		status                          int
		contentType, header, body, want string
	}{
		{200, "application/json", "Set-Cookie", long, long},
		{200, "application/json", "Link", `[1]`, `{"status":200,"headers":{"Link":"7"},"body":[1]}`},
		{200, "text/csv", "X-Total", "a,b", "200 OK\nX-Total: 7\n\na,b"},
		{202, "application/json", "X-Other", `{}`, `{"status":202,"headers":{},"body":{}}`},
		{204, "", "X-Other", "", "204 No Content"},
		{200, "text/plain; charset=iso-8859-1", "X-Other", "caf\xe9", "café"},
		{200, "application/zip", "X-Other", "PK\x03\x04\x00", "[application/zip of 5 bytes, which cannot be shown]"},
		{429, "application/json", "Retry-After", `{"message":"slow"}`, "error: the server answered 429 Too Many Requests\nRetry-After: 7\n{\"message\":\"slow\"}"},
	} {
		f := newServer(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", c.contentType)
			w.Header().Set(c.header, "7")
			w.WriteHeader(c.status)
			fmt.Fprint(w, c.body)
		}).load(oneOperation("get", "/", "responses: {200: {headers: {x-total: {}, Set-Cookie: {}}, content: {text/csv: {}, application/json: {}}}}"), openapi.Options{})
		got, err := f.call(`{}`)
		if err != nil {
			got = "error: " + err.Error()
		}
		if got != c.want {
			t.Errorf("got %.200q, want %.200q", got, c.want)
		}
		equal(t, f.take()[0].Header.Get("Accept"), "application/json")
	}
}

func TestAnImageReachesTheModel(t *testing.T) {
	f := newServer(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "\x89PNG\r\n\x1a\n\x00") }).load(oneOperation("get", "/", ""), openapi.Options{})
	out, err := f.tools.Call(t.Context(), "op", nil)
	if err != nil || len(out.Parts) != 1 || out.Parts[0].Kind != nanoagent.PartFile || out.Parts[0].MediaType != "image/png" {
		t.Error(out, err)
	}
}

func TestAReplyIsWholeOrAnError(t *testing.T) {
	handler := func(w http.ResponseWriter, r *http.Request) {
		size, _ := strconv.Atoi(r.URL.Path[1:])
		if size == 0 {
			w.Header().Set("Content-Length", "500")
			fmt.Fprint(w, "cut")
			return
		}
		w.Header().Set("Content-Encoding", "gzip")
		zipped := gzip.NewWriter(w)
		fmt.Fprint(zipped, strings.Repeat("x", size))
		zipped.Close()
	}
	f := newServer(t, handler).load(oneOperation("post", "/{size}", ""), openapi.Options{MaxResponseBytes: 1000})
	out, _ := f.call(`{"size":"1000"}`)
	equal(t, len(out), 1000)
	_, err := f.call(`{"size":"1001"}`)
	contains(t, fmt.Sprint(err), "200 OK", "limit of 1000 bytes", "do not repeat")
	_, err = f.call(`{"size":"0"}`)
	contains(t, fmt.Sprint(err), "broke off")

	f.load(oneOperation("head", "/0", ""), openapi.Options{MaxResponseBytes: 10})
	out, _ = f.call(`{}`)
	contains(t, out, "200 OK", "Content-Length: 500")
}
