package provider_test

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/provider"
	"github.com/nanoagent/nanoagent/provider/catalog"
)

func TestAddresses(t *testing.T) {
	for _, c := range []struct{ model, base, want string }{
		{"deepseek", "", "https://api.deepseek.com/chat/completions"},
		{"DeepSeek/m anthropic", "", "https://api.deepseek.com/anthropic/v1/messages"},
		{"minimax/m anthropic", "", "https://api.minimax.io/anthropic/v1/messages"},
		{"openai/gpt-4.1", "https://api.openai.com", "https://api.openai.com/v1/chat/completions"},
		{"groq", "https://api.groq.com/openai/", "https://api.groq.com/openai/v1/chat/completions"},
		{"taotoken/m", "https://taotoken.net/api?utm_source=a", "https://taotoken.net/api/v1/chat/completions"},
		{"taotoken/m anthropic", "", "https://taotoken.net/api/v1/messages"},
		{"openai/gpt-5", "", "https://api.openai.com/v1/responses"},
		{"openai/gpt-5 chat", "", "https://api.openai.com/v1/chat/completions"},
		{"openai/gpt-5", "https://x.test/v1", "https://x.test/v1/chat/completions"},
		{"custom/m", " https://x.test/api/?utm_source=blog&ref=a#top\n", "https://x.test/api/chat/completions"},
		{"custom/m", "https://x.test/v1/chat/completions/?team=a", "https://x.test/v1/chat/completions?team=a"},
		{"custom/m", "https://x.test/v1/messages", "https://x.test/v1/messages"},
		{"custom/m responses", "https://x.test/v1/chat/completions", "https://x.test/v1/responses"},
		{"custom/m", "localhost:9/v1", "http://localhost:9/v1/chat/completions"},
		{"custom/m", "x.test/v1", "https://x.test/v1/chat/completions"},
		{"ollama/m", "http://box.test:11434", "http://box.test:11434/v1/chat/completions"},
		{"llamacpp anthropic", "", "http://localhost:8080/v1/messages"},
		{"anthropic", "https://x.test", "https://x.test/v1/messages"},
		{"anthropic", "https://x.test/api/v1/", "https://x.test/api/v1/messages"},
		{"anthropic chat", "", "https://api.anthropic.com/v1/chat/completions"},
		{"gemini/models/g", "", "https://generativelanguage.googleapis.com/v1beta/models/g:generateContent"},
		{"gemini/g?x#y", "https://x.test/v1/models/old:streamGenerateContent?alt=sse", "https://x.test/v1/models/g%3Fx%23y:generateContent"},
		{"gemini chat", "", "https://generativelanguage.googleapis.com/v1beta/openai/chat/completions"},
		{"azure/d", "https://x.test/", "https://x.test/openai/v1/chat/completions"},
		{"azure/d", "https://x.test/openai/v1/", "https://x.test/openai/v1/chat/completions"},
		{"azure/d", "https://x.test/openai/deployments/d/chat/completions?api-version=2024-10-21", "https://x.test/openai/v1/chat/completions"},
	} {
		model, protocol, _ := strings.Cut(c.model, " ")
		s := &stub{}
		_, _ = chat(t, s.provider(t, model, provider.Options{BaseURL: c.base, Protocol: provider.Protocol(protocol)}), false)
		if got := s.req.URL.String(); got != c.want {
			t.Errorf("%s at %q: got %s, want %s", c.model, c.base, got, c.want)
		}
	}
}

func FuzzBaseURL(f *testing.F) {
	for _, seed := range []string{"https://u:p@x.test/v1/messages?key=1#x", "localhost:1", "[::1]:2/models/a:generateContent", "://"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, base string) {
		e, err := provider.Resolve("azure/m", provider.Options{BaseURL: base, Getenv: env()})
		if err == nil && (!strings.HasPrefix(e.BaseURL, "http") || strings.ContainsAny(e.BaseURL, "?#\n")) {
			t.Errorf("%q became %q", base, e.BaseURL)
		}
	})
}

// go doc shows no fields for an alias, so its comment lists them.
func TestOptionsCommentListsEveryField(t *testing.T) {
	source, err := os.ReadFile("provider.go")
	if err != nil {
		t.Fatal(err)
	}
	for field := range reflect.TypeFor[provider.Options]().Fields() {
		expect(t, string(source), "//\t"+field.Name+" ")
	}
}

