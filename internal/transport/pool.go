package transport

import (
	"context"
	"io"
	"net"
	"net/http"
	"sync"
	"time"
)

// pool is shared so that providers made per tenant reuse connections.
// http.DefaultTransport keeps only two idle ones for each host.
var pool = &http.Transport{
	Proxy:               http.ProxyFromEnvironment,
	DialContext:         dial,
	TLSHandshakeTimeout: 30 * time.Second,
	MaxIdleConnsPerHost: 4096,
	IdleConnTimeout:     90 * time.Second,
	ForceAttemptHTTP2:   true,
	HTTP2:               &http.HTTP2Config{SendPingTimeout: time.Minute},
}

func dial(ctx context.Context, network, address string) (net.Conn, error) {
	c, err := (&net.Dialer{Timeout: 30 * time.Second}).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return conn{c}, nil
}

// A conn sends bodies through a shared buffer. Without TLS, net/http would make a
// new one for each request, which is half of all that a run allocates.
type conn struct{ net.Conn }

var copyBuffers = sync.Pool{New: func() any { return new([128 << 10]byte) }}

func (c conn) ReadFrom(r io.Reader) (int64, error) {
	buf := copyBuffers.Get().(*[128 << 10]byte)
	defer copyBuffers.Put(buf)
	return io.CopyBuffer(struct{ io.Writer }{c.Conn}, r, buf[:])
}
