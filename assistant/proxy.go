package assistant

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"

	"golang.org/x/net/proxy"
)

// proxyDialer returns nil if there is no proxy. web_fetch cannot leave the proxy to
// net/http, which would send it a name in place of the address that was checked.
func proxyDialer(address string) func(ctx context.Context, network, target string) (net.Conn, error) {
	if address == "" {
		return nil
	}
	return func(ctx context.Context, network, target string) (net.Conn, error) {
		via, err := url.Parse(address)
		if err != nil { // whose text would quote the password
			return nil, errors.New("the proxy's address is malformed")
		}
		if via.Scheme == "http" || via.Scheme == "https" {
			return tunnel(ctx, via, target)
		}
		socks, err := proxy.FromURL(via, proxy.Direct)
		if err != nil {
			return nil, err
		}
		if d, ok := socks.(proxy.ContextDialer); ok {
			return d.DialContext(ctx, network, target)
		}
		return socks.Dial(network, target)
	}
}

// tunnel asks an HTTP proxy for a connection to target.
func tunnel(ctx context.Context, via *url.URL, target string) (net.Conn, error) {
	dial, port := new(net.Dialer).DialContext, "80"
	if via.Scheme == "https" {
		dial, port = new(tls.Dialer).DialContext, "443"
	}
	conn, err := dial(ctx, "tcp", net.JoinHostPort(via.Hostname(), cmp.Or(via.Port(), port)))
	if err != nil {
		return nil, fmt.Errorf("the proxy: %w", err)
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	req := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: target}, Host: target, Header: http.Header{}}
	if via.User != nil {
		password, _ := via.User.Password()
		req.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(via.User.Username()+":"+password)))
	}
	var resp *http.Response
	if err = req.Write(conn); err == nil {
		resp, err = http.ReadResponse(bufio.NewReader(conn), req) //nolint:bodyclose // the body is the tunnel
	}
	if err == nil && resp.StatusCode != http.StatusOK {
		err = fmt.Errorf("it answered %s", resp.Status)
	}
	if err != nil {
		_ = conn.Close()
		return nil, fmt.Errorf("the proxy: %w", err)
	}
	return conn, nil
}
