package transport

import (
	"errors"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/nanoagent/nanoagent/provider/catalog"
)

// Besides utm_*, these parameters come along when an address is copied from a page.
// The last is Gemini's switch for streaming.
var pastedParameters = strings.Fields(`ref ref_src referrer source src from via aff spm trk
	gclid gbraid wbraid dclid gad_source srsltid fbclid igshid msclkid ttclid twclid yclid
	mc_cid mc_eid mkt_tok _hsenc _hsmi _ga _gl alt`)

// parseBase reads an address as people paste it. Its errors never quote the
// address, which may hold a password or be a key in the wrong place.
func parseBase(raw string) (*url.URL, error) {
	bare := !strings.Contains(raw, "://")
	if bare {
		raw = "https://" + raw
	}
	u, err := url.Parse(raw)
	if err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" ||
		bare && !strings.ContainsAny(u.Host, ".:") && u.Host != "localhost" {
		return nil, errors.New("is not an http or https address")
	}
	if bare && isLoopback(u) {
		u.Scheme = "http"
	}
	query := u.Query()
	for name := range query {
		if lower := strings.ToLower(name); strings.HasPrefix(lower, "utm_") || slices.Contains(pastedParameters, lower) {
			query.Del(name)
		}
	}
	u.RawQuery, u.ForceQuery, u.Fragment, u.RawPath = query.Encode(), false, "", ""
	u.Host, u.Path = strings.ToLower(u.Host), strings.TrimRight(u.Path, "/")
	return u, nil
}

func isLoopback(u *url.URL) bool {
	ip, _ := netip.ParseAddr(u.Hostname()) // a name gives the zero address, which is not loopback
	return ip.IsLoopback() || strings.EqualFold(u.Hostname(), "localhost")
}

func sameOrigin(u *url.URL, raw string) bool {
	other, err := parseBase(raw)
	return err == nil && other.Scheme == u.Scheme && other.Host == u.Host
}

// trimEndpoint takes an endpoint's own path off u, and returns the protocol that it shows.
func trimEndpoint(u *url.URL) catalog.Protocol {
	if base, call, ok := strings.Cut(u.Path, "/models/"); ok && strings.HasSuffix(strings.ToLower(call), "generatecontent") {
		u.Path = base
		return catalog.Gemini
	}
	for suffix, protocol := range map[string]catalog.Protocol{
		"/chat/completions": catalog.Chat, "/responses": catalog.Responses, "/messages": catalog.Anthropic,
	} {
		if base, ok := strings.CutSuffix(u.Path, suffix); ok {
			u.Path = base
			return protocol
		}
	}
	return ""
}

// completePath adds what people leave off a base URL.
func completePath(u *url.URL, spec *catalog.Spec, protocol catalog.Protocol) {
	if home, err := parseBase(spec.BaseURL); err == nil && strings.HasPrefix(home.Path, u.Path+"/") && (spec.Local || home.Host == u.Host) {
		u.Path = home.Path
	}
	switch protocol {
	case catalog.Anthropic:
		u.Path = strings.TrimSuffix(u.Path, "/v1")
	case catalog.Gemini:
		if u.Path = strings.TrimSuffix(u.Path, spec.Paths[catalog.Chat]); u.Path == "" {
			u.Path = "/v1beta"
		}
	default:
	}
	suffix := spec.Paths[protocol]
	if strings.HasSuffix(u.Path, suffix) {
		return
	}
	// Part of the suffix may be there, or an older API under the same first segment, with its version.
	first, _, _ := strings.Cut(strings.TrimPrefix(suffix, "/"), "/")
	if i := strings.LastIndex(u.Path+"/", "/"+first+"/"); i >= 0 {
		query := u.Query()
		query.Del("api-version")
		u.Path, u.RawQuery = u.Path[:i], query.Encode()
	}
	u.Path += suffix
}
