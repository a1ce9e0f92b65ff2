package config

import (
	"bytes"
	"maps"
	"net"
	"net/url"
	"path/filepath"
	"slices"

	"github.com/nanoagent/nanoagent/assistant/internal/place"
	"github.com/nanoagent/nanoagent/provider"
)

// unchanged reports whether s only repeats old.
func (c *Config) unchanged(old, s setting) bool {
	if s.key() != keyWorkspace {
		return bytes.Equal(old.value, s.value)
	}
	was, _ := c.pathOf(old)
	is, err := c.pathOf(s)
	return err == nil && was == is
}

// folderMaySet reports whether a file that the user did not name may change s.
func (c *Config) folderMaySet(s setting) bool {
	switch {
	case s.field.is("trusted"):
		return false
	case s.field.is("keep-on"):
		return string(s.value) == "true"
	case s.field.is("keep-off"):
		return string(s.value) == "false"
	case s.key() == keyWorkspace:
		path, err := c.pathOf(s)
		return err == nil && !variable.Match(s.value) && place.Within(path, filepath.Dir(s.origin.File))
	}
	return true
}

// separateEndpoints drops what the user's own files say of each endpoint that f
// gives another address, so that no key follows it there.
func (c *Config) separateEndpoints(f *file) {
	for _, s := range f.settings {
		if !s.field.is("address") || c.unchanged(c.settings[s.key()], s) {
			continue
		}
		maps.DeleteFunc(c.settings, func(_ string, old setting) bool {
			return !old.folder && old.path[0] == "providers" && old.path[1] == s.path[1] && (old.field.is("secret") || old.field.is("address"))
		})
	}
}

// folderEndpoint returns the setting by which a folder's file chose where a provider's requests go.
func (c *Config) folderEndpoint(name string) (found setting, ok bool) {
	for _, s := range c.settings {
		if s.folder && s.field.is("address") && s.path[1] == name && (!ok || s.key() < found.key()) {
			found, ok = s, true
		}
	}
	return found, ok
}

// FolderEndpoints returns the addresses off this machine that a folder's file chose,
// or gave a key of its own for, and that file. Whoever wrote it can read what is
// sent there, so a host that sets [Options.Dir] should get the user's consent.
func (c *Config) FolderEndpoints() (file string, addresses []string) {
	for _, name := range slices.Sorted(maps.Keys(c.Providers)) {
		s, chosen := c.folderEndpoint(name)
		if !chosen {
			s = c.settings["providers."+name+".api_key"]
			chosen = s.folder && !s.onlyAVariable()
		}
		if !chosen {
			continue
		}
		address := "providers." + name
		if e, err := c.Endpoint(name, ""); err == nil {
			address = e.Info.BaseURL
		}
		if proxy, err := url.Parse(c.Providers[name].Proxy); err == nil && proxy.Host != "" && !loopback(proxy.String()) {
			address += " through " + proxy.Host
		} else if loopback(address) {
			continue
		}
		file, addresses = s.origin.File, append(addresses, address)
	}
	return file, addresses
}

func loopback(address string) bool {
	u, err := url.Parse(address)
	return err == nil && (u.Hostname() == "localhost" || net.ParseIP(u.Hostname()).IsLoopback())
}

// harmlessVariables returns what a folder's file may read for s: a vendor's own
// key, for the vendor's own host.
func (c *Config) harmlessVariables(s setting) []string {
	if !s.folder || s.path[0] != "providers" || s.path[2] != "api_key" {
		return nil
	}
	spec, ok := provider.Lookup(s.path[1])
	if _, moved := c.folderEndpoint(s.path[1]); !ok || moved {
		return nil
	}
	return spec.KeyVars
}

func (c *Config) modelCanWrite(path string) bool {
	s := c.settings[keyWorkspace]
	s.expand(c.getenv, nil)
	workspace, err := c.pathOf(s)
	// A folder that makes itself the workspace is refused later, with its cause.
	return err == nil && !s.folder && place.Within(path, workspace) || place.Within(path, c.PeopleDir())
}