func TestNewRefuses(t *testing.T) {
	for _, c := range []struct {
		model string
		opts  provider.Options
		want  string
	}{
		{"gpt-4.1", provider.Options{}, "one of openai, anthropic"},
		{"", provider.Options{}, "vendor/model"},
		{"deepseek", provider.Options{}, "set DEEPSEEK_API_KEY"},
		{"deepseek", provider.Options{APIKey: "secret\nsecret"}, "line break"},
		{"ollama", provider.Options{}, "ollama/MODEL"},
		{"custom/m", provider.Options{}, "CUSTOM_BASE_URL"},
		{"custom/m", provider.Options{BaseURL: "sk-secret"}, "not an http"},
		{"custom/m", provider.Options{BaseURL: "ftp://me:secret@x.test"}, "not an http"},
		{"vllm/m", provider.Options{Protocol: "grpc"}, "grpc"},
		{"vllm/m", provider.Options{Headers: http.Header{"A": {"secret\r\nB: c"}}}, "Options.Headers"},
	} {
		if c.opts.Getenv == nil {
			c.opts.Getenv = env()
		}
		p, err := provider.New(c.model, c.opts)
		if err == nil || p != nil {
			t.Fatalf("%q %+v was accepted", c.model, c.opts)
		}
		expect(t, err.Error(), c.want, "!secret")
	}
}

func TestOwnRow(t *testing.T) {
	spec := &provider.Spec{Name: "acme", BaseURL: "https://acme.test/v2", KeyVars: []string{"ACME_KEY"}, KeyHeader: "X-Acme", DefaultModel: "one", Quirks: catalog.MaxCompletionTokens}
	for name, model := range map[string]string{"acme": "one", "": "one", "acme/two": "two", "openai/three": "openai/three"} {
		s := &stub{}
		p := s.provider(t, name, provider.Options{Spec: spec, Getenv: env("ACME_KEY=k")})
		body := sent(t, s, p, &nanoagent.Request{Messages: hello(), Settings: nanoagent.Settings{MaxTokens: 9}})
		expect(t, fmt.Sprint(body, s.req.URL, s.req.Header), "'model':'"+model+"'", "max_completion_tokens", "acme.test/v2/chat", "X-Acme:[k]")
	}
	provider.Specs()[0].KeyVars[0] = "CHANGED"
	if _, found := provider.Lookup("acme"); found || provider.Specs()[0].KeyVars[0] == "CHANGED" {
		t.Error("the table was changed")
	}
}

func TestAVendorKeepsItsWaysUnderAnotherName(t *testing.T) {
	s := &stub{}
	p := s.provider(t, "openai/m", provider.Options{Getenv: env("OPENAI_API_KEY=k", "OPENAI_BASE_URL=https://api.deepseek.com/v1")})
	expect(t, sent(t, s, p, &nanoagent.Request{Messages: afterCall("", "1"), Settings: nanoagent.Settings{MaxTokens: 9}}), "'max_tokens'", "reasoning_content")
}

func TestModelFromEnv(t *testing.T) {
	for vars, want := range map[string]string{
		"":                                                     "error: no model is configured",
		"MODEL=m":                                              "error: set PROVIDER",
		"GOOGLE_BASE_URL=https://x.test":                       "error: no model is configured",
		"PROVIDER=nope":                                        "error: unknown vendor",
		"GROQ_API_KEY=k XAI_API_KEY=k":                         "error: groq by GROQ_API_KEY, xai by XAI_API_KEY",
		"GROQ_API_KEY=k MODEL=m":                               "groq/m",
		"GROQ_API_KEY=k HF_TOKEN=k MODEL=m":                    "groq/m",
		"HF_TOKEN=k MODEL=a/m":                                 "huggingface/a/m",
		"HF_TOKEN=k OLLAMA_BASE_URL=x.test":                    "ollama/ http",
		"PROVIDER=deepseek XAI_API_KEY=k":                      "deepseek/deepseek-",
		"PROVIDER=deepseek MODEL=deepseek/m":                   "deepseek/m ",
		"PROVIDER=deepseek/m":                                  "deepseek/m ",
		"PROVIDER=nvidia MODEL=nvidia/m":                       "nvidia/nvidia/m",
		"NVIDIA_NIM_API_KEY=k MODEL=nvidia/m":                  "nvidia/nvidia/m",
		"PROVIDER=aihubmix MODEL=aihubmix/m":                   "aihubmix/m ",
		"GROQ_API_KEY=k MODEL=openai/gpt-oss-120b":             "groq/openai/gpt-oss-120b",
		"GROQ_API_KEY=k MODEL=groq/m":                          "groq/m ",
		"XAI_API_KEY=k MODEL=openai/m":                         "openai/m ",
		"PROVIDER=novita MODEL=novita/a/m":                     "novita/a/m",
		"OPENROUTER_API_KEY=k MODEL=xai/m":                     "openrouter/xai/m",
		"OPENROUTER_API_KEY=k MODEL=ollama/m":                  "ollama/m",
		"GROQ_API_KEY=k XAI_API_KEY=k MODEL=xai/m":             "xai/m https://api.x.ai/v1 XAI_API_KEY",
		"OPENAI_BASE_URL=http://x.test/v1/ MODEL=m":            "openai/m http://x.test/v1",
		"OPENAI_BASE_URL=http://x.test GROQ_API_KEY=k MODEL=m": "groq/m https://api.groq.com",
		"ANTHROPIC_API_KEY=k ANTHROPIC_BASE_URL=http://x.test/v1 ANTHROPIC_MODEL=m": "anthropic/m http://x.test ANTHROPIC_API_KEY",
		"ANTHROPIC_API_KEY=k ANTHROPIC_MODEL=m MODEL=n":                             "anthropic/n",
	} {
		getenv := env(strings.Fields(vars)...)
		var e provider.Endpoint
		model, err := provider.ModelFromEnv(getenv)
		if err == nil {
			e, err = provider.Resolve(model, provider.Options{Getenv: getenv})
		}
		if piece, fails := strings.CutPrefix(want, "error: "); fails {
			expect(t, fmt.Sprint(err), piece)
		} else if got := fmt.Sprintf("%s/%s %s %s", e.Vendor, e.Model, e.BaseURL, e.KeyVar); !strings.HasPrefix(got, want) {
			t.Errorf("%s: got %s, %v; want %s", vars, got, err, want)
		}
		if errors.Is(err, provider.ErrNoProvider) != strings.Contains(want, "no model is configured") {
			t.Errorf("%s: got %v", vars, err)
		}
	}
}

