package cli_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/nanoagent/nanoagent/assistant/internal/hometest"
)

const botToken = "123:sk-hush"

// fakeTelegram delivers a private message from each account, and notes what is sent.
func fakeTelegram(t *testing.T, text string, accounts ...int) (url string, sent *output) {
	var updates []string
	for i, id := range accounts {
		updates = append(updates, fmt.Sprintf(`{"update_id": %d, "message": {"message_id": %[1]d, "date": 1, "text": %q,
			"from": {"id": %d}, "chat": {"id": %[3]d, "type": "private"}}}`, i+1, text, id))
	}
	var delivered atomic.Bool
	sent = new(output)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		result := "true"
		switch path.Base(r.URL.Path) {
		case "getMe":
			result = `{"id": 123, "is_bot": true, "username": "bot"}`
		case "getUpdates":
			if result = "[" + strings.Join(updates, ",") + "]"; delivered.Swap(true) {
				<-r.Context().Done()
			}
		case "sendMessage":
			_, _ = sent.Write(body)
			result = `{"message_id": 9}`
		}
		_, _ = fmt.Fprintf(w, `{"ok": true, "result": %s}`, result)
	}))
	t.Cleanup(server.Close)
	return server.URL, sent
}

func TestGatewayKeepsPeopleApart(t *testing.T) {
	u := newUser(t)
	u.withVendor(hometest.Model)
	url, sent := fakeTelegram(t, `call read_file {"path": "USER.md"}`, 43, 42, 41)
	u.Env["BOT"] = botToken
	u.Write("project/workspace/USER.md", "Grows figs")
	u.Write(".nanoagent/config.json", fmt.Sprintf(`{"channels": {"telegram": {"enabled": true, "token": "${BOT}", "base_url": %q,
		"allowFrom": [41, 42], "owners": [41], "streaming": false, "sendToolHints": false}}}`, url))
	out := u.start("gateway")
	u.await("Grows figs", sent.String)
	u.await("Error", sent.String)
	holds(t, out.String()+sent.String(), "Serving telegram", "!read_file(", "!sk-hush")
	holds(t, u.run("sessions", "show", "telegram:41", "--owner", "you"), "Grows figs")
	holds(t, u.run("sessions", "show", "telegram:42", "--owner", "telegram:42"), "!Grows figs")
	holds(t, u.run("sessions"), "!telegram:43")
	u.run("cron", "add", "water the figs", "--every", "1s", "--to", "telegram:42")
	u.await("echo: water the figs", sent.String)
	holds(t, u.fail("gateway"), "already running")
}

func TestAChannelThatCannotStartNamesItsKey(t *testing.T) {
	for channel, want := range map[string]string{
		`"telegram": {"enabled": true, "token": "${BOT}"}`: "config.json:1: channels.telegram.token: the variable BOT is not set",
		`"discord": {"enabled": true}`:                     "config.json:1: channels.discord.enabled",
		`"weixin": {"enabled": true}`:                      "nanoagent login wechat",
	} {
		u := newUser(t)
		u.withVendor(hometest.Model)
		u.Write(".nanoagent/config.json", `{"channels": {`+channel+`}}`)
		holds(t, u.fail("gateway"), want)
		holds(t, u.fail("doctor"), want)
		u.run("-m", "which needs no channel")
	}
}

func TestLoginWeChat(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("SKRouteTag") != "7" {
			t.Errorf("got the headers %v", r.Header)
		}
		_, _ = io.WriteString(w, `{"qrcode": "q", "qrcode_img_content": "https://login.example/q",
			"status": "confirmed", "bot_token": "sk-hush", "ilink_bot_id": "b", "ilink_user_id": "me@im.wechat"}`)
	}))
	defer server.Close()
	u := newUser(t)
	u.Write(".nanoagent/config.json", fmt.Sprintf(`{"channels": {"wechat": {"enabled": true, "baseUrl": %q, "routeTag": 7}}}`, server.URL))
	holds(t, u.run("login", "wechat"), `"owners": ["me@im.wechat"]`)
	u.withVendor(hometest.Model)
	holds(t, u.run("doctor"), "channels.wechat.allow_from is empty")
}
