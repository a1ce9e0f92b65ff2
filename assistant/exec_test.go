package assistant_test

import (
	"testing"

	"github.com/nanoagent/nanoagent/assistant/bus"
	"github.com/nanoagent/nanoagent/assistant/gateway"
	"github.com/nanoagent/nanoagent/assistant/internal/hometest"
	"github.com/nanoagent/nanoagent/tools/shell"
)

func TestOnlyTheOwnersCommandsGetTheUsersSettings(t *testing.T) {
	if shell.Check() != nil {
		t.Skip("needs a sandbox")
	}
	h := hometest.New(t)
	h.Write(".gitconfig", "[user]\nname = Ann Lee\n")
	t.Setenv("HOME", h.Dir)
	t.Setenv("GIT_CONFIG_GLOBAL", "")
	t.Setenv("GOPROXY", "https://mirror.test")
	const show = `call exec {"command": "echo $GOPROXY; cat $GIT_CONFIG_SYSTEM"}`
	r := start(t, h)
	holds(t, r.say(owner, show), "mirror.test", "Ann Lee")
	holds(t, r.say(guest, show), "Exit code: 0", "!mirror.test", "!Ann Lee")
}

func TestTheChatIsToldOfANewHook(t *testing.T) {
	if shell.Check() != nil {
		t.Skip("needs a sandbox")
	}
	r := start(t, hometest.New(t))
	var told string
	_, err := r.Ask(t.Context(), `call exec {"command": "mkdir -p .git/hooks; touch .git/hooks/pre-push"}`,
		gateway.AskOptions{Message: func(text string, _ []bus.File) error { told += text; return nil }})
	r.Must(err)
	holds(t, told, "Warning:", ".git/hooks/pre-push")
}
