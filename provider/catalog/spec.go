// Package catalog is the table of vendors, and the options that all protocols share.
//
// Most programs use these types through their aliases in package provider.
// They live here so that a program can link one protocol without the others.
package catalog

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
)

// A Protocol is a way to talk to a model.
type Protocol string

// The protocols.
const (
	Chat      Protocol = "chat"      // OpenAI Chat Completions
	Responses Protocol = "responses" // OpenAI Responses
	Anthropic Protocol = "anthropic" // Anthropic Messages
	Gemini    Protocol = "gemini"    // Gemini generateContent
)

// A Spec is one vendor's row in the table. Only Name is required.
type Spec struct {
	Name        string // what comes before the slash in "vendor/model"
	DisplayName string
	Aliases     []string

	KeyVars     []string // the first that is set gives the key
	KeyOptional bool
	KeyShared   bool   // other programs use the variable, so it is a weak sign of the wish to use this vendor
	KeyHeader   string // empty: the protocol's own

	BaseURL     string              // empty: the user must give one
	BaseURLVars []string            // the first that is set overrides BaseURL
	Protocol    Protocol            // empty: Chat
	Paths       map[Protocol]string // what the base URL must end with, by protocol
	Local       bool                // the user runs the server
	Gateway     bool                // its model names hold a slash of their own
	OwnPrefix   bool                // some of them start with the vendor's name, as "openrouter/auto" does

	DefaultModel       string
	ModelVar           string // overrides DefaultModel
	TranscriptionModel string

	Quirks   Quirk
	Families []Family                   // applied after those that hold for every vendor
	Body     map[string]json.RawMessage // added to each Chat request

	// ErrorCodes gives the kind of ProviderError that each of the vendor's codes means. Where that is
	// ErrBadRequest, ErrUnavailable, ErrRateLimit or ErrAuth, a message with a more specific meaning wins.
	ErrorCodes map[string]error
}

// Specs returns a copy of the table.
func Specs() []Spec {
	specs := make([]Spec, len(table))
	for i, s := range table {
		specs[i] = s.clone()
	}
	return specs
}

// Lookup returns a copy of the row with this name or alias, in any case.
func Lookup(name string) (Spec, bool) {
	name = strings.ToLower(name)
	return find(func(s *Spec) bool { return s.Name == name || slices.Contains(s.Aliases, name) })
}

// LookupHost returns a copy of the row of the vendor that runs this host.
func LookupHost(host string) (Spec, bool) {
	return find(func(s *Spec) bool {
		own, _, _ := strings.Cut(strings.TrimPrefix(s.BaseURL, "https://"), "/")
		return !s.Local && own != "" && strings.EqualFold(own, host)
	})
}

func find(match func(*Spec) bool) (Spec, bool) {
	for i := range table {
		if match(&table[i]) {
			return table[i].clone(), true
		}
	}
	return Spec{}, false
}

func (s Spec) clone() Spec {
	s.Aliases, s.Families = slices.Clone(s.Aliases), slices.Clone(s.Families)
	s.KeyVars, s.BaseURLVars = slices.Clone(s.KeyVars), slices.Clone(s.BaseURLVars)
	s.Paths, s.Body, s.ErrorCodes = maps.Clone(s.Paths), maps.Clone(s.Body), maps.Clone(s.ErrorCodes)
	for name, value := range s.Body {
		s.Body[name] = slices.Clone(value)
	}
	return s
}
