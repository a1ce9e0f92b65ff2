package provider_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/provider"
)

func TestEveryRowUsesOnlyItsOwnKey(t *testing.T) {
	everything := func(name string) string {
		if strings.HasSuffix(name, "_KEY") || name == "HF_TOKEN" {
			return "from-" + name
		}
		return env("CUSTOM_BASE_URL=http://vendor.test", "AZURE_OPENAI_ENDPOINT=https://azure.test")(name)
	}
	for _, spec := range provider.Specs() {
		s := &stub{}
		_, _ = chat(t, s.provider(t, spec.Name+"/m", provider.Options{Getenv: everything}), false)
		header, want := fmt.Sprint(s.req.Header), "!from-"
		if len(spec.KeyVars) > 0 {
			want = "from-" + spec.KeyVars[0] + "]"
		}
		if expect(t, header, want); strings.Count(header, "from-") > 1 || !strings.HasPrefix(s.req.URL.String(), spec.BaseURL) {
			t.Errorf("%s sent %s to %s", spec.Name, header, s.req.URL)
		}
	}
}

func TestWhereTheEnvironmentsKeyGoes(t *testing.T) {
	const sent, withheld, refused = "sent", "withheld", "refused"
	for _, c := range []struct{ vendor, named, given, want string }{
		{"openai", "", "https://api.openai.com/v1/", sent},
		{"openai", "", "http://127.0.0.1:9/v1", sent},
		{"openai", "", "LOCALHOST:9", sent},
		{"custom", "", "http://[::1]:9", sent},
		{"custom", "https://proxy.test/v1", "", sent},
		{"anthropic", "https://proxy.test/me", "https://proxy.test/me/v1/messages", sent},
		{"openai", "http://localhost:9/v1", "http://localhost:9", sent},

		{"openai", "", "https://tenant.test/v1", refused},
		{"openai", "", "http://api.openai.com/v1", refused},
		{"openai", "", "https://api.openai.com:8443/v1", refused},
		{"openai", "", "https://api.openai.com@tenant.test/v1", refused},
		{"openai", "", "https://localhost.tenant.test/v1", refused},
		{"openai", "", "https://api.deepseek.com", refused},
		{"azure", "", "https://tenant.test", refused},
		{"openai", "https://proxy.test/v1", "https://api.openai.com/v1", refused},
		{"openai", "https://proxy.test/me", "https://proxy.test/tenant", refused},
		{"openai", "https://proxy.test/me", "https://proxy.test/me/../tenant", refused},

		// These may need no key, so the error waits for a 401.
		{"custom", "", "https://tenant.test/v1", withheld},
		{"vllm", "", "http://tenant.test:8000", withheld},
		{"openai", "http://localhost:9", "http://localhost:10", withheld},
	} {
		spec, _ := provider.Lookup(c.vendor)
		s, got := &stub{status: http.StatusUnauthorized}, refused
		p, err := provider.New(c.vendor+"/m", s.options(provider.Options{BaseURL: c.given, Getenv: env(spec.KeyVars[0]+"="+testKey, spec.BaseURLVars[0]+"="+c.named)}))
		if err == nil {
			_, err = chat(t, p, false)
			if got = withheld; strings.Contains(fmt.Sprint(s.req.Header), testKey) {
				got = sent
			}
		}
		if got != c.want || !errors.Is(err, nanoagent.ErrAuth) {
			t.Errorf("%+v: the key was %s, with %v", c, got, err)
		} else if got != sent {
			expect(t, err.Error(), spec.KeyVars[0]+" is not sent to", spec.BaseURLVars[0], "Options.APIKey", "!"+testKey)
		}
	}
}

func TestBaseURLVariablesThatPeopleGuess(t *testing.T) {
	for vendor, variables := range map[string]string{
		"deepseek": "DEEPSEEK_BASE_URL", "openai": "OPENAI_API_BASE", "zhipu": "ZHIPU_BASE_URL ZAI_BASE_URL ZHIPUAI_BASE_URL",
		"volcengine": "ARK_BASE_URL", "nvidia": "NVIDIA_NIM_BASE_URL NVIDIA_NIM_API_BASE", "huggingface": "HF_BASE_URL",
		"gemini": "GOOGLE_BASE_URL GOOGLE_GEMINI_BASE_URL", "llamacpp": "LLAMA_CPP_BASE_URL", "azure": "AZURE_OPENAI_BASE_URL",
	} {
		spec, _ := provider.Lookup(vendor)
		for variable := range strings.FieldsSeq(variables) {
			e, err := provider.Resolve(vendor, provider.Options{Getenv: env(spec.KeyVars[0]+"=k", variable+"=https://proxy.test")})
			if err != nil || !strings.HasPrefix(e.BaseURL, "https://proxy.test") || e.BaseURLVar != variable || !e.HasKey {
				t.Errorf("%s: got %+v, %v", variable, e, err)
			}
		}
	}
}

func TestKeyHeaders(t *testing.T) {
	for model, want := range map[string]string{"groq": "Authorization:[Bearer k]", "anthropic": "X-Api-Key:[k]", "gemini": "X-Goog-Api-Key:[k]", "azure/d": " Api-Key:[k]"} {
		s := &stub{}
		opts := provider.Options{APIKey: " k\n", Headers: http.Header{"accept": {"x"}, "user-agent": {"mine"}}, Query: url.Values{"a": {"b"}}}
		_, _ = chat(t, s.provider(t, model, opts), true)
		expect(t, fmt.Sprint(s.req.Header, s.req.URL), want, "User-Agent:[mine]", "?a=b")

		n := 0
		opts.Token = func(context.Context) (string, error) { n++; return fmt.Sprint("token", n), nil }
		p := s.provider(t, model, opts)
		_, _ = chat(t, p, false)
		_, _ = chat(t, p, false)
		expect(t, fmt.Sprint(s.req.Header), "Authorization:[Bearer token2]", "!k]")
	}
	expired := errors.New("expired")
	e := failure(t, &stub{}, "azure/d", provider.Options{Token: func(context.Context) (string, error) { return "", expired }})
	if !errors.Is(e, expired) || !errors.Is(e, nanoagent.ErrAuth) {
		t.Errorf("got %v", e)
	}
}
