package config_test

import (
	"testing"
)

func TestWhichModelAndKey(t *testing.T) {
	const (
		presets = `{"agents": {"defaults": {"modelPreset": "fast", "model": "anthropic/claude-a", "provider": "auto"}},
			"modelPresets": {"fast": {"model": "deepseek-b", "provider": "deepseek"}},
			"providers": {"anthropic": {"apiKey": "ka"}, "deepseek": {"apiKey": "kd"}, "openai": {"apiKey": ""}}}`
		auth     = `{"OPENAI_API_KEY": "sk-auth", "OPENAI_BASE_URL": "https://auth.example/api", "model": "anthropic/claude-z"}`
		fromAuth = "anthropic/claude-z at https://auth.example/api with sk-auth"
	)
	for name, tt := range map[string]struct {
		files files
		env   env
		want  string
	}{
		"environment alone": {nil, env{"DEEPSEEK_API_KEY": "ke", "MODEL": "deepseek-x"}, "deepseek-x at https://api.deepseek.com with ke"},
		"environment's address": {nil, env{"OPENAI_API_KEY": "ke", "OPENAI_BASE_URL": "http://localhost:9/v1", "MODEL": "tiny"},
			"tiny at http://localhost:9/v1 with ke"},
		"model from file, key from environment": {files{"home/config.json": `{"agent": {"model": "claude-x"}}`},
			env{"ANTHROPIC_API_KEY": "ka", "GROQ_API_KEY": "kg", "MODEL": "other"}, "claude-x at https://api.anthropic.com with ka"},
		"auth alone":           {files{"here/auth.json": auth}, env{"ANTHROPIC_API_KEY": "ka"}, fromAuth},
		"auth over the guide":  {files{"here/config.json": guide, "here/auth.json": auth}, nil, fromAuth},
		"auth over presets":    {files{"home/config.json": presets, "home/auth.json": auth}, nil, fromAuth},
		"auth with only a key": {files{"home/config.json": guide, "home/auth.json": `{"OPENAI_API_KEY": "k2"}`}, nil, "claude-sonnet-4-5 at https://llm.example/api with k2"},
		"auth for OpenAI":      {files{"home/auth.json": `{"OPENAI_API_KEY": "k2", "model": "gpt-x"}`}, nil, "gpt-x at https://api.openai.com/v1 with k2"},
		"preset":               {files{"home/config.json": presets}, nil, "deepseek-b at https://api.deepseek.com with kd"},
		"folder's model over preset": {files{"home/config.json": presets, "here/config.json": `{"agent": {"model": "anthropic/claude-c"}}`}, nil,
			"claude-c at https://api.anthropic.com with ka"},
		"folder's guide over preset": {files{"home/config.json": presets, "here/config.json": guide}, nil, "claude-sonnet-4-5 at https://llm.example/api with sk-guide"},
		"folder's model on home's endpoint": {files{"home/config.json": guide, "here/config.json": `{"agent": {"model": "openai/gpt-x"}}`}, nil,
			"openai/gpt-x at https://llm.example/api with sk-guide"},
		"gateway keeps the prefix": {files{"home/config.json": `{"agent": {"model": "anthropic/claude-a"}, "providers": {"openrouter": {"apiKey": "ko"}}}`}, nil,
			"anthropic/claude-a at https://openrouter.ai/api/v1 with ko"},
		"gateway's own name is dropped": {files{"home/config.json": `{"agent": {"model": "aihubmix/gpt-x"}, "providers": {"aihubmix": {"apiKey": "kh", "apiBase": "https://h.example/v1"}}}`}, nil,
			"gpt-x at https://h.example/v1 with kh"},
		"unless it starts a model's name": {files{"home/config.json": `{"agent": {"model": "openrouter/auto"}, "providers": {"openrouter": {"apiKey": "ko"}}}`}, nil,
			"openrouter/auto at https://openrouter.ai/api/v1 with ko"},
		"named entry": {files{"home/config.json": `{"agent": {"model": "my_proxy/m"}, "providers": {"myProxy": {"apiKey": "kp", "apiBase": "https://p.example/v1"}, "groq": {"apiKey": "kg"}}}`}, nil,
			"m at https://p.example/v1 with kp"},
		"alias": {files{"home/config.json": `{"agent": {"model": "d", "provider": "azure_openai"}, "providers": {"azureOpenai": {"apiKey": "kz", "apiBase": "https://z.example"}}}`}, nil,
			"d at https://z.example/openai/v1 with kz"},
		"default without an address": {files{"home/config.json": `{"providers": {"default": {"base_url": "", "api_key": "kd", "model": "deepseek/deepseek-chat"}}}`}, nil,
			"deepseek-chat at https://api.deepseek.com with kd"},
	} {
		t.Run(name, func(t *testing.T) {
			if got := summary(model(t, load(t, setup(t, tt.files, tt.env)))); got != tt.want {
				t.Errorf("got %s, want %s", got, tt.want)
			}
		})
	}
}

func TestNoUsableModel(t *testing.T) {
	for src, want := range map[string]string{
		`{"agent": {"model": "anthropic/claude-a"}, "providers": {"deepseek": {"apiKey": "k"}}}`: "ANTHROPIC_API_KEY or providers.anthropic.api_key",
		`{"providers": {"deepseek": {"apiKey": "k"}, "groq": {"apiKey": "k"}}}`:                  "choose between deepseek, groq",
		`{"providers": {"deepsek": {"apiKey": "k"}}}`:                                            "providers.deepsek is not a vendor",
		`{"providers": {"default": {"base_url": "https://x.example"}}}`:                          "set providers.default.model",
		`{"providers": {"default": {"type": "soap"}}}`:                                           "providers.default.type: must be",
		`{"agent": {"provider": "nobody"}}`:                                                      "agent.provider",
		`{"agent": {"model_preset": "none"}}`:                                                    `agent.model_preset: model_presets has no "none"`,
	} {
		models, err := load(t, setup(t, files{"home/config.json": src}, nil)).Models()
		if err == nil {
			_, err = models[0].Provider()
		}
		wantError(t, err, want)
	}
}

func TestLatestFileTunesTheModel(t *testing.T) {
	opts := setup(t, files{"home/config.json": guide, "here/config.json": `{"agent": {"temperature": 0}}`}, nil)
	opts.Model = "other"
	e := model(t, load(t, opts))
	if *e.Settings.Temperature != 0 || e.Settings.MaxTokens != 4096 || e.Info.Model != "other" || e.ModelFrom != "--model" {
		t.Errorf("got %+v", e)
	}
}

func TestAVendorsVariableDoesNotFollowABaseURL(t *testing.T) {
	f := files{"home/config.json": `{"providers": {"mine": {"type": "anthropic", "base_url": "https://else.example", "model": "m"}}}`}
	if e := model(t, load(t, setup(t, f, env{"ANTHROPIC_API_KEY": "ka"}))); e.Info.HasKey || e.KeyFrom != "" {
		t.Errorf("got the key from %q", e.KeyFrom)
	}
}
