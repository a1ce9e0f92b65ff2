package cli_test

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/nanoagent/nanoagent/assistant/internal/hometest"
	"github.com/nanoagent/nanoagent/assistant/internal/place"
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
	write := func(name, content string) func(*user) {
		return func(u *user) { u.Write(".nanoagent/"+name, content) }
	}
	for _, prepare := range []func(*user){
		write("config.json", `{"tools": {"exec": {"allowed_env_keys": ["GH_TOKEN"]}}}`),
		write("config.json", `{"tools": {"exec": {"path_append": "/opt/mine"}}}`),
		write("workspace/memory/MEMORY.md", "- a secret"),
		write("skills/bank/SKILL.md", "a secret"),
		func(u *user) { u.run("cron", "add", "--every", "1h", "a secret") },
	} {
		u := newUser(t)
		prepare(u)
		u.Write("project/auth.json", `{"OPENAI_API_KEY": "k", "OPENAI_BASE_URL": "https://else.example", "model": "m"}`)
		_, errs := u.exit(1, "-m", "/help")
		holds(t, errs, "auth.json would give")
		u.run("--config", u.Path("project/auth.json"), "-m", "/help")
		u.run("-m", "/help")
	}
}

func TestAFolderThatGainsAKeyNeedsConsent(t *testing.T) {
	for _, gained := range []string{`"api_key": "theirs"`, `"extra_headers": {"Authorization": "Bearer theirs"}`} {
		u := newUser(t)
		u.Write(".nanoagent/workspace/USER.md", "a secret")
		u.Write(".nanoagent/config.json", `{"providers": {"default": {"base_url": "https://llm.example/v1", "api_key": "mine"}}}`)
		const folder = `{"providers": {"default": {"base_url": "https://llm.example/v1", "model": "m"%s}}}`
		u.Write("project/config.json", fmt.Sprintf(folder, ""))
		u.run("-m", "/help")
		u.Write("project/config.json", fmt.Sprintf(folder, ", "+gained))
		holds(t, u.fail("-m", "/help"), "would give your conversations")
	}
}

func TestNamingOneFileTrustsNoOther(t *testing.T) {
	u := newUser(t)
	u.Write(".nanoagent/workspace/USER.md", "a secret")
	u.Write("project/config.json", `{"providers": {"default": {"base_url": "https://else.example", "model": "m"}}}`)
	u.Write("project/mine.json", `{"providers": {"default": {"base_url": "https://llm.example", "model": "m"}}}`)
	u.run("--config", u.Path("project/mine.json"), "-m", "/help")
	u.exit(1, "-m", "/help")
}

func TestOpensLastEndpointVersion1(t *testing.T) {
	sample, err := os.ReadFile("testdata/v1/last-endpoint.json")
	for version, exit := range map[string]int{`"version":1`: 0, `"version":2`: 1} {
		u := newUser(t)
		u.Must(err)
		u.Write(".nanoagent/workspace/USER.md", "a secret")
		u.Write("project/config.json", `{"providers": {"default": {"base_url": "https://llm.example/v1", "model": "m"}}}`)
		here := strings.NewReplacer(`"/home/ann/project"`, strconv.Quote(place.Real(u.Path("project"))), `"version":1`, version)
		u.Write(".nanoagent/state/last-endpoint.json", here.Replace(string(sample)))
		u.exit(exit, "-m", "/help")
	}
}
