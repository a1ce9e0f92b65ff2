package shell

import (
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// Linux gives a port in this range to a server that asks for any, as tests' servers do.
const firstEphemeral, lastEphemeral = 32768, 60999

// ports returns the TCP ports that a command may connect to, or nil for all.
// Landlock cannot tell addresses apart, so ports are what keeps a command from
// a cloud's metadata service (80) and from the databases beside the host.
func (s *shell) ports(env []string) []uint16 {
	if !s.limitsPorts() {
		return nil
	}
	list := slices.Concat([]uint16{22, 53, 443}, s.opts.Ports)
	for _, pair := range env {
		if name, value, _ := strings.Cut(pair, "="); strings.HasSuffix(strings.ToUpper(name), "PROXY") {
			if u, err := url.Parse(value); err == nil {
				if port, err := strconv.ParseUint(u.Port(), 10, 16); err == nil {
					list = append(list, uint16(port))
				}
			}
		}
	}
	for port := uint16(firstEphemeral); port <= lastEphemeral; port++ {
		list = append(list, port)
	}
	return list
}

func (s *shell) limitsPorts() bool { return s.confined() && !s.opts.AnyPort && !s.opts.Offline }
