package openapi

import (
	"encoding/json"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// minSecret keeps values such as "1" and "true" from being replaced all over a reply.
const minSecret = 8

var credentialName = regexp.MustCompile(`(?i)auth|key|token|secret|passw|credential|session|signature|jwt|^(sig|code)$`)

// secrets are the credentials that one call sent, which a server may quote in its reply.
type secrets []string

// add notes a value in the forms in which a URL or JSON would quote it.
func (s *secrets) add(value string) {
	afterScheme := value[strings.LastIndexByte(value, ' ')+1:] // of "Bearer x", x may be quoted alone
	for _, secret := range []string{value, afterScheme} {
		if len(secret) < minSecret || slices.Contains(*s, secret) {
			continue
		}
		inJSON, _ := json.Marshal(secret) // a string always encodes
		*s = append(*s, secret, url.QueryEscape(secret), url.PathEscape(secret),
			string(inJSON[1:len(inJSON)-1]), strings.ReplaceAll(secret, "/", `\/`), strings.ReplaceAll(secret, "+", `\u002B`))
	}
}

func (s secrets) hide(text string) string {
	// One secret may hold another, so the longest goes first.
	for _, secret := range slices.Compact(slices.SortedFunc(slices.Values(s), func(a, b string) int { return len(b) - len(a) })) {
		text = strings.ReplaceAll(text, secret, "[redacted]")
	}
	return text
}
