package link

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nanoagent/nanoagent/assistant/bus"
)

func TestTrusted(t *testing.T) {
	for address, want := range map[string]bool{
		"https://base.test:8/x": true, "wss://a.chat.test": true, "http://base.test": false, "ws://a.chat.test": false,
		"https://notchat.test": false, "https://chat.test@other.test": false, "https://chat.test.other.test": false, "": false,
	} {
		if Trusted(address, "https://base.test", "chat.test") != want {
			t.Errorf("%q: want %v", address, want)
		}
	}
}

func TestScrubKeepsOnlyTheMarks(t *testing.T) {
	cause := &url.Error{Op: "Get", URL: "https://base.test/?signature=1", Err: errors.New("bad a:b or a%3Ab")}
	err := Scrub(bus.Permanent(cause), "a:b")
	if err.Error() != "bad *** or ***" || !errors.Is(err, bus.ErrPermanent) || errors.Is(err, cause) {
		t.Error(err)
	}
	if e, ok := errors.AsType[*bus.RetryError](Scrub(bus.RetryAfter(time.Hour, cause))); !ok || e.Wait != time.Hour {
		t.Errorf("the wait was lost: %v", e)
	}
}

func TestClientIsBoundedAndStaysPut(t *testing.T) {
	srv := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/moved" {
			http.Redirect(w, r, "/", http.StatusTemporaryRedirect)
		}
		_, _ = w.Write(make([]byte, 101))
	}))
	defer srv.Close()
	client := Client(srv.Client(), 100)
	if _, err := Get(t.Context(), client, srv.URL+"/moved"); !errors.Is(err, bus.ErrPermanent) {
		t.Errorf("a redirect gave %v", err)
	}
	body, err := Get(t.Context(), client, srv.URL)
	if err != nil {
		t.Fatal(err)
	}
	defer body.Close()
	if data, err := io.ReadAll(body); err == nil || len(data) > 100 {
		t.Errorf("read %d bytes, %v", len(data), err)
	}
}

func TestADeadConnectionIsNoticed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		silent := &http.Transport{Protocols: new(http.Protocols), DialContext: func(context.Context, string, string) (net.Conn, error) {
			near, far := net.Pipe()
			go func() { _, _ = io.Copy(io.Discard, far) }()
			return near, nil
		}}
		silent.Protocols.SetUnencryptedHTTP2(true)
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
		defer cancel()
		if _, err := Get(ctx, Client(&http.Client{Transport: silent}, 1), "http://base.test"); err == nil || ctx.Err() != nil {
			t.Errorf("got %v", err)
		}
	})
}
