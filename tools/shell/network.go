package shell

import (
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// openPorts returns the ports that a command may reach at any address: those of
// DNS and of its proxies, and the host's choice. Nil means that there is no rule.
func (s *shell) openPorts(env []string) []uint16 {
	if !s.limitsNetwork() {
		return nil
	}
	list := slices.Concat([]uint16{53}, s.opts.Ports)
	for _, pair := range env {
		name, value, _ := strings.Cut(strings.ToLower(pair), "=")
		if !strings.HasSuffix(name, "proxy") || name == "no_proxy" {
			continue
		}
		if !strings.Contains(value, "://") {
			value = "//" + value // host:port, which curl and Go accept
		}
		if u, err := url.Parse(value); err == nil {
			if port, err := strconv.ParseUint(u.Port(), 10, 16); err == nil {
				list = append(list, uint16(port))
			}
		}
	}
	return list
}

func (s *shell) limitsNetwork() bool { return s.confined() && !s.opts.AnyPort && !s.opts.Offline }
