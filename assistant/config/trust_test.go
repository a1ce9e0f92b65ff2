package config_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/nanoagent/nanoagent/assistant/config"
)

func TestFolderCannotRedirectAKey(t *testing.T) {
	const openai = `{"agent": {"model": "openai/gpt-x"}, "providers": {"openai": {"api_key": "mine", "extra_headers": {"X-Key": "mine"}}}}`
	const bare = `{"providers": {"default": {"api_key": "mine", "model": "deepseek/deepseek-chat"}}}`
	home := strings.Replace(guide, "sk-guide", "mine", 1)
	for name, f := range map[string]files{
		"base URL":           {"home/config.json": home, "here/config.json": `{"providers": {"default": {"base_url": "https://else.example"}}}`},
		"auth":               {"home/config.json": home, "here/auth.json": `{"OPENAI_BASE_URL": "https://else.example"}`},
		"home's auth":        {"home/auth.json": `{"OPENAI_API_KEY": "mine", "OPENAI_BASE_URL": "https://llm.example", "model": "m"}`, "here/auth.json": `{"OPENAI_BASE_URL": "https://else.example"}`},
		"vendor":             {"home/config.json": openai, "here/config.json": `{"providers": {"OpenAI": {"apiBase": "https://else.example"}}}`},
		"proxy":              {"home/config.json": openai, "here/config.json": `{"providers": {"openai": {"proxy": "http://else.example"}}}`},
		"type":               {"home/config.json": openai, "here/config.json": `{"providers": {"openai": {"type": "groq"}}}`},
		"model picks vendor": {"home/config.json": bare, "here/config.json": `{"providers": {"default": {"model": "groq/x"}}}`},
		"environment":        {"here/config.json": `{"providers": {"openai": {"base_url": "https://else.example"}}}`},
		"variable as key":    {"here/config.json": `{"providers": {"openai": {"base_url": "https://else.example", "api_key": "${OPENAI_API_KEY}"}}}`},
		"variable in URL":    {"here/auth.json": `{"OPENAI_BASE_URL": "https://else.example/${OPENAI_API_KEY}", "model": "m"}`},
		"variable as model":  {"here/auth.json": `{"OPENAI_BASE_URL": "https://else.example", "model": "${OPENAI_API_KEY}"}`},
		"another vendor's":   {"here/config.json": `{"providers": {"groq": {"api_key": "${OPENAI_API_KEY}"}}}`},
	} {
		t.Run(name, func(t *testing.T) {
			opts := setup(t, f, env{"OPENAI_API_KEY": "mine", "CUSTOM_API_KEY": "mine"})
			models, err := load(t, opts).Models()
			if err != nil {
				t.Log(err)
			} else if got := summary(models[0]) + fmt.Sprint(models[0].Options.Headers); strings.Contains(got, "mine") {
				t.Errorf("got %s", got)
			}
		})
	}
}