func TestFromEnv(t *testing.T) {
	t.Setenv("PROVIDER", "deepseek")
	t.Setenv("MODEL", "m")
	t.Setenv("DEEPSEEK_API_KEY", "k")
	p, err := provider.FromEnv()
	if err != nil {
		t.Fatal(err)
	}
	want := nanoagent.ModelInfo{Vendor: "deepseek", Model: "m", BaseURL: "https://api.deepseek.com"}
	if got := p.(interface{ Describe() nanoagent.ModelInfo }).Describe(); got != want {
		t.Errorf("got %+v", got)
	}
}

func TestModels(t *testing.T) {
	pages := map[string]string{
		"https://api.groq.com/openai/v1/models":                                             "{'data':[{'id':'b'},{'id':'a'}]}",
		"https://api.anthropic.com/v1/models?limit=1000":                                    "{'data':[{'id':'b'}],'has_more':true,'last_id':'b'}",
		"https://api.anthropic.com/v1/models?limit=1000&after_id=b":                         "{'data':[{'id':'a'}]}",
		"https://generativelanguage.googleapis.com/v1beta/models?pageSize=1000":             "{'models':[{'name':'models/b'},{'name':'models/e','supportedGenerationMethods':['embedContent']}],'nextPageToken':'t'}",
		"https://generativelanguage.googleapis.com/v1beta/models?pageSize=1000&pageToken=t": "{'models':[{'name':'models/a'}]}",
	}
	client := &http.Client{Transport: roundTripper(func(r *http.Request) (*http.Response, error) {
		return (&stub{reply: js(pages[r.URL.String()])}).RoundTrip(r)
	})}
	for _, vendor := range []string{"groq", "anthropic/ignored", "gemini"} {
		names, err := provider.Models(t.Context(), vendor, provider.Options{APIKey: "k", HTTPClient: client, Getenv: env()})
		if got := fmt.Sprint(names, err); got != "[a b] <nil>" {
			t.Errorf("%s: got %s", vendor, got)
		}
		for s, kind := range map[*stub]error{{status: 401}: nanoagent.ErrAuth, {reply: "[1]"}: nanoagent.ErrBadReply, {reply: js("{'status':'ok'}")}: nanoagent.ErrBadReply} {
			if _, err = provider.Models(t.Context(), vendor, s.options(provider.Options{})); !errors.Is(err, kind) {
				t.Errorf("%s: got %v, want %v", vendor, err, kind)
			}
		}
	}
}

func TestTranscribe(t *testing.T) {
	s := &stub{reply: js("{'text':' hello '}")}
	for name, model := range map[string]string{"groq": "whisper-large-v3", "groq/other": "other"} {
		text, err := provider.Transcribe(t.Context(), name, s.options(provider.Options{}), "/home/me/note.ogg", strings.NewReader("OggS"))
		if text != "hello" || err != nil {
			t.Fatalf("got %q, %v", text, err)
		}
		expect(t, fmt.Sprint(s.req.URL, s.req.Header, s.body), "/openai/v1/audio/transcriptions", testKey, "multipart/form-data", "OggS", "\n"+model, "filename='audio.ogg'")
	}
	for _, c := range [][3]string{{"deepseek", "OggS", "no default"}, {"grok", "OggS", "unknown vendor"}, {"groq", "", "between 1 and"}} {
		_, err := provider.Transcribe(t.Context(), c[0], s.options(provider.Options{}), "a.ogg", strings.NewReader(c[1]))
		expect(t, fmt.Sprint(err), c[2])
	}
	for reply, kind := range map[string]error{"{'text':''}": nil, "{'status':'ok'}": nanoagent.ErrBadReply} {
		s.reply = js(reply)
		if _, err := provider.Transcribe(t.Context(), "groq", s.options(provider.Options{}), "a.ogg", strings.NewReader("OggS")); !errors.Is(err, kind) {
			t.Errorf("%s: got %v, want %v", reply, err, kind)
		}
	}
}
