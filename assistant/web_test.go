package assistant_test

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"log"
	"net"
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

func TestFetchNeverGoesRoundOtherProxies(t *testing.T) {
	page := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "reached directly") }))
	defer page.Close()
	untrusted := httptest.NewUnstartedServer(http.NotFoundHandler())
	untrusted.Config.ErrorLog = log.New(io.Discard, "", 0)
	untrusted.StartTLS()
	defer untrusted.Close()
	socks, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer socks.Close()
	go func() { // RFC 1928, for one IPv4 address and no login
		conn, err := socks.Accept()
		if err != nil {
			return
		}
		defer conn.Close()
		request := make([]byte, 10)
		_, _ = io.ReadFull(conn, request[:3])
		_, _ = conn.Write([]byte{5, 0})
		_, _ = io.ReadFull(conn, request)
		_, _ = conn.Write([]byte{5, 0, 0, 1, 9: 0})
		_, _ = http.ReadRequest(bufio.NewReader(conn))
		_, _ = fmt.Fprintf(conn, "HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\n\r\nSOCKS to %v:%d", net.IP(request[4:8]), binary.BigEndian.Uint16(request[8:]))
	}()
	for proxy, want := range map[string]string{untrusted.URL: "certificate", "socks5://" + socks.Addr().String(): "SOCKS to " + page.Listener.Addr().String()} {
		h := hometest.New(t)
		h.Write(".nanoagent/config.json", fmt.Sprintf(`{"tools": {"ssrf_whitelist": ["127.0.0.1/32"], "web": {"proxy": %q}}}`, proxy))
		holds(t, start(t, h).say(owner, `call web_fetch {"url": %q}`, page.URL), want, "!directly")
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
