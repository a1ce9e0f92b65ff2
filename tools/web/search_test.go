package web

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
)

const key = "secret-key-123"

func engines(base string) map[string]Searcher {
	return map[string]Searcher{
		"Brave":   Brave{APIKey: key + "\n", BaseURL: base},
		"Tavily":  Tavily{APIKey: key, BaseURL: base + "/"},
		"SearXNG": SearXNG{BaseURL: strings.Replace(base, "//", "//user:"+key+"@", 1) + "/searx/search"},
	}
}

func TestEngines(t *testing.T) {
	const contents = `{"results":[{"title":"A & B","url":"https://a.test/","content":"x\ny","score":0.9},{"title":"extra"}],"unresponsive_engines":[]}`
	for name, c := range map[string]struct{ request, answer string }{
		"Brave": {"GET /res/v1/web/search?count=1&q=a%26b+%C3%A9&text_decorations=false " + key + " ",
			`{"type":"search","web":{"results":[{"title":"A &amp; B","url":"https://a.test/","description":"<strong>x</strong> y"}]}}`},
		"Tavily":  {"POST /search Bearer " + key + ` {"query":"a\u0026b é","max_results":1}`, contents},
		"SearXNG": {"GET /searx/search?format=json&q=a%26b+%C3%A9 Basic dXNlcjpzZWNyZXQta2V5LTEyMw== ", contents},
	} {
		s := serve(t, func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			if got := fmt.Sprintf("%s %s %s %s", r.Method, r.URL, r.Header.Get("X-Subscription-Token")+r.Header.Get("Authorization"), body); got != c.request {
				t.Errorf("%s sent %q", name, got)
			}
			_, _ = io.WriteString(w, c.answer)
		})
		got, err := call(t, Search(engines(s.URL)[name], SearchOptions{}), searchArgs{Query: "a&b é", Count: 1})
		if want := markUntrusted("1. A & B\n   https://a.test/\n   x y"); got != want {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestKeysStaySecret(t *testing.T) {
	other := serve(t, func(http.ResponseWriter, *http.Request) { t.Error("a redirect was followed") })
	for want, h := range map[string]http.HandlerFunc{
		"401": func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "bad key "+key, http.StatusUnauthorized) },
		"307": func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, other.URL+"/"+key, http.StatusTemporaryRedirect)
		},
		"expected JSON": func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "<html>"+key) },
		"malformed": func(w http.ResponseWriter, _ *http.Request) {
			conn, _, _ := w.(http.Hijacker).Hijack()
			_, _ = io.WriteString(conn, key+"\r\n\r\n")
			conn.Close()
		},
	} {
		for name, engine := range engines(serve(t, h).URL) {
			_, err := engine.Search(t.Context(), "q", 1)
			if wantError(t, err, want); strings.Contains(fmt.Sprint(err), key) {
				t.Errorf("%s: %v", name, err)
			}
		}
	}
}

func TestNothingFoundIsNotFailure(t *testing.T) {
	if got, err := call(t, Search(Brave{APIKey: key, BaseURL: page(t, "", `{"type":"search"}`)}, SearchOptions{}), searchArgs{Query: "q"}); got != "No results." {
		t.Errorf("got %q, %v", got, err)
	}
	forbidden := serve(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) }).URL
	for want, engine := range map[string]Searcher{
		"CAPTCHA":        SearXNG{BaseURL: page(t, "", `{"results":[],"unresponsive_engines":[["bing","CAPTCHA"]]}`)},
		"search.formats": SearXNG{BaseURL: forbidden}, "BaseURL": SearXNG{}, "no API key": Tavily{BaseURL: forbidden}, "no search engine": nil,
	} {
		_, err := call(t, Search(engine, SearchOptions{}), searchArgs{Query: "q"})
		wantError(t, err, want)
	}
}
