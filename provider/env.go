package provider

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/transport"
)

// ErrNoProvider means that the environment names no vendor, model, key or server.
var ErrNoProvider = errors.New("no model is configured: set a vendor's key, such as OPENAI_API_KEY, or PROVIDER and MODEL")

// FromEnv returns the provider that the environment names: see [ModelFromEnv].
func FromEnv() (nanoagent.LLMProvider, error) {
	model, err := ModelFromEnv(nil)
	if err != nil {
		return nil, err
	}
	return New(model, Options{})
}

// ModelFromEnv returns a name for [New], from the variables that getenv reads (nil means os.Getenv).
//
// The vendor is PROVIDER, or else the one that MODEL starts with, or else the
// only one whose key or base URL is set. The model is MODEL, or else the vendor's default.
// With none of these the error is [ErrNoProvider]. Several vendors' keys are an error too.
func ModelFromEnv(getenv func(string) string) (string, error) {
	env := transport.Env(getenv)
	vendor, inVendor, _ := strings.Cut(env.Get("PROVIDER"), "/")
	model := cmp.Or(env.Get("MODEL"), inVendor)
	if vendor != "" {
		return join(vendor, model), nil
	}
	found, variables := configured(env)
	prefix, _, _ := strings.Cut(model, "/")
	if named, ok := Lookup(prefix); ok {
		// "anthropic/claude" is also how a gateway names the model.
		relayed := len(found) == 1 && relays(env, found[0])
		if !relayed || named.KeyOptional || env.Get(named.KeyVars...) != "" {
			if strings.Contains(model, "/") {
				model = join(prefix, model)
			}
			return model, nil
		}
	}
	switch {
	case len(found) == 1:
		return join(found[0].Name, model), nil
	case len(found) > 1:
		return "", fmt.Errorf("several vendors are configured (%s): set PROVIDER to the one to use", strings.Join(variables, ", "))
	case model != "":
		return "", fmt.Errorf("MODEL is %q, but no vendor is chosen: set PROVIDER or a vendor's key", model)
	default:
		return "", ErrNoProvider
	}
}

// join lets the model repeat the vendor's name, unless a gateway has a model so named.
func join(vendor, model string) string {
	spec, _ := Lookup(vendor)
	prefix, rest, ok := strings.Cut(model, "/")
	if named, _ := Lookup(prefix); ok && named.Name != "" && named.Name == spec.Name && (!spec.OwnPrefix || strings.Contains(rest, "/")) {
		model = rest
	}
	return strings.TrimSuffix(vendor+"/"+model, "/")
}

// relays reports whether the vendor may serve models that are named after other vendors.
func relays(env transport.Env, s Spec) bool {
	return !s.KeyShared && (s.Gateway || strings.Contains(s.DefaultModel, "/") || env.Get(s.BaseURLVars...) != "")
}

// configured returns the vendors for which there is the strongest sign: a key
// of their own, or else a base URL, or else a key that other programs use too.
func configured(env transport.Env) (found []Spec, variables []string) {
	best := 0
	for _, spec := range Specs() {
		variable, _ := env.First(spec.KeyVars...)
		strength := 3
		if variable == "" {
			variable, _ = env.First(spec.BaseURLVars[0]) // a name such as GOOGLE_BASE_URL may be another program's
			strength = 2
		} else if spec.KeyShared {
			strength = 1
		}
		if variable == "" || strength < best {
			continue
		}
		if strength > best {
			best, found, variables = strength, nil, nil
		}
		found, variables = append(found, spec), append(variables, spec.Name+" by "+variable)
	}
	return found, variables
}
