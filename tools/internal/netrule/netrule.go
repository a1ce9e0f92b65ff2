// Package netrule tells the public internet from the networks around the host.
package netrule

import (
	"net/netip"

	"code.dny.dev/ssrf"
)

// Azure serves its machines' configuration at an address that looks public.
var public = ssrf.New(ssrf.WithDeniedV4Prefixes(netip.MustParsePrefix("168.63.129.16/32")))

// Public reports whether ip is neither loopback, private, link-local nor otherwise reserved.
func Public(ip netip.Addr) bool { return public.SafeAddr(Plain(ip)) == nil }

// Plain returns ip without a zone, and as the IPv4 address that it stands for, if any.
func Plain(ip netip.Addr) netip.Addr {
	ip = ip.WithZone("").Unmap()
	if ssrf.IPv6NAT64Prefix.Contains(ip) {
		return netip.AddrFrom4([4]byte(ip.AsSlice()[12:]))
	}
	return ip
}
