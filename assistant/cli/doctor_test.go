package cli_test

import (
	"encoding/base64"
	"fmt"
	"net/http/httptest"
	"testing"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/assistant/internal/hometest"
	"github.com/nanoagent/nanoagent/providertest"
)

func TestDoctorShowsSourcesAndCallsOnce(t *testing.T) {
	u := newUser(t)
	server := u.withVendor(hometest.Model)
	u.Write(".nanoagent/config.json", `{"tools": {"web": {"search": {"maxResults": 3}}}}`)
	u.Write("project/workspace/skills/bad/SKILL.md", "---\n[")
	holds(t, u.run("doctor"), u.Path(".nanoagent/config.json:1"), "providers.default.api_key in "+u.Path("project/config.json:2"),
		"default", "the model answered", "closing ---")
	if n := len(server.Requests()); n != 1 {
		t.Errorf("got %d calls", n)
	}
	server.SetModels("a", "b")
	holds(t, u.run("models"), "a\nb\n")
}

func TestDoctorNamesTheCause(t *testing.T) {
	fault := func(status int, message string) providertest.Step {
		return providertest.Raw(status, "application/json", fmt.Sprintf(`{"error": {"message": %q}}`, message))
	}
	for _, tt := range []struct {
		step providertest.Step
		want string
	}{
		{fault(401, "Incorrect API key provided: sk-hush"), "is wrong, or is not for"},
		{fault(401, "Your token has expired"), "the token has expired"},
		{providertest.Fail(nanoagent.ErrUnknownModel), "check the model's name (providers.default.model in"},
		{fault(400, "max_tokens: 4096 > 1024, which is the maximum allowed"), "max_tokens is too large for this model: lower providers.default.max_tokens"},
		{fault(400, "This model's maximum context length is 2048 tokens. However, you requested 4110 tokens"), "max_tokens is too large"},
		{providertest.Raw(200, "text/html", "<html>Sign in</html>"), "wrong base URL"},
		{providertest.Raw(404, "text/plain", "404 page not found"), "wrong base URL"},
		{providertest.Fail(nanoagent.ErrQuota), "quota is spent"},
		{providertest.Status(503, 0), "try again later"},
	} {
		u := newUser(t)
		u.withVendor(tt.step)
		holds(t, u.fail("doctor"), tt.want)
	}
}

func TestDoctorOnWhatNeverAnswers(t *testing.T) {
	gone := httptest.NewServer(nil)
	gone.Close()
	strict := providertest.NewServerFunc(nil, hometest.Model)
	defer strict.Close()
	strict.SetKey("other")
	jwt := "e30." + base64.RawURLEncoding.EncodeToString([]byte(`{"exp": 1000}`)) + ".x"
	for want, entry := range map[string]string{
		"or the server is down": fmt.Sprintf(`"base_url": %q`, gone.URL),
		"the proxy is dead":     fmt.Sprintf(`"base_url": %q, "proxy": %q`, strict.URL, gone.URL),
		"the token has expired": fmt.Sprintf(`"base_url": %q, "api_key": %q`, strict.URL, jwt),
		"no key is set":         fmt.Sprintf(`"base_url": %q`, strict.URL),
	} {
		u := newUser(t)
		u.Write(".nanoagent/config.json", `{"providers": {"default": {"model": "m", `+entry+`}}}`)
		holds(t, u.fail("doctor"), want)
	}
}

func TestDoctorSaysWhoIsLockedOut(t *testing.T) {
	u := newUser(t)
	u.withVendor(hometest.Model)
	u.Write(".nanoagent/config.json", `{"channels": {"telegram": {"allow_from": ["@ann", "41|bob"], "owners": [41, 42]}}}`)
	holds(t, u.run("doctor"), `the user name "@ann"`, `owners has "42"`, `!owners has "41"`, `!name "41`)
}
