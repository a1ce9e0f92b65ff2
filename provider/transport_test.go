package provider_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/provider"
)

// slowVendor waits before its headers and before each piece, and then stays silent or ends.
func slowVendor(t *testing.T, gap time.Duration, end bool, pieces ...string) nanoagent.LLMProvider {
	client := &http.Client{Transport: roundTripper(func(r *http.Request) (*http.Response, error) {
		wait := func(d time.Duration) error {
			select {
			case <-time.After(d):
			case <-r.Context().Done():
			}
			return r.Context().Err()
		}
		if err := wait(gap); err != nil {
			return nil, err
		}
		rest := pieces
		return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(readFunc(func(p []byte) (int, error) {
			if len(rest) == 0 && end {
				return 0, io.EOF
			} else if len(rest) == 0 {
				return 0, wait(1000 * time.Hour)
			} else if err := wait(gap); err != nil {
				return 0, err
			}
			n := copy(p, rest[0])
			rest = rest[1:]
			return n, nil
		}))}, nil
	})}
	return must(t, "vllm/m", provider.Options{HTTPClient: client, IdleTimeout: time.Minute})
}

type readFunc func([]byte) (int, error)

func (f readFunc) Read(p []byte) (int, error) { return f(p) }

func TestTimeouts(t *testing.T) {
	text, ping := sse(delta("'content':'a'")), ": ping\n"
	for _, c := range []struct {
		name        string
		stream, end bool
		gap         time.Duration
		pieces      []string
		kind        error
		took        time.Duration
	}{
		{"a stall", true, false, 0, []string{text}, nanoagent.ErrCutStream, time.Minute},
		{"no headers", true, false, time.Hour, nil, nanoagent.ErrUnavailable, time.Minute},
		{"keep-alives", true, true, 50 * time.Second, []string{ping, ping, ping, text, sse(done)}, nil, 5 * time.Minute},
		{"a slow whole reply", false, true, 10 * time.Minute, []string{whole("'content':'a'")}, nil, 20 * time.Minute},
		{"no whole reply", false, false, time.Hour, nil, nanoagent.ErrUnavailable, 20 * time.Minute},
		{"left open after its end", true, false, 0, []string{text, sse(done)}, nil, 100 * time.Millisecond},
		{"left open after its finish reason", true, false, 0, []string{text, sse(finish("stop"))}, nil, time.Minute},
	} {
		synctest.Test(t, func(t *testing.T) {
			began := time.Now()
			_, err := chat(t, slowVendor(t, c.gap, c.end, c.pieces...), c.stream)
			if !errors.Is(err, c.kind) || errors.Is(err, context.Canceled) || time.Since(began) != c.took {
				t.Errorf("%s: got %v after %v", c.name, err, time.Since(began))
			}
		})
	}
}

func TestSlowConsumerAndCancel(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		text := sse(delta("'content':'a'"))
		req := &nanoagent.Request{Messages: hello(), OnDelta: func(nanoagent.Delta) { time.Sleep(time.Hour) }}
		if _, err := slowVendor(t, time.Second, true, text, text, sse(done)).Chat(t.Context(), req); err != nil {
			t.Errorf("a slow consumer got %v", err)
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := slowVendor(t, 0, false, ": ping\n").Chat(ctx, req); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
	})
}

func TestReplyCap(t *testing.T) {
	long := strings.Repeat("a", 40000)
	for reply, kind := range map[string]error{
		whole("'content':'" + long + "'"):                                        nanoagent.ErrBadReply,
		sse(delta("'content':'"+long+"'"), done):                                 nanoagent.ErrBadReply,
		strings.Repeat("data: "+long[:100]+"\n", 400):                            nanoagent.ErrBadReply,
		strings.Repeat(sse(delta("'content':'"+long[:100]+"'")), 400):            nanoagent.ErrBadReply,
		strings.Repeat(sse(delta("'content':'a'"))+": ping\n", 4000) + sse(done): nil,
	} {
		_, err := chat(t, (&stub{reply: reply}).provider(t, "custom/m", provider.Options{MaxReplyBytes: 20000}), true)
		if !errors.Is(err, kind) || err != nil && !strings.Contains(err.Error(), "MaxReplyBytes") {
			t.Errorf("%.60q: got %v", reply, err)
		}
	}
}

func TestResponsesCountsRepeatedContentOnce(t *testing.T) {
	p := (&stub{reply: textStream(provider.Responses, 3000)}).provider(t, "custom/m", provider.Options{Protocol: provider.Responses, MaxReplyBytes: 20000})
	if _, err := chat(t, p, true); err != nil {
		t.Errorf("15,000 bytes of text: %v", err)
	}
}

