package assistant_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/nanoagent/nanoagent/assistant/internal/hometest"
)

func TestFetchNeverGoesRoundAnHTTPProxy(t *testing.T) {
	page := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "reached directly") }))
	defer page.Close()
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Proxy-Authorization") != "Basic YW5uOmh1c2g=" {
			w.WriteHeader(http.StatusProxyAuthRequired)
			return
		}
		conn, stream, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		defer conn.Close()
		_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\n\r\n")
		_, _ = http.ReadRequest(stream.Reader)
		_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\n\r\n"+r.Method+" to "+r.Host)
	}))
	defer proxy.Close()
	for user, want := range map[string]string{"ann:hush@": "CONNECT to " + page.Listener.Addr().String(), "bob:hush@": "407"} {
		h := hometest.New(t)
		h.Write(".nanoagent/config.json", fmt.Sprintf(`{"tools": {"ssrf_whitelist": ["127.0.0.1/32"], "web": {"proxy": %q}}}`, strings.Replace(proxy.URL, "//", "//"+user, 1)))
		holds(t, start(t, h).say(owner, `call web_fetch {"url": %q}`, page.URL), want, "!directly", "!hush")
	}
}

func TestQueriesGoOnlyToTheEngineThatIsNamed(t *testing.T) {
	engine := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `{"results": [{"title": "All about tea", "url": "https://tea.example"}]}`)
	}))
	defer engine.Close()
	for name, want := range map[string]string{"": "All about tea", "searxng": "All about tea", "kagi": "All about tea", "tavily": "set TAVILY_API_KEY"} {
		h := hometest.New(t)
		h.Env["SEARXNG_BASE_URL"] = engine.URL
		h.Write(".nanoagent/config.json", fmt.Sprintf(`{"tools": {"web": {"search": {"provider": %q}}}}`, name))
		holds(t, start(t, h).say(owner, `call web_search {"query": "tea"}`), want)
	}
}
