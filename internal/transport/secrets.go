package transport

import (
	"cmp"
	"encoding/base64"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/nanoagent/nanoagent/internal/text"
)

const maxMessage = 1000

// secrets lists, longest first, all that a request carried which may be a credential.
func (x *exchange) secrets() []string {
	secrets := []string{x.key, x.token}
	for name := range x.opts.Headers {
		for _, value := range x.header.Values(name) {
			secrets = append(secrets, value[strings.LastIndexByte(value, ' ')+1:]) // after a scheme such as Bearer
		}
	}
	query, _ := url.ParseQuery(x.query)
	query.Del("api-version")
	for _, values := range query {
		secrets = append(secrets, values...)
	}
	for _, u := range []*url.URL{x.base, x.proxy()} {
		if u != nil && u.User != nil {
			password, _ := u.User.Password()
			secrets = append(secrets, cmp.Or(password, u.User.Username()), base64.StdEncoding.EncodeToString([]byte(u.User.Username()+":"+password)))
		}
	}
	for _, s := range secrets {
		secrets = append(secrets, url.QueryEscape(s), strings.ReplaceAll(s, "/", `\/`))
	}
	slices.SortFunc(secrets, func(a, b string) int { return len(b) - len(a) })
	return secrets
}

// clean makes a server's words fit for a log or a terminal: one short line with no secret.
func clean(s string, secrets []string) string {
	s = strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) {
			return ' '
		}
		if !unicode.IsGraphic(r) {
			return -1
		}
		return r
	}, text.Head(s, maxErrorBody))
	for _, secret := range secrets {
		switch {
		case len(secret) >= 8:
			s = strings.ReplaceAll(s, secret, "[redacted]")
		case len(secret) >= 4 && strings.Contains(s, secret): // a stand-in such as "test" is part of many a word
			word := regexp.MustCompile(`(^|[^\w-])` + regexp.QuoteMeta(text.Valid(secret)) + `($|[^\w-])`)
			s = word.ReplaceAllString(s, "${1}[redacted]${2}")
		}
	}
	return text.Short(strings.Join(strings.Fields(s), " "), maxMessage)
}

// cleaned stands for an error whose text was unfit. It does not unwrap, or a secret could be reached.
type cleaned struct {
	text string
	is   func(error) bool
}

func (c *cleaned) Error() string        { return c.text }
func (c *cleaned) Is(target error) bool { return c.is(target) }