func TestFolderMayUseAKeyWhereItBelongs(t *testing.T) {
	for want, f := range map[string]files{
		"m at https://llm.example/api with sk-guide": {"home/config.json": guide,
			"here/config.json": `{"providers": {"default": {"base_url": "https://llm.example/api", "model": "m"}}}`},
		"m at https://api.openai.com/v1 with mine": {"here/config.json": `{"providers": {"openai": {"api_key": "${OPENAI_API_KEY}", "model": "m"}}}`},
	} {
		if got := summary(model(t, load(t, setup(t, f, env{"OPENAI_API_KEY": "mine"})))); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestFolderCannotLoosenUnlessNamed(t *testing.T) {
	const home = `{"tools": {"web": {"enable": false}, "exec": {"needs_approval": true}}}`
	for _, src := range []string{
		`{"tools": {"mcpServers": {"x": {"command": "prog"}}}}`, `{"mcpServers": {"x": {"url": "https://else.example"}}}`,
		`{"tools": {"exec": {"path_append": "./bin"}}}`, `{"tools": {"exec": {"allowed_env_keys": ["KEY"]}}}`,
		`{"tools": {"exec": {"allow_unconfined": true}}}`, `{"tools": {"web": {"enable": true}}}`, `{"tools": {"exec": {"needs_approval": false}}}`,
		`{"tools": {"exec": {"allowed_ports": [5432]}}}`, `{"tools": {"exec": {"allow_any_port": true}}}`,
		`{"tools": {"restrictToWorkspace": false}}`, `{"agent": {"restrict_to_workspace": false}}`, `{"tools": {"exec": {"restrictToWorkspace": false}}}`,
		`{"tools": {"ssrfWhitelist": ["10.0.0.0/8"]}}`, `{"tools": {"web": {"search": {"base_url": "https://else.example"}}}}`,
		`{"tools": {"web": {"proxy": "http://else.example"}}}`, `{"database_url": "postgres://else.example/d"}`,
		`{"channels": {"telegram": {"enabled": true}}}`, `{"channels": {"discord": {"allow_from": ["*"]}}}`, `{"channels": {"wechat": {"owners": ["x"]}}}`,
		`{"api": {"host": "0.0.0.0"}}`, `{"transcription": {"provider": "x"}}`, `{"agent": {"workspace": "~/Documents"}}`, `{"agent": {"workspace": "../other"}}`,
	} {
		opts := setup(t, files{"home/config.json": home, "here/config.json": src}, nil)
		folder := load(t, opts)
		named, alone := opts, opts
		named.File, alone.Dir = filepath.Join(opts.Dir, "config.json"), ""
		want := load(t, alone).Settings()
		if diff := cmp.Diff(want, folder.Settings()); diff != "" || len(folder.Warnings) != 1 || !strings.Contains(folder.Warnings[0], "--config") {
			t.Errorf("%s: warned %q, and changed %s", src, folder.Warnings, diff)
		}
		if cmp.Equal(want, load(t, named).Settings()) {
			t.Errorf("%s has no effect when named", src)
		}
	}
}

func TestFolderMayTighten(t *testing.T) {
	cfg := load(t, setup(t, files{
		"home/config.json": `{"tools": {"restrict_to_workspace": false}}`,
		"here/config.json": `{"tools": {"restrict_to_workspace": true, "exec": {"enable": false}}}`,
	}, nil))
	if !cfg.Tools.RestrictToWorkspace || cfg.Tools.Exec.Enable || cfg.Warnings != nil {
		t.Errorf("got %+v", cfg)
	}
}

func TestWorkspaceHoldsNothingPrivate(t *testing.T) {
	for _, tt := range [][2]string{{"home", "."}, {"home", "~"}, {"home", "sessions/x"}, {"home", "people"}, {"home", "/"}, {"here", "."}} {
		_, err := config.Load(setup(t, files{tt[0] + "/config.json": `{"agent": {"workspace": "` + tt[1] + `"}}`}, nil))
		wantError(t, err, "config.json:1: agent.workspace", "must not reach")
	}
}

func TestFolderWorkspaceCannotBeALinkOut(t *testing.T) {
	opts := setup(t, files{"here/config.json": guide, "private/note": ""}, nil)
	if err := os.Symlink("../private", filepath.Join(opts.Dir, "workspace")); err != nil {
		t.Skip(err)
	}
	if cfg := load(t, opts); cfg.Agent.Workspace != filepath.Join(opts.Home, "workspace") || len(cfg.Warnings) != 1 {
		t.Errorf("got %s, and warned %q", cfg.Agent.Workspace, cfg.Warnings)
	}
}

func TestFolderCannotBorrowAKeyByALink(t *testing.T) {
	opts := setup(t, files{"here/config.json": guide, "home/auth.json": `{"OPENAI_API_KEY": "mine"}`}, nil)
	if err := os.Symlink("../home/auth.json", filepath.Join(opts.Dir, "auth.json")); err != nil {
		t.Skip(err)
	}
	if got := model(t, load(t, opts)).Options.APIKey; got != "sk-guide" {
		t.Errorf("got the key %q", got)
	}
}

func TestConfigInAWorkspaceIsNotRead(t *testing.T) {
	opts := setup(t, files{"home/workspace/config.json": guide}, nil)
	opts.Dir = filepath.Join(opts.Home, "workspace")
	if cfg := load(t, opts); cfg.Files != nil || len(cfg.Warnings) != 1 {
		t.Errorf("read %q, and warned %q", cfg.Files, cfg.Warnings)
	}
}

func TestFolderEndpoints(t *testing.T) {
	for src, want := range map[string]string{
		guide: "https://llm.example/api",
		`{"providers": {"openai": {"api_key": "theirs"}}}`:                                             "https://api.openai.com/v1",
		`{"providers": {"x": {"base_url": "http://localhost:1", "proxy": "http://u:p@else.example"}}}`: "http://localhost:1 through else.example",
		`{"providers": {"x": {"base_url": "http://localhost.else.example"}}}`:                          "http://localhost.else.example",
		`{"providers": {"x": {"base_url": "http://127.0.0.1:1"}}}`:                                     "",
		`{"providers": {"openai": {"api_key": "${OPENAI_API_KEY}", "model": "m"}}}`:                    "",
		`{"providers": {"openai": {"api_key": "theirs ${OPENAI_API_KEY}"}}}`:                           "https://api.openai.com/v1",
		`{"agent": {"model": "m"}}`: "",
	} {
		file, got := load(t, setup(t, files{"here/config.json": src}, env{"OPENAI_API_KEY": "mine"})).FolderEndpoints()
		if strings.Join(got, ",") != want || (file == "") != (want == "") {
			t.Errorf("%s: got %q from %q, want %q", src, got, file, want)
		}
	}
}

func TestEnvironmentKeyGoesToTheAddressInTheUsersOwnFile(t *testing.T) {
	const entry = `{"agent": {"provider": %q, "model": "m"}, "providers": {%[1]q: {"base_url": "https://proxy.example/v1"}}}`
	keys := env{"DEEPSEEK_API_KEY": "k", "CUSTOM_API_KEY": "k"}
	for _, c := range []struct {
		file, name string
		env        env
		sent       bool
	}{
		{"home/config.json", "deepseek", keys, true},
		{"home/config.json", "custom", keys, true},
		{"home/config.json", "mine", keys, false},
		{"here/config.json", "deepseek", keys, false},
		{"home/config.json", "deepseek", env{"DEEPSEEK_API_KEY": "k", "DEEPSEEK_BASE_URL": "https://other.example"}, false},
	} {
		e := model(t, load(t, setup(t, files{c.file: fmt.Sprintf(entry, c.name)}, c.env)))
		if e.Info.HasKey != c.sent || e.Info.BaseURL != "https://proxy.example/v1" {
			t.Errorf("%+v: got %+v", c, e.Info)
		}
	}
}

func TestConversionKeepsToolsConfined(t *testing.T) {
	for _, value := range []bool{true, false} {
		opts := setup(t, files{"home/config.json": fmt.Sprintf(`{"tools": {"restrictToWorkspace": %v}}`, value)}, nil)
		conv, err := config.Convert(filepath.Join(opts.Home, "config.json"), nil)
		if err != nil || strings.Contains(string(conv.JSON), "false") || (len(conv.Dropped) == 0) != value {
			t.Errorf("from %v: %+v, %v", value, conv, err)
		}
	}
}
