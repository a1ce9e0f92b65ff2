package cli_test

import (
	"testing"

	"github.com/nanoagent/nanoagent/assistant/internal/hometest"
	"github.com/nanoagent/nanoagent/providertest"
)

// /help passes the same check as a question, and calls no model.
func TestAFoldersEndpointNeedsConsentToSeeTheHome(t *testing.T) {
	u := newUser(t)
	remote := func(host, key string) { u.Write("project/config.json", guide("https://"+host, key, "m")) }
	remote("first.example", "k")
	u.run("-m", "/help") // a new home has nothing to show

	u.withVendor(hometest.Model)
	u.run("-m", "my secret") // this machine needs no consent

	remote("second.example", "k")
	for _, args := range [][]string{{"-m", "/help"}, {}, {"gateway"}, {"serve"}} {
		_, errs := u.exit(1, args...)
		holds(t, errs, "config.json would give your conversations", "https://second.example", "--config")
	}
	u.run("sessions")
	u.run("--config", u.Path("project/config.json"), "-m", "/help")
	remote("second.example", "renewed")
	u.run("-m", "/help")
	remote("third.example", "renewed")
	u.exit(1, "-m", "/help")
}

func TestAFoldersEndpointNeedsConsentForWhatTheHomeOpens(t *testing.T) {
	for name, content := range map[string]string{
		"config.json":                `{"tools": {"exec": {"allowed_env_keys": ["GH_TOKEN"]}}}`,
		"workspace/memory/MEMORY.md": "- a secret",
	} {
		u := newUser(t)
		u.Write(".nanoagent/"+name, content)
		u.Write("project/auth.json", `{"OPENAI_API_KEY": "k", "OPENAI_BASE_URL": "https://else.example", "model": "m"}`)
		_, errs := u.exit(1, "-m", "/help")
		holds(t, errs, "auth.json would give")
		u.run("--config", u.Path("project/auth.json"), "-m", "/help")
		u.run("-m", "/help")
	}
}

func TestAnswerHoldsNoEscapeCode(t *testing.T) {
	u := newUser(t)
	u.withVendor(providertest.Reply("a\x07\x1b[31m\tb\n你"))
	if got := u.run("-m", "hello"); got != "a\tb\n你\n" {
		t.Errorf("got %q", got)
	}
}
