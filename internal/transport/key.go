package transport

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/provider/catalog"
)

// findKey takes the row whose ways completed the base URL.
func (e *Endpoint) findKey(ways *catalog.Spec) {
	if e.key = e.opts.APIKey; e.key == "" && e.opts.Token == nil {
		if name, key := e.env.First(e.Spec.KeyVars...); e.getsEnvKey(ways) {
			e.KeyVar, e.key = name, key
		} else {
			e.withheld = name
		}
	}
	e.HasKey = e.key != "" || e.opts.Token != nil
	for name := range e.opts.Headers {
		name = http.CanonicalHeaderKey(name)
		e.HasKey = e.HasKey || name == "Authorization" || strings.HasSuffix(name, "Api-Key")
	}
}

// getsEnvKey reports whether the environment's key was given for the base URL.
// Options.BaseURL alone does not show that, since it may be a tenant's.
func (e *Endpoint) getsEnvKey(ways *catalog.Spec) bool {
	if e.opts.BaseURL == "" {
		return true
	}
	named := e.env.Get(e.Spec.BaseURLVars...)
	if named == "" {
		return isLoopback(e.base) || sameOrigin(e.base, e.Spec.BaseURL)
	}
	if isLoopback(e.base) {
		return sameOrigin(e.base, named)
	}
	// The path counts too: a hosted proxy tells its customers apart by it.
	u, err := parseBase(named)
	if err != nil {
		return false
	}
	trimEndpoint(u)
	completePath(u, ways, e.Protocol)
	return u.String() == e.base.String()
}

// checkKey returns an error if a request is bound to fail for want of a key.
func (e *Endpoint) checkKey() error {
	if !e.HasKey && e.needsKey() {
		return &nanoagent.ProviderError{Kind: nanoagent.ErrAuth, Model: e.Info, Hint: e.keyHint()}
	}
	if strings.ContainsFunc(e.key, func(r rune) bool { return r < ' ' || r > '~' }) {
		return &nanoagent.ProviderError{Kind: nanoagent.ErrAuth, Model: e.Info, Message: "it holds a line break or a character outside ASCII", Hint: e.keyHint()}
	}
	return nil
}

// needsKey lets a server of the user's own stand in for a vendor without a key.
func (e *Endpoint) needsKey() bool {
	if e.Spec.KeyOptional || len(e.Spec.KeyVars) == 0 {
		return false
	}
	_, hosted := catalog.LookupHost(e.base.Hostname())
	return hosted || e.Spec.BaseURL == "" || sameOrigin(e.base, e.Spec.BaseURL) || e.withheld != "" && !isLoopback(e.base)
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
		return fmt.Sprintf("%s is not sent to %s: set %s to that address, or Options.APIKey", e.withheld, e.Info.BaseURL, e.baseSetting())
	default:
		return "no key is set: set " + strings.Join(append(slices.Clone(e.Spec.KeyVars), "Options.APIKey"), " or ")
	}
}
