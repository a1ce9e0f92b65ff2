package mcp

import (
	"cmp"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// minSecret keeps values such as "1" and "true" from being replaced all over a message.
const minSecret = 8

var secretFlag = regexp.MustCompile(`(?i)^-[\w-]*(key|token|secret|password|header)$`)

// newRedactor hides the values of s that may be secrets. Servers quote them in
// errors and on stderr, and net/http quotes the URL.
func newRedactor(s Server) *strings.Replacer {
	var pairs [][2]string
	hide := func(value, label string) {
		if len(value) >= minSecret {
			pairs = append(pairs, [2]string{value, label})
		}
	}
	hideCredential := func(value, label string) { // such as "Bearer x", of which x may be quoted alone
		hide(value, label)
		hide(value[strings.LastIndex(value, " ")+1:], label)
	}
	for name, value := range s.Env {
		for line := range strings.Lines(value) { // stderr is logged a line at a time
			hide(strings.TrimSpace(line), "[env "+name+"]")
		}
	}
	for name, value := range s.Headers {
		hideCredential(value, "[header "+name+"]")
	}
	for i, arg := range s.Args {
		if flag, value, _ := strings.Cut(arg, "="); secretFlag.MatchString(flag) {
			hideCredential(value, "[argument]")
		} else if i > 0 && secretFlag.MatchString(s.Args[i-1]) {
			hideCredential(arg, "[argument]")
		} else if u, err := url.Parse(arg); err == nil {
			password, _ := u.User.Password()
			hide(password, "[password]")
		}
	}
	if u, err := url.Parse(s.URL); err == nil {
		password, _ := u.User.Password()
		hide(password, "[password]")
		hide(u.User.Username(), "[user]")
		hide(u.RequestURI(), "/[path]")
		for name, values := range u.Query() {
			for _, value := range values {
				hide(value, "[query "+name+"]")
			}
		}
	}
	// The first match wins, and one secret may begin with another.
	slices.SortFunc(pairs, func(a, b [2]string) int { return cmp.Or(len(b[0])-len(a[0]), cmp.Compare(a[1], b[1])) })
	var flat []string
	for _, pair := range pairs {
		flat = append(flat, pair[:]...)
	}
	return strings.NewReplacer(flat...)
}

// A redactedError has a text that is safe to show, and still matches its cause.
type redactedError struct {
	text  string
	cause error
}

func (e *redactedError) Error() string { return e.text }
func (e *redactedError) Unwrap() error { return e.cause }
