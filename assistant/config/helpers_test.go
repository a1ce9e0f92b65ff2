package config_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nanoagent/nanoagent/assistant/config"
)

const guide = `{
  "providers": {"default": {"type": "litellm", "base_url": "https://llm.example/api", "api_key": "sk-guide",
    "model": "claude-sonnet-4-5", "max_tokens": 4096, "temperature": 0.7, "reasoning_effort": "medium"}},
  "agent": {"memory_window": 30, "max_iterations": 12, "workspace": "./workspace", "restrict_to_workspace": true},
  "channels": {"cli": {"enabled": true, "send_tool_hints": true, "send_progress": true}},
  "tools": {"exec": {"timeout": 30, "path_append": ""}}
}`

type (
	files = map[string]string // by path: "home/" is the assistant's home, and "here/" the current folder
	env   = map[string]string
)

// setup writes the files, and returns options that find them.
func setup(t testing.TB, f files, e env) config.Options {
	t.Helper()
	root := t.TempDir()
	for name, content := range f {
		path := filepath.Join(root, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return config.Options{Home: filepath.Join(root, "home"), Dir: filepath.Join(root, "here"), Getenv: func(name string) string {
		if name == "HOME" || name == "USERPROFILE" {
			return root
		}
		return e[name]
	}}
}

func load(t testing.TB, opts config.Options) *config.Config {
	t.Helper()
	cfg, err := config.Load(opts)
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

func model(t testing.TB, cfg *config.Config) config.Endpoint {
	t.Helper()
	models, err := cfg.Models()
	if err != nil {
		t.Fatal(err)
	}
	return models[0]
}

// summary is "MODEL at URL with KEY".
func summary(e config.Endpoint) string {
	return e.String() + " with " + e.Options.APIKey + e.Options.Getenv(e.Info.KeyVar)
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got the error %v, want one with %q", err, part)
		}
	}
}
