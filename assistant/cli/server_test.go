package cli

import (
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// A pipeListener hands out connections in memory, whose deadlines follow a test's clock.
type pipeListener chan net.Conn

func (l pipeListener) Addr() net.Addr { return &net.TCPAddr{} }
func (l pipeListener) Close() error   { close(l); return nil }

func (l pipeListener) Accept() (net.Conn, error) {
	if conn, ok := <-l; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func TestServerDropsAStalledPostButNotALongReply(t *testing.T) {
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		select {
		case <-time.After(5 * readTimeout):
			_, _ = io.WriteString(w, "finished")
		case <-r.Context().Done():
		}
	})
	for request, want := range map[string]string{
		"POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 100\r\n\r\n{":            "401",
		"POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n5\r\n": "401",
		"GET / HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n":                "finished",
	} {
		synctest.Test(t, func(t *testing.T) {
			server, listener := newServer(handler), make(pipeListener)
			go func() { _ = server.Serve(listener) }()
			defer server.Close()
			client, accepted := net.Pipe()
			listener <- accepted
			_ = client.SetDeadline(time.Now().Add(6 * readTimeout))
			_, _ = io.WriteString(client, request)
			if reply, err := io.ReadAll(client); err != nil || !strings.Contains(string(reply), want) {
				t.Errorf("%q: got %q, %v", request, reply, err)
			}
		})
	}
}
