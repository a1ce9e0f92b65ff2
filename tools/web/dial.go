package web

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"time"

	"github.com/nanoagent/nanoagent/tools/internal/netrule"
)

// attemptTime is how long one address gets while there are others to try.
const attemptTime = 4 * time.Second

var (
	errPrivate = errors.New("refused: it is a loopback, private or otherwise non-public address")
	errNumeric = errors.New("refused: write an IPv4 address as four decimal numbers")

	// Some resolvers read such names as addresses: 2130706433, 0x7f.1, 0177.0.0.1.
	numericHost = regexp.MustCompile(`(?i)(^|\.)(\d+|0x[0-9a-f]*)\.?$`)
)

// A guard opens connections, only to addresses that it has checked.
type guard struct {
	allow  []netip.Prefix
	lookup func(ctx context.Context, network, host string) ([]netip.Addr, error)
	dial   func(ctx context.Context, network, address string) (net.Conn, error)
}

func (g *guard) permits(ip netip.Addr) bool {
	return netrule.Public(ip) || slices.ContainsFunc(g.allow, func(p netip.Prefix) bool { return p.Contains(netrule.Plain(ip)) })
}

// addresses returns the permitted addresses of host.
func (g *guard) addresses(ctx context.Context, host string) ([]netip.Addr, error) {
	ip, err := netip.ParseAddr(host)
	ips := []netip.Addr{ip}
	if err != nil {
		if numericHost.MatchString(host) {
			return nil, errNumeric
		}
		if ips, err = g.lookup(ctx, "ip", host); err != nil {
			return nil, err
		}
	}
	if ips = slices.DeleteFunc(ips, func(ip netip.Addr) bool { return !g.permits(ip) }); len(ips) == 0 {
		return nil, errPrivate
	}
	// IPv4 goes first, since a broken IPv6 route fails only by timing out.
	slices.SortStableFunc(ips, func(a, b netip.Addr) int { return a.Unmap().BitLen() - b.Unmap().BitLen() })
	return ips, nil
}

// connect dials the very address that it checked, so a second DNS answer cannot differ.
func (g *guard) connect(ctx context.Context, network, address string) (net.Conn, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	ips, err := g.addresses(ctx, host)
	for i, ip := range ips {
		attempt, cancel := ctx, func() {}
		if i < len(ips)-1 {
			attempt, cancel = context.WithTimeout(ctx, attemptTime)
		}
		conn, dialErr := g.dial(attempt, network, net.JoinHostPort(ip.Unmap().String(), port))
		cancel()
		if dialErr == nil {
			return conn, nil
		}
		err = cmp.Or(err, dialErr)
	}
	return nil, err
}
