// Package transport carries model calls: it finds the address and the key, makes
// the HTTP request, splits the reply into events and explains failures.
package transport

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/provider/catalog"
)

// An Endpoint is a model's name and its options, resolved.
type Endpoint struct {
	Info     nanoagent.ModelInfo // Model is empty if none was named and the row has no default
	Protocol catalog.Protocol
	Spec     catalog.Spec
	Quirks   catalog.Quirk
	Efforts  []string // the reasoning efforts that the model takes; nil if they are not known
	HasKey   bool
	Named    bool // the model is not a default

	// MayChangeProtocol is set if Protocol is only a guess between Chat and Responses, which share the base URL.
	MayChangeProtocol bool

	KeyVar, BaseURLVar string // the variables that gave the key and the address, if any did

	opts     catalog.Options
	env      Env
	base     *url.URL // with its query and credentials
	key      string
	withheld string // a variable whose key was not given for this address
}

// Resolve reads "vendor/model" or "vendor". A protocol's package names what it speaks;
// a name that starts with no vendor's is then a model of its usual vendor.
func Resolve(name string, opts catalog.Options, usual string, speaks ...catalog.Protocol) (*Endpoint, error) {
	spec, model, err := split(strings.TrimSpace(name), opts.Spec, usual)
	if err != nil {
		return nil, err
	}
	opts.APIKey, opts.BaseURL = strings.TrimSpace(opts.APIKey), strings.TrimSpace(opts.BaseURL)
	e := &Endpoint{Spec: spec, Named: model != "", opts: opts, env: opts.Getenv}
	e.Info = nanoagent.ModelInfo{Vendor: spec.Name, Model: cmp.Or(model, e.env.Get(spec.ModelVar), spec.DefaultModel)}
	if err := e.findBase(); err != nil {
		return nil, err
	}
	pasted := trimEndpoint(e.base)

	// A vendor has its ways under whatever name it is reached.
	if owner, ok := catalog.LookupHost(e.base.Host); ok && opts.Spec == nil {
		spec = owner
		e.Spec.Body, e.Spec.ErrorCodes = owner.Body, owner.ErrorCodes
	}
	rules := spec.RulesOf(e.Info.Model)
	e.Quirks, e.Efforts = rules.Quirks, rules.Efforts
	if err := e.chooseProtocol(pasted, speaks); err != nil {
		return nil, err
	}
	completePath(e.base, &spec, e.Protocol)
	e.Info.BaseURL = (&url.URL{Scheme: e.base.Scheme, Host: e.base.Host, Path: e.base.Path}).String()
	e.findKey(&spec)
	return e, nil
}

func (e *Endpoint) findBase() (err error) {
	raw, source := e.opts.BaseURL, "Options.BaseURL"
	if raw == "" {
		e.BaseURLVar, raw = e.env.First(e.Spec.BaseURLVars...)
		raw, source = cmp.Or(raw, e.Spec.BaseURL), cmp.Or(e.BaseURLVar, "Spec.BaseURL")
	}
	if raw == "" {
		return fmt.Errorf("%s has no address of its own: set %s or Options.BaseURL", e.Spec.Name, e.baseSetting())
	}
	if e.base, err = parseBase(raw); err != nil {
		return fmt.Errorf("%s %w", source, err)
	}
	return nil
}

// baseSetting names the usual place for the row's address.
func (e *Endpoint) baseSetting() string { return cmp.Or(cmp.Or(e.Spec.BaseURLVars...), "Spec.BaseURL") }

func split(name string, own *catalog.Spec, usual string) (spec catalog.Spec, model string, err error) {
	vendor, model, _ := strings.Cut(name, "/")
	if own != nil {
		if own.Name == "" {
			return spec, "", errors.New("the row in Options.Spec has no Name")
		}
		if !strings.EqualFold(vendor, own.Name) && !slices.Contains(own.Aliases, vendor) {
			model = name
		}
		return *own, model, nil
	}
	if spec, ok := catalog.Lookup(vendor); ok {
		return spec, model, nil
	}
	if spec, ok := catalog.Lookup(usual); ok {
		return spec, name, nil
	}
	var names []string
	for _, s := range catalog.Specs() {
		names = append(names, s.Name)
	}
	return spec, "", fmt.Errorf(`unknown vendor %q: write "vendor/model", where the vendor is one of %s`, vendor, strings.Join(names, ", "))
}

func (e *Endpoint) chooseProtocol(pasted catalog.Protocol, speaks []catalog.Protocol) error {
	if len(speaks) == 0 {
		speaks = []catalog.Protocol{catalog.Chat, catalog.Responses, catalog.Anthropic, catalog.Gemini}
	}
	wanted := e.Spec.Protocol
	if e.Spec.BaseURL == "" {
		wanted = cmp.Or(wanted, pasted)
	}
	if wanted == "" && e.opts.Protocol == "" && slices.Contains(speaks, catalog.Responses) {
		wanted = e.guessProtocol()
	}
	if wanted == "" || !slices.Contains(speaks, wanted) && e.opts.Spec == nil {
		wanted = speaks[0]
	}
	if e.Protocol = cmp.Or(e.opts.Protocol, wanted); !slices.Contains(speaks, e.Protocol) {
		return fmt.Errorf("the protocol %q is not one of %q", e.Protocol, speaks)
	}
	return nil
}

// guessProtocol chooses between OpenAI's two protocols when neither the host nor the row names one.
// A proxy starts with Chat, which they all have and many translate for the models that need it.
func (e *Endpoint) guessProtocol() catalog.Protocol {
	prefersResponses := e.Quirks.Has(catalog.PreferResponses)
	if prefersResponses && sameOrigin(e.base, e.Spec.BaseURL) {
		return catalog.Responses
	}
	e.MayChangeProtocol = e.Spec.Paths[catalog.Chat] == e.Spec.Paths[catalog.Responses]
	// The host's own fields were written for the row's usual protocol.
	if prefersResponses && e.Spec.BaseURL == "" && len(e.opts.Body) == 0 {
		return catalog.Responses
	}
	return catalog.Chat
}

// ModelHint says how to name a model.
func (e *Endpoint) ModelHint() string {
	return fmt.Sprintf(`name a model that %s serves, as "%s/MODEL" or in the variable MODEL`, e.base.Host, e.Info.Vendor)
}
