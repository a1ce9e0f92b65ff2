package config_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/assistant/config"
)

func TestDefaults(t *testing.T) {
	opts := setup(t, nil, nil)
	cfg := load(t, opts)
	if !cfg.Tools.RestrictToWorkspace || cfg.Agent.Workspace != filepath.Join(opts.Home, "workspace") ||
		cfg.Agent.MemoryWindow != 50 || cfg.API.Host != "127.0.0.1" || !cfg.Tools.Exec.Enable {
		t.Errorf("got %+v", cfg)
	}
	if _, err := os.Stat(opts.Home); err == nil {
		t.Error("Load made the home")
	}
	_, err := cfg.Models()
	wantError(t, err, "OPENAI_API_KEY", "nanoagent init")
	_, err = config.Load(config.Options{Getenv: func(string) string { return "" }})
	wantError(t, err, "is not set", "NANOAGENT_HOME")
}

func TestGuideAsPeopleSaveIt(t *testing.T) {
	crlf := strings.ReplaceAll(guide, "\n", "\r\n")
	little, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	big, _ := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(crlf)
	camel := strings.NewReplacer("base_url", "apiBase", "api_key", "apiKey", "max_tokens", "maxTokens", "max_iterations", "maxToolIterations").Replace(guide)
	pasted := strings.NewReplacer(`: "`, `: " `, `",`, `\n",`).Replace(guide)
	for name, src := range map[string]string{"plain": guide, "bom": "\ufeff" + crlf, "utf16le": little, "utf16be": big, "mixed": camel, "pasted": pasted} {
		for _, dir := range []string{"home", "here"} {
			t.Run(name+"/"+dir, func(t *testing.T) {
				opts := setup(t, files{dir + "/config.json": src}, nil)
				cfg := load(t, opts)
				e := model(t, cfg)
				if got, want := summary(e), "claude-sonnet-4-5 at https://llm.example/api with sk-guide"; got != want || e.Info.Protocol != "chat" {
					t.Errorf("got %s over %s, want %s", got, e.Info.Protocol, want)
				}
				if diff := cmp.Diff(nanoagent.Settings{MaxTokens: 4096, Temperature: new(0.7), ReasoningEffort: "medium"}, e.Settings); diff != "" {
					t.Error(diff)
				}
				if a := cfg.Agent; a.Workspace != filepath.Join(filepath.Dir(opts.Home), dir, "workspace") ||
					a.MemoryWindow != 30 || a.MaxIterations != 12 || cfg.Tools.Exec.Seconds != 30 || cfg.Warnings != nil {
					t.Errorf("got %+v", cfg)
				}
			})
		}
	}
}

func TestMistakesNameFileAndKey(t *testing.T) {
	for src, want := range map[string]string{
		`{"agent": {"memory_windwo": 5}}`:                                                     `:1: agent.memory_windwo: unknown key; did you mean "memory_window"?`,
		"{\n\"agents\": {\"defaults\": {\n\"maxTokens\": \"sk-secret\"}}}":                    ":3: agents.defaults.maxTokens: must be a whole number",
		`{"agent": {"max_iterations": 0}}`:                                                    "agent.max_iterations: must be above 0",
		`{"agent": {"max_iterations": 1.5}}`:                                                  "must be a whole number",
		`{"agent": {"max_iterations": 99999999999}}`:                                          "is too large",
		`{"agent": {"temperature": -1}}`:                                                      "must not be negative",
		`{"agent": {"timezone": "Mars/Base"}}`:                                                "agent.timezone: must be a time zone",
		`{"agent": {"max_tokens": 1, "maxTokens": 2}}`:                                        "agent.maxTokens: contradicts agent.max_tokens",
		`{"agent": {"restrict_to_workspace": true}, "tools": {"restrictToWorkspace": false}}`: "contradicts",
		`{"provders": {"default": {"api_key": "sk-secret"}}}`:                                 `did you mean "providers"?`,
		`{"providers": {"default": {"api_key": "sk-secret", "base_url": "llm.example"}}}`:     "base_url: must be an address",
		`{"providers": {"default": {"api_key": "sk-secret", "colour": 1}}}`:                   "providers.default.colour: unknown key",
		`{"tools": {"exec": {"allowed_ports": [70000]}}}`:                                     "allowed_ports: must be a list of ports",
		`{"agents": {"defaults": {"maxTokns": 5}}}`:                                           `did you mean "max_tokens"?`,
		`{"agents": {"defaults": {"maxTokens": 5}}, "colour": 1}`:                             "colour: unknown key",
		`{"providers": {"x": {"protocol": "soap"}}}`:                                          "must be one of",
		`{"channels": {"telegarm": {}}}`:                                                      `did you mean "telegram"?`,
		`{"channels": {"telegram": {"allow_from": "12"}}}`:                                    "allow_from: must be a list",
		`{"tools": {"restrict_to_workspace": "false"}}`:                                       "must be true or false",
		"{\"providers\": {\"default\": {\n\"api_key\": \"sk-secret\",\n}}}":                   ":2: not valid JSON",
		"{\"agent\": {\n// note\n\"memory_window\": 5}}":                                      ":2: not valid JSON",
		`{"agent": {"max_iterations": 5, "workspace": "D:\notes\today"}}`:                     `agent.workspace: holds a line break or a tab`,
		`{"agent": {"max_iterations": 5, "workspace": "C:\Users"}}`:                           `write each \ as \\`,
		`{"agent": {"max_iterations": 5, “model”: "m"}}`:                                      `use plain " quotes`,
		`{"agent": {"workspace": "$HOME/notes"}}`:                                             "write a variable as ${NAME}",
		`{"providers": {"default": {"api_key": "%MY_KEY%"}}}`:                                 "write a variable as ${NAME}",
		`{"providers": {"default": {"proxy": "socks4://u:sk-secret@h:1"}}}`:                   "proxy: must start with",
		`{"agent": {"memory_window": 5,}}`:                                                    "remove the extra comma",
		`{"agent": {"memory_window": 5 /* few */}}`:                                           "comments are not allowed",
		`{"agent": {"memory_window": 5}} {}`:                                                  "more text follows",
		`{"agent": {"memory_window": 5`:                                                       "not valid JSON",
	} {
		for _, dir := range []string{"home", "here"} {
			_, err := config.Load(setup(t, files{dir + "/config.json": src}, nil))
			wantError(t, err, filepath.Join(dir, "config.json"), want)
			if strings.Contains(fmt.Sprint(err), "sk-secret") {
				t.Errorf("the error holds a key: %v", err)
			}
		}
	}
	for src, want := range map[string]string{"[]": "must be an object", "{\"a\": \"caf\xe9\"}": "UTF-8", strings.Repeat(" ", 1<<20+1): "larger than"} {
		_, err := config.Load(setup(t, files{"home/config.json": src}, nil))
		wantError(t, err, "config.json", want)
	}
	opts := setup(t, nil, nil)
	opts.File = filepath.Join(opts.Dir, "absent.json")
	_, err := config.Load(opts)
	wantError(t, err, "absent.json")
}

