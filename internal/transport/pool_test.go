package transport

import (
	"net/http"
	"net/http/httptest"
	"testing"
)

// net/http falls back to HTTP/1.1, without a word, for a transport that has its own dialer.
func TestThePoolSpeaksHTTP2(t *testing.T) {
	srv := httptest.NewUnstartedServer(http.NotFoundHandler())
	srv.EnableHTTP2 = true
	srv.StartTLS()
	defer srv.Close()
	trusting := pool.Clone()
	trusting.TLSClientConfig = srv.Client().Transport.(*http.Transport).TLSClientConfig.Clone()
	trusting.TLSClientConfig.NextProtos = nil
	defer trusting.CloseIdleConnections()

	req, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, srv.URL, nil)
	resp, err := trusting.RoundTrip(req)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	if resp.ProtoMajor != 2 {
		t.Errorf("it spoke %s", resp.Proto)
	}
}
