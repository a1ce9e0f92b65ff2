package mcp

import (
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/nanoagent/nanoagent/internal/retry"
)

const (
	eventStream = "text/event-stream"
	listenWait  = time.Second // for the stream to open, so that no early notice is missed
	reopenPause = 5 * minPause
)

// A listener stands between the SDK and the optional stream of a server's notices.
// The SDK would wait for that stream before it lists any tool, and give up the
// whole session when it fails or a proxy has closed it a few times.
type listener struct {
	*roundTripper
	server *server
	link   *link
}

func (n *listener) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Method != http.MethodGet || req.Header.Get("Last-Event-ID") != "" { // which resumes a call's reply
		return n.roundTripper.RoundTrip(req)
	}
	r, w := io.Pipe()
	n.link.onAbort(func() { w.Close() })
	opened := make(chan struct{})
	n.link.wg.Go(func() { n.listen(req, w, sync.OnceFunc(func() { close(opened) })) })
	select {
	case <-opened:
	case <-time.After(min(listenWait, n.server.client.opts.ConnectTimeout/4)):
	}
	return &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {eventStream}}, Body: r, Request: req}, nil
}

// listen keeps the stream open until the link ends or the server refuses it.
func (n *listener) listen(req *http.Request, w io.Writer, opened func()) {
	client := http.Client{Transport: n.roundTripper} // for redirects
	for first, retries := true, 0; ; first, retries = false, retries+1 {
		resp, err := client.Do(req)
		opened()
		if err == nil {
			streams := isEventStream(resp)
			if began := time.Now(); streams {
				if !first {
					n.server.poke() // a notice may have been missed
				}
				n.relay(w, resp.Body)
				if time.Since(began) > maxBackoff {
					retries = 0
				}
			}
			resp.Body.Close()
			if !streams && resp.StatusCode < http.StatusInternalServerError {
				return
			}
		}
		if !retry.Sleep(n.link.ctx, retry.Backoff(reopenPause, maxBackoff, retries)) {
			return
		}
	}
}

// relay copies whole messages, so that the end of a stream leaves no half of one.
func (n *listener) relay(w io.Writer, stream io.Reader) {
	for msg := range messages(stream, n.limit) {
		if decode([]byte(msg)) != nil {
			_, _ = io.WriteString(w, "data: "+strings.ReplaceAll(msg, "\n", " ")+"\n\n")
		}
	}
}

func isEventStream(resp *http.Response) bool {
	return resp.StatusCode == http.StatusOK && strings.HasPrefix(strings.ToLower(resp.Header.Get("Content-Type")), eventStream)
}