func TestNanobotKeysOnlyWarn(t *testing.T) {
	cfg := load(t, setup(t, files{"home/config.json": `{"$schema": "x", "agents": {"defaults": {"botName": "Bo", "contextBlockLimit": null}},
		"channels": {"feishu": {"enabled": true}, "myPlugin": {"x": 1}, "weixin": {"allowFrom": [90071992547409931, "b"]}},
		"tools": {"exec": {"timeout": 45.0}, "mcpServers": {"My_server": {"command": "x", "env": {"Some_Key": "v"}, "enabledTools": []}}}}`}, nil))
	if len(cfg.Warnings) != 1 || !strings.HasSuffix(cfg.Warnings[0], "agents.defaults.botName, channels.feishu, channels.myPlugin") {
		t.Errorf("got the warnings %q", cfg.Warnings)
	}
	server := cfg.Tools.MCPServers["My_server"]
	if !slices.Equal(cfg.Channels.WeChat.AllowFrom, []string{"90071992547409931", "b"}) || cfg.Tools.Exec.Seconds != 45 ||
		server.Env["Some_Key"] != "v" || server.EnabledTools == nil {
		t.Errorf("got %+v", cfg)
	}
}

func TestKeysOfAnotherNanobotReleaseOnlyWarn(t *testing.T) {
	for _, dir := range []string{"home", "here"} {
		cfg := load(t, setup(t, files{dir + "/config.json": `{"providers": {"groq": {"rateLimitScope": "model"}},
			"agents": {"defaults": {"supportsVision": true}}, "tools": {"exec": {"timeout": 0}}}`}, nil))
		if len(cfg.Warnings) != 1 || !strings.HasSuffix(cfg.Warnings[0], "providers.groq.rateLimitScope, agents.defaults.supportsVision") || cfg.Tools.Exec.Seconds != 0 {
			t.Errorf("got %+v", cfg)
		}
	}
}

func TestABrokenFileThatMayBeOursIsNotIgnoredSilently(t *testing.T) {
	cfg := load(t, setup(t, files{"here/config.json": "// mine\n{\"agent\": {\"model\": \"m\"}}"}, nil))
	if len(cfg.Warnings) != 1 || !strings.Contains(cfg.Warnings[0], "config.json:1: not valid JSON") {
		t.Errorf("got the warnings %q", cfg.Warnings)
	}
}

