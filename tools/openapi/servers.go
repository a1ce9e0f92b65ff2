package openapi

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

var placeholder = regexp.MustCompile(`\{[^{}]+\}`)

type serverDefinition struct {
	URL       string `json:"url"`
	Variables map[string]struct {
		Default *scalar  `json:"default"`
		Enum    []scalar `json:"enum"`
	} `json:"variables"`
}

// servers decides where each operation is sent. No argument has a say in it.
type servers struct {
	main      *url.URL
	declared  []serverDefinition // for the whole document
	variables map[string]string
	others    map[string]*url.URL
}

func newServers(declared []serverDefinition, opts Options) (_ *servers, err error) {
	s := &servers{declared: declared, variables: opts.ServerVariables, others: map[string]*url.URL{}}
	for name, address := range opts.OtherServers {
		if s.others[name], err = parseServerURL(address); err != nil {
			return nil, fmt.Errorf("Options.OtherServers: %w", err)
		}
	}
	if opts.BaseURL != "" {
		if s.main, err = parseServerURL(opts.BaseURL); err != nil {
			return nil, fmt.Errorf("Options.BaseURL: %w", err)
		}
		return s, nil
	}
	if len(declared) == 0 {
		return nil, errors.New("the document names no server; set Options.BaseURL")
	}
	for name := range opts.ServerVariables {
		// A misspelt name would leave the default, and send the credentials to the wrong place.
		if !strings.Contains(declared[0].URL, "{"+name+"}") {
			return nil, fmt.Errorf("Options.ServerVariables has %q, which is not in the document's server %q", name, declared[0].URL)
		}
	}
	address, err := s.expand(declared[0])
	if err != nil {
		return nil, err
	}
	if s.main, err = parseServerURL(address); err != nil {
		return nil, fmt.Errorf("the document's server %q: %w; set Options.BaseURL", declared[0].URL, err)
	}
	return s, nil
}

// parseServerURL never quotes the address, which may hold a password.
func parseServerURL(address string) (*url.URL, error) {
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		return nil, errors.New("it must be a whole URL that starts with http:// or https://")
	}
	if _, err := url.ParseQuery(u.RawQuery); err != nil {
		return nil, errors.New("its query is not properly escaped")
	}
	return u, nil
}

func (s *servers) expand(server serverDefinition) (address string, err error) {
	address = placeholder.ReplaceAllStringFunc(server.URL, func(match string) string {
		name := strings.Trim(match, "{}")
		variable := server.Variables[name]
		value, given := s.variables[name]
		switch {
		case given && len(variable.Enum) > 0 && !slices.Contains(variable.Enum, scalar(value)):
			err = fmt.Errorf("the server variable %q must be one of %q", name, variable.Enum)
		case given:
		case variable.Default == nil:
			err = fmt.Errorf("the server variable %q has no default; set it in Options.ServerVariables", name)
		default:
			value = string(*variable.Default)
		}
		return value
	})
	return address, err
}

// choose returns the server for an operation that lists these as its own.
func (s *servers) choose(own []serverDefinition) (*url.URL, error) {
	for _, server := range own {
		if other := s.others[server.URL]; other != nil {
			return other, nil
		}
		if slices.ContainsFunc(s.declared, func(d serverDefinition) bool { return d.URL == server.URL }) {
			return s.main, nil
		}
	}
	if len(own) == 0 {
		return s.main, nil
	}
	address, err := s.expand(own[0])
	if err != nil {
		return nil, err
	}
	if u, err := s.main.Parse(address); err == nil && sameOrigin(u, s.main) {
		u.User, u.RawQuery = s.main.User, cmp.Or(s.main.RawQuery, u.RawQuery)
		return u, nil
	}
	return nil, fmt.Errorf("it has a server of its own, %q; list that in Options.OtherServers to send it the credentials", own[0].URL)
}

func sameOrigin(a, b *url.URL) bool {
	defaultPort := map[string]string{"http": "80", "https": "443"}[a.Scheme]
	return a.Scheme == b.Scheme && strings.EqualFold(a.Hostname(), b.Hostname()) &&
		cmp.Or(a.Port(), defaultPort) == cmp.Or(b.Port(), defaultPort)
}
