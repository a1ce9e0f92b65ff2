package tape

import (
	"bytes"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/go-json-experiment/json/jsontext"
)

const (
	redacted = "REDACTED"

	// A key shorter than this, such as "test", may also be a word of the conversation.
	minSecret = 8
	// A value this long and without spaces is taken for a key, whatever its name.
	opaqueLength = 16
)

// Secrets are the strings to keep out of a file. The zero value is empty.
type Secrets struct{ all []secret }

type secret struct {
	value   string
	certain bool // named by the user, so it goes however short it is
	pattern *regexp.Regexp
}

// Add adds secrets that the user named.
func (s *Secrets) Add(values ...string) {
	for _, v := range values {
		s.add(strings.TrimSpace(v), true)
	}
}

func (s *Secrets) add(value string, certain bool) {
	if value == "" || slices.ContainsFunc(s.all, func(o secret) bool { return o.value == value }) {
		return
	}
	// An echo may be escaped for a URL, or for JSON within JSON.
	var pattern strings.Builder
	for _, r := range value {
		if r < unicode.MaxASCII && (unicode.IsLetter(r) || unicode.IsDigit(r)) {
			pattern.WriteRune(r)
		} else {
			fmt.Fprintf(&pattern, `(?:\\*\x{%x}|(?i:\\+u%04[1]x|%s))`, r, strings.ReplaceAll(fmt.Sprintf(" % x", string(r)), " ", "%"))
		}
	}
	s.all = append(s.all, secret{value, certain, regexp.MustCompile(pattern.String())})
	slices.SortStableFunc(s.all, func(a, b secret) int { return len(b.value) - len(a.value) }) // one may hold another
}

// Learn adds the credentials in req's headers, URL and the top level of its JSON body.
func (s *Secrets) Learn(req *http.Request, body []byte) {
	for name, values := range req.Header {
		for _, v := range values {
			s.learnHeader(name, v)
		}
	}
	for name, values := range req.URL.Query() {
		for _, v := range values {
			if !publicParameter(name) && (secretName(name) || opaque(v)) {
				s.add(v, false)
			}
		}
	}
	_, basic, _ := req.BasicAuth()
	password, _ := req.URL.User.Password()
	s.add(basic, false)
	s.add(password, false)

	dec := jsontext.NewDecoder(bytes.NewBuffer(body))
	if token, err := dec.ReadToken(); err != nil || token.Kind() != '{' {
		return
	}
	for dec.PeekKind() == '"' {
		token, _ := dec.ReadToken() // an error shows in the next read
		name := token.String()
		value, err := dec.ReadValue()
		if err != nil {
			return
		}
		if unquoted, err := jsontext.AppendUnquote(nil, value); err == nil && secretName(name) {
			s.add(string(unquoted), false)
		}
	}
}

func (s *Secrets) learnHeader(name, value string) {
	switch name = strings.ToLower(name); {
	case name == "cookie":
		for pair := range strings.SplitSeq(value, ";") {
			_, v, _ := strings.Cut(pair, "=")
			s.add(v, false)
		}
	case secretName(name):
		s.add(value[strings.LastIndex(value, " ")+1:], false) // after a scheme such as Bearer
	case slices.Contains([]string{"accept", "content-type", "user-agent", "http-referer", "x-title"}, name), strings.HasSuffix(name, "-beta"):
	case opaque(value):
		s.add(value, false)
	}
}

func secretName(name string) bool {
	name = strings.ToLower(name)
	return slices.ContainsFunc([]string{"key", "token", "auth", "secret", "password", "credential", "signature"},
		func(word string) bool { return strings.Contains(name, word) })
}

func opaque(value string) bool { return len(value) >= opaqueLength && !strings.Contains(value, " ") }

func publicParameter(name string) bool {
	return slices.Contains([]string{"alt", "api-version", "beta", "limit", "pageSize"}, name)
}

func (s *Secrets) scrub(data []byte, shortest int) []byte {
	for _, secret := range s.all {
		if secret.certain || len(secret.value) >= shortest {
			data = secret.pattern.ReplaceAllLiteral(data, []byte(redacted))
		}
	}
	return data
}

func (s *Secrets) scrubRequest(r Request, shortest int) Request {
	return Request{Method: r.Method, URL: string(s.scrub([]byte(r.URL), minSecret)), Body: s.scrub(r.Body, shortest)}
}

func (s *Secrets) scrubResponse(r Response) Response {
	out := Response{Status: r.Status, Header: map[string]string{}, Body: s.scrub(r.Body, minSecret), End: r.End}
	for name, value := range r.Header {
		out.Header[name] = string(s.scrub([]byte(value), minSecret))
	}
	if r.Status < http.StatusBadRequest {
		return out
	}
	for _, secret := range s.all { // errors quote keys, so there a short one goes too, as a whole word
		out.Body = regexp.MustCompile(`\b`+secret.pattern.String()+`\b`).ReplaceAllLiteral(out.Body, []byte(redacted))
	}
	return out
}
