// Package transport carries model calls: it finds the address and the key, makes
// the HTTP request, splits the reply into events and explains failures.
package transport

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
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
	KeyVar   string // the variable that gave the key, if one did
	HasKey   bool
	Named    bool // the model is not a default

	opts     catalog.Options
	base     *url.URL // with its query and credentials
	key      string
	withheld string // a variable whose key is for another host
}

// Resolve reads "vendor/model" or "vendor". A protocol's package names what it speaks;
// a name that starts with no vendor's is then a model of its usual vendor.
func Resolve(name string, opts catalog.Options, usual string, speaks ...catalog.Protocol) (*Endpoint, error) {
	if opts.Getenv == nil {
		opts.Getenv = os.Getenv
	}
	spec, model, err := split(strings.TrimSpace(name), opts.Spec, usual)
	if err != nil {
		return nil, err
	}
	e := &Endpoint{Spec: spec, Named: model != "", opts: opts}
	e.Info = nanoagent.ModelInfo{Vendor: spec.Name, Model: cmp.Or(model, e.env(spec.ModelVar), spec.DefaultModel)}

	raw, source := strings.TrimSpace(opts.BaseURL), "Options.BaseURL"
	if raw == "" {
		raw, source = cmp.Or(e.env(spec.BaseURLVar), spec.BaseURL), cmp.Or(spec.BaseURLVar, "Spec.BaseURL")
	}
	if raw == "" {
		return nil, fmt.Errorf("%s has no address of its own: set %s or Options.BaseURL", spec.Name, source)
	}
	if e.base, err = parseBase(raw); err != nil {
		return nil, fmt.Errorf("%s %w", source, err)
	}
	pasted := trimEndpoint(e.base)
	e.findKey()

	// A vendor has its ways under whatever name it is reached.
	if owner, ok := catalog.LookupHost(e.base.Host); ok && opts.Spec == nil {
		spec = owner
		e.Spec.Body, e.Spec.ErrorCodes = owner.Body, owner.ErrorCodes
	}
	e.Quirks = spec.QuirksOf(e.Info.Model)
	if err := e.chooseProtocol(pasted, speaks); err != nil {
		return nil, err
	}
	completePath(e.base, &spec, e.Protocol)
	e.Info.BaseURL = (&url.URL{Scheme: e.base.Scheme, Host: e.base.Host, Path: e.base.Path}).String()
	return e, nil
}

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

func (e *Endpoint) env(name string) string {
	if name == "" {
		return ""
	}
	return strings.TrimSpace(e.opts.Getenv(name))
}

func (e *Endpoint) chooseProtocol(pasted catalog.Protocol, speaks []catalog.Protocol) error {
	if len(speaks) == 0 {
		speaks = []catalog.Protocol{catalog.Chat, catalog.Responses, catalog.Anthropic, catalog.Gemini}
	}
	wanted := e.Spec.Protocol
	switch {
	case wanted != "":
	case e.Spec.BaseURL == "":
		wanted = pasted
	case e.Quirks.Has(catalog.PreferResponses) && sameHost(e.base, e.Spec.BaseURL):
		wanted = catalog.Responses
	}
	if wanted == "" || !slices.Contains(speaks, wanted) && e.opts.Spec == nil {
		wanted = speaks[0]
	}
	if e.Protocol = cmp.Or(e.opts.Protocol, wanted); !slices.Contains(speaks, e.Protocol) {
		return fmt.Errorf("the protocol %q is not one of %q", e.Protocol, speaks)
	}
	return nil
}

func (e *Endpoint) findKey() {
	e.key = strings.TrimSpace(e.opts.APIKey)
	if e.key == "" && e.opts.Token == nil {
		for _, name := range e.Spec.KeyVars {
			if key := e.env(name); key != "" && e.meantForAnotherHost() {
				e.withheld = name
			} else if key != "" {
				e.key, e.KeyVar = key, name
				break
			}
		}
	}
	e.HasKey = e.key != "" || e.opts.Token != nil
	for name := range e.opts.Headers {
		name = http.CanonicalHeaderKey(name)
		e.HasKey = e.HasKey || name == "Authorization" || strings.HasSuffix(name, "Api-Key")
	}
}

// meantForAnotherHost reports whether the environment's key must be kept from
// the base URL: the environment pairs it with another, or the URL is another vendor's.
func (e *Endpoint) meantForAnotherHost() bool {
	if paired := e.env(e.Spec.BaseURLVar); paired != "" {
		return !sameHost(e.base, paired)
	}
	_, owned := catalog.LookupHost(e.base.Hostname())
	return owned && !sameHost(e.base, e.Spec.BaseURL)
}

// check returns an error if a request is bound to fail for want of a key.
func (e *Endpoint) check() error {
	_, hosted := catalog.LookupHost(e.base.Hostname())
	needsKey := !e.Spec.KeyOptional && len(e.Spec.KeyVars) > 0 && (hosted || e.Spec.BaseURL == "" || sameHost(e.base, e.Spec.BaseURL))
	if needsKey && !e.HasKey {
		return &nanoagent.ProviderError{Kind: nanoagent.ErrAuth, Model: e.Info, Hint: e.keyHint()}
	}
	if strings.ContainsFunc(e.key, func(r rune) bool { return r < ' ' || r > '~' }) {
		return &nanoagent.ProviderError{Kind: nanoagent.ErrAuth, Model: e.Info, Message: "it holds a line break or a character outside ASCII", Hint: e.keyHint()}
	}
	return nil
}

func (e *Endpoint) keyHint() string {
	switch {
	case e.opts.Token != nil:
		return "check that Options.Token gives a token for " + e.base.Host
	case e.key != "":
		return fmt.Sprintf("check that %s holds a key for %s", cmp.Or(e.KeyVar, "Options.APIKey"), e.base.Host)
	case e.HasKey:
		return "check that Options.Headers holds a key for " + e.base.Host
	case e.withheld != "":
		return fmt.Sprintf("%s is for another host and is not sent to %s: set Options.APIKey", e.withheld, e.base.Host)
	default:
		return "no key is set: set " + strings.Join(append(slices.Clone(e.Spec.KeyVars), "Options.APIKey"), " or ")
	}
}

// ModelHint says how to name a model.
func (e *Endpoint) ModelHint() string {
	return fmt.Sprintf(`name a model that %s serves, as "%s/MODEL" or in the variable MODEL`, e.base.Host, e.Info.Vendor)
}