func TestOtherProgramsFilesAreIgnored(t *testing.T) {
	for _, src := range []string{
		`{"name": "shop", "port": 3000, "database_url": "postgres://x"}`, `{"api": {"port": "80"}, "debug": true}`,
		`{"architectures": ["Llama"], "model_type": "llama", "vocab_size": 32000}`, `[1, 2]`, `{"tools": ["lint"]}`,
		`{"agent": {"model": "x", "goal": "y"}, "name": "z"}`, `{"providers": {"aws": {"zone": "eu"}}}`,
		"// comment\n{\"compilerOptions\": {}}", "not JSON", `{"channels": {"general": {"id": 1}}, "token": "t"}`,
	} {
		cfg := load(t, setup(t, files{"home/config.json": guide, "here/config.json": src, "here/auth.json": `{"http-basic": {}}`}, nil))
		if len(cfg.Ignored) != 2 || cfg.Warnings != nil || model(t, cfg).Info.Model != "claude-sonnet-4-5" {
			t.Errorf("%s: ignored %q, warned %q", src, cfg.Ignored, cfg.Warnings)
		}
	}
}

func TestVariablesMatterWhereNeeded(t *testing.T) {
	f := files{"home/config.json": `{"agent": {"model": "deepseek/deepseek-chat"},
		"providers": {"deepseek": {"apiKey": "a-${KEY}"}, "groq": {"apiKey": "${OTHER}"}},
		"channels": {"telegram": {"token": "${BOT}"}}}`}
	cfg := load(t, setup(t, f, env{"KEY": `q"\${OTHER}`}))
	if got := model(t, cfg).Options.APIKey; got != `a-q"\${OTHER}` {
		t.Errorf("got the key %q", got)
	}
	wantError(t, cfg.Need("channels.telegram"), "config.json:3: channels.telegram.token: the variable BOT is not set")
	_, err := load(t, setup(t, f, nil)).Models()
	wantError(t, err, "config.json:2: providers.deepseek.apiKey: the variable KEY is not set")
}

func TestSettingsShowSourcesAndNoSecrets(t *testing.T) {
	opts := setup(t, files{
		"home/config.json": `{"database_url": "postgres://u:hush@h/d", "agent": {"max_iterations": 3, "memory_window": 4},
			"providers": {"p": {"api_key": "hush", "base_url": "https://u:hush@h/v1?key=hush", "extra_headers": {"a": "hush"}}, "groq": {"api_key": "${K}"}}}`,
		"here/config.json": "{\n\"agent\": {\"memory_window\": 9}}",
	}, env{"K": "hush"})
	got := fmt.Sprint(load(t, opts).Settings())
	for _, want := range []string{
		"agent.max_iterations 3 " + filepath.Join(opts.Home, "config.json:1"), "agent.memory_window 9 " + filepath.Join(opts.Dir, "config.json:2"),
		"api.port 8900 default", `providers.groq.api_key "${K}"`,
	} {
		if !strings.Contains(got, want) || strings.Contains(got, "hush") {
			t.Errorf("want %q and no secret in %s", want, got)
		}
	}
}

func TestNanobotSamples(t *testing.T) {
	dir := os.Getenv("NANOAGENT_NANOBOT_DIR")
	if dir == "" {
		t.Skip("set NANOAGENT_NANOBOT_DIR to a folder of sample nanobot homes")
	}
	for name, want := range map[string][]string{
		"2026-03/config.json":            {"deepseek/deepseek-reasoner"},
		"2026-03/config.snake_case.json": {"dashscope/qwen-max"},
		"2026-08/config.json":            {"deepseek/deepseek-v4-flash", "anthropic/claude-opus-4-7", "dashscope/qwen3.6-plus"},
	} {
		opts := setup(t, nil, env{"SAMPLE_ANTHROPIC_KEY": "k"})
		opts.File = filepath.Join(dir, name)
		models, err := load(t, opts).Models()
		var got []string
		for _, m := range models {
			if m.Info.HasKey {
				got = append(got, m.Name)
			}
		}
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: got %q, %v; want %q", name, got, err, want)
		}
	}
}

func FuzzLoad(f *testing.F) {
	for _, seed := range []string{guide, `{"OPENAI_API_KEY": "k", "model": "m"}`, `{"agents": {"defaults": {"fallbackModels": ["a", {"model": "b"}]}}}`,
		`{"mcpServers": {"a.b": {"args": [1, "${X}"]}}, "modelPresets": {"": {"model": "o3"}}}`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, src string) {
		opts := setup(t, files{"home/config.json": `{"providers": {"openai": {"api_key": "home-key"}}}`, "here/config.json": src, "here/auth.json": src}, nil)
		cfg, err := config.Load(opts)
		if err != nil {
			return
		}
		cfg.Settings()
		if !cfg.Tools.RestrictToWorkspace || cfg.Tools.MCPServers != nil || cfg.DatabaseURL != "" {
			t.Errorf("a folder's file loosened %+v", cfg)
		}
		models, _ := cfg.Models()
		for _, m := range models {
			if m.Options.APIKey == "home-key" && m.Info.BaseURL != "https://api.openai.com/v1" {
				t.Errorf("the home's key goes to %s", m.Info.BaseURL)
			}
		}
	})
}