func TestEndlessStreams(t *testing.T) {
	long := strings.Repeat("a", 4000)
	for _, c := range []struct {
		protocol    provider.Protocol
		head, again string
		want        string // in the error, if there is one
	}{
		{provider.Chat, sse(delta("'content':'a'")), "event: ping\ndata: " + long + "\n\n", "adds nothing"},
		{provider.Chat, sse(delta("'content':'a'"), finish("stop")), ": " + long + "\n", ""},
		{provider.Responses, "", sse("{'type':'response.function_call_arguments.delta','delta':'" + long + "'}"), "MaxReplyBytes"},
	} {
		s := &stub{reply: c.head, wrap: func(r io.Reader) io.Reader {
			return io.MultiReader(r, readFunc(func(p []byte) (int, error) { return copy(p, c.again), nil }))
		}}
		_, err := chat(t, s.provider(t, "custom/m", provider.Options{Protocol: c.protocol, MaxReplyBytes: 20000}), true)
		if expect(t, fmt.Sprint(err), cmp.Or(c.want, "<nil>")); err != nil && !errors.Is(err, nanoagent.ErrBadReply) {
			t.Errorf("%.40q: got %v", c.again, err)
		}
	}
}

func TestKeepAlivesBetweenDeltasNeverAddUp(t *testing.T) {
	pings := strings.Repeat(": "+strings.Repeat("a", 1<<10)+"\n", 1<<10)
	s := &stub{wrap: func(io.Reader) io.Reader {
		var pieces []io.Reader
		for range 70 {
			pieces = append(pieces, strings.NewReader(pings), strings.NewReader(sse(delta("'content':'a'"))))
		}
		return io.MultiReader(append(pieces, strings.NewReader(sse(done)))...)
	}}
	if _, err := chat(t, s.provider(t, "custom/m", provider.Options{MaxReplyBytes: 20000}), true); err != nil {
		t.Error(err)
	}
}

func TestRedirects(t *testing.T) {
	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the other server was reached") }))
	defer other.Close()
	srv := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		switch {
		case strings.HasPrefix(r.URL.Path, "/away"):
			http.Redirect(w, r, other.URL, http.StatusTemporaryRedirect)
		case strings.HasPrefix(r.URL.Path, "/moved"):
			http.Redirect(w, r, "/here", http.StatusPermanentRedirect)
		case len(body) > 100000:
			_, _ = io.WriteString(w, whole("'content':'a'"))
		}
	}))
	defer srv.Close()
	for _, client := range []*http.Client{nil, srv.Client()} {
		for _, protocol := range protocols {
			_, err := chat(t, must(t, "custom/m", provider.Options{BaseURL: srv.URL + "/away", APIKey: testKey, Protocol: protocol, HTTPClient: client}), false)
			expect(t, fmt.Sprint(err), "redirects to "+other.URL)
		}
		p := must(t, "custom/m", provider.Options{BaseURL: srv.URL + "/moved", HTTPClient: client})
		if _, err := p.Chat(t.Context(), &nanoagent.Request{Messages: []nanoagent.Message{nanoagent.User(strings.Repeat("a", 100000))}}); err != nil {
			t.Errorf("a redirect on the same host: %v", err)
		}
	}
}

// countConns counts the connections to a server that has yet to start.
func countConns(srv *httptest.Server) *atomic.Int32 {
	conns := new(atomic.Int32)
	srv.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			conns.Add(1)
		}
	}
	return conns
}

func TestProvidersShareConnections(t *testing.T) {
	srv := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, sse(delta("'content':'"+strings.Repeat("a", 50000)+"'"), done))
	}))
	conns := countConns(srv)
	srv.Start()
	defer srv.Close()
	for i := range 20 {
		if _, err := chat(t, must(t, "custom/m", provider.Options{BaseURL: srv.URL, APIKey: fmt.Sprint("tenant", i)}), true); err != nil {
			t.Fatal(err)
		}
	}
	if n := conns.Load(); n > 10 { // one, unless the machine stalls
		t.Errorf("20 calls took %d connections", n)
	}
}

// net/http reads the proxy variables once, so this test needs a process of its own.
func TestFailingProxyIsNamed(t *testing.T) {
	if os.Getenv("NANOAGENT_TEST_CHILD") != "" {
		_, err := chat(t, must(t, "custom/m", provider.Options{BaseURL: "https://vendor.test"}), false)
		fmt.Println(nanoagent.Retryable(err), err)
		return
	}
	proxy := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	defer proxy.Close()
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestFailingProxyIsNamed$")
	cmd.Env = append(os.Environ(), "NANOAGENT_TEST_CHILD=1", "NO_PROXY=", "no_proxy=", "HTTPS_PROXY=http://me:secret@"+proxy.Listener.Addr().String())
	out, _ := cmd.CombinedOutput()
	expect(t, string(out), "true custom/m", "HTTPS_PROXY", proxy.Listener.Addr().String(), "!secret")
}

func TestUntrustedCertificateIsFinal(t *testing.T) {
	srv := httptest.NewUnstartedServer(nil)
	srv.Config.ErrorLog = log.New(io.Discard, "", 0)
	srv.StartTLS()
	defer srv.Close()
	_, err := chat(t, must(t, "custom/m", provider.Options{BaseURL: srv.URL}), false)
	if expect(t, fmt.Sprint(err), "certificate"); nanoagent.Retryable(err) {
		t.Errorf("%v would be retried", err)
	}
}
