package mcpconfig

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

var variables = Variables{Workspace: "/site", Lookup: func(name string) (string, bool) {
	value, ok := map[string]string{"KEY": "s3cret", "HOME": "/home/ann", "YOUR_TOKEN": "mine", "NESTED": "${KEY}"}[name]
	return value, ok
}}

func TestEachClientsWayToNameAVariable(t *testing.T) {
	for _, ref := range []string{"${KEY}", "${env:KEY}", "{env:KEY}", "$KEY", "$env:KEY", "%KEY%", "${KEY:-other}", "${UNSET:-s3cret}"} {
		for _, form := range []string{"#", "Bearer #", "--key=#", "postgres://ann:#@db", `{"key":"#"}`, "https://a.test/#/mcp"} {
			in := strings.Replace(form, "#", ref, 1)
			if got, err := variables.Expand(in); err != nil || got != strings.Replace(form, "#", "s3cret", 1) {
				t.Errorf("%s gave %q, %v", in, got, err)
			}
		}
	}
	for in, want := range map[string]string{
		"${userHome}/a": "/home/ann/a", "${workspaceFolder}/a": "/site/a", "${YOUR_TOKEN}": "mine", "$YOUR_TOKEN": "mine", "${NESTED}": "${KEY}",
	} {
		if got, err := variables.Expand(in); err != nil || got != want {
			t.Errorf("%s gave %q, %v", in, got, err)
		}
	}
}

func TestPlaceholdersAreErrors(t *testing.T) {
	for _, in := range []string{
		"${UNSET}", "Bearer $TOKEN", "%MY_PAT%", "{env:UNSET}", "${input:api-key}", "${{ secrets.KEY }}", "{file:~/key}", "${user_config.key}",
		"<YOUR_API_KEY>", "Bearer <token>", "your-api-key-here", "ghp_your_token", "YOUR_GITHUB_TOKEN", "{{api_key}}", "https://a.test/?k=YOUR_KEY&x=1",
		"Bearer <YOUR_GITHUB_PAT>", "YOUR_GITHUB_PAT", "<github-pat>", "API_KEY_HERE", "{{env.NAME}}", "Bearer $my_token", "https://a.test/YOUR_API_KEY/mcp",
	} {
		if got, err := variables.Expand(in); err == nil || !HasPlaceholder(in) {
			t.Errorf("%s gave %q", in, got)
		}
	}
}

func TestOtherTextIsLeftAlone(t *testing.T) {
	for _, in := range []string{
		"pa$$WORD", "x$KEY", "$KEYs", "$2b$10$ABC", "https://a.test/%E4%BD%A0/?q=%C3%A9", "100%", "{{.Name}}", `{"key":1}`, "<b>", "/your-keys/a", "$",
		"<compat>", "/your-path", "https://a.test/$metadata",
	} {
		if got, err := variables.Expand(in); err != nil || got != in || HasPlaceholder(in) {
			t.Errorf("%s gave %q, %v", in, got, err)
		}
	}
}

func TestAPasswordMayStartWithADollar(t *testing.T) {
	if HasPlaceholder("$ECRET1") {
		t.Error("it was taken for a variable")
	}
}

func TestArguments(t *testing.T) {
	got, err := variables.With(map[string]string{"AUTH": "Bearer ${KEY}"}).ExpandArgs([]string{
		"--header", "Authorization:${AUTH}", "-e", "K=$KEY", "-c", `exec serve "$AUTH" ${1%.*} ${KEY}`,
	})
	want := []string{"--header", "Authorization:Bearer s3cret", "-e", "K=s3cret", "-c", `exec serve "$AUTH" ${1%.*} s3cret`}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Error(err, diff)
	}
}
