package wechat

import (
	"bytes"
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/nanoagent/nanoagent/assistant/bus"
	"github.com/nanoagent/nanoagent/assistant/channel/channeltest"
	"github.com/nanoagent/nanoagent/assistant/channel/internal/link"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// loginServer answers polls with each status in turn, and with the last from then on.
func loginServer(t *testing.T, statuses ...string) Options {
	var polls atomic.Int32
	srv := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.RequestURI() == "/ilink/bot/get_bot_qrcode?bot_type=3" && r.Method == http.MethodPost {
			fmt.Fprint(w, `{"qrcode":"q","qrcode_img_content":"https://scan.test/q"}`)
			return
		}
		status := statuses[min(int(polls.Add(1)), len(statuses))-1]
		if r.Header.Get("Authorization") != "" || r.FormValue("qrcode") != "q" || status == "scaned" && r.FormValue("verify_code") != "42" {
			t.Errorf("a bad poll: %v", r.URL)
		}
		fmt.Fprintf(w, `{"status":%q,"redirect_host":%q,"bot_token":%q,"ilink_bot_id":"b","ilink_user_id":"u","baseurl":"http://%[2]s/own"}`, status, r.Host, token)
	}))
	t.Cleanup(srv.Close)
	return Options{BaseURL: srv.URL, HTTPClient: srv.Client(), AccountFile: filepath.Join(t.TempDir(), "account.json")}
}

func TestLogin(t *testing.T) {
	opts := loginServer(t, "wait", "expired", "scaned_but_redirect", "need_verifycode", "scaned", "confirmed", "binded_redirect")
	if _, err := New(opts); !errors.Is(err, ErrNoLogin) {
		t.Errorf("before a login: %v", err)
	}
	must(t, os.WriteFile(opts.AccountFile, nil, 0o644))
	var out strings.Builder
	want := Account{token, "b", "u", opts.BaseURL + "/own"}
	for range 2 { // the second is told to keep the first's token
		if got, err := Login(t.Context(), opts, Terminal(strings.NewReader("42\r\n"), &out)); err != nil || got != want {
			t.Fatal(got, err)
		}
	}
	if s := out.String(); strings.Count(s, "Scan this") != 3 || !strings.Contains(s, "▄") || strings.Contains(s, "SECRET") {
		t.Errorf("the terminal shows %s", s)
	}
	info, err := os.Stat(opts.AccountFile)
	if must(t, err); runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
		t.Errorf("the file's mode is %v", info.Mode())
	}
	if _, err := Login(t.Context(), loginServer(t, "verify_code_blocked"), Terminal(nil, &out)); !errors.Is(err, errStaleCode) {
		t.Errorf("after three codes: %v", err)
	}
}

func TestTheTokenFollowsALoginOnlyToTencent(t *testing.T) {
	c, err := newClient(Options{})
	must(t, err)
	if got := c.follow("https://other.test") + " " + c.follow("https://b.weixin.qq.com/"); got != defaultBase+" https://b.weixin.qq.com" {
		t.Error(got)
	}
}

func TestANewLoginIsTakenUpAndRepliesAreMetered(t *testing.T) {
	f, host, file := newFake(t, &channeltest.Screen{}), &channeltest.Host{}, filepath.Join(t.TempDir(), "account.json")
	must(t, writeAccount(file, Account{Token: "old"}))
	c, err := New(Options{AccountFile: file, BaseURL: f.URL, CDNURL: f.URL, HTTPClient: f.Client()})
	must(t, err)
	host.Start(t, c)
	channeltest.Until(t, "the login to be refused", func() (done bool) {
		f.with(func() { done = f.refused > 0 })
		return done
	})
	must(t, writeAccount(file, Account{Token: token}))
	f.Write(channeltest.Message{From: channeltest.Stranger, Text: "hi"})
	f.Write(channeltest.Message{From: "1", Text: "hi"})
	host.Await(t, 2)
	send := func(to string) error {
		_, err := c.Send(t.Context(), bus.Outbound{Chat: to, Text: "x"})
		return err
	}
	for range quota {
		must(t, send("1"))
	}
	if !errors.Is(send("1"), bus.ErrHold) || !errors.Is(send(channeltest.Stranger), bus.ErrHold) || f.screen.Posts()[quota-1].Text != "x"+lastNote {
		t.Errorf("nothing was held, or the user was not told: %v", f.screen.Posts())
	}
}

// answering returns a channel whose server gives every call the same reply.
func answering(t *testing.T, status int, body string) *Channel {
	srv := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { http.Error(w, body, status) }))
	t.Cleanup(srv.Close)
	c, err := New(Options{Token: token, BaseURL: srv.URL, CDNURL: srv.URL, HTTPClient: srv.Client()})
	must(t, err)
	return c
}

func TestARefusedPollDoesNotEndTheChannel(t *testing.T) {
	if err := answering(t, http.StatusBadRequest, "").Run(t.Context(), &channeltest.Host{}); err == nil || errors.Is(err, bus.ErrPermanent) {
		t.Errorf("got %v", err)
	}
}

type loggingHost struct {
	channeltest.Host
	log bytes.Buffer
}

func (h *loggingHost) Logger() *slog.Logger { return slog.New(slog.NewJSONHandler(&h.log, nil)) }

func TestASendThatMayBeDroppedIsLogged(t *testing.T) {
	for reply, doubtful := range map[string]bool{`{}`: false, `{"ret":0,"message_id":7}`: false, `{"ret":0}`: true} {
		c, host := answering(t, http.StatusOK, reply), &loggingHost{}
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		must(t, link.Save(host, grantKey("u"), grant{Token: "t"}), c.Run(ended, host))
		_, err := c.Send(t.Context(), bus.Outbound{Chat: "u", Text: "x"})
		if must(t, err); strings.Contains(host.log.String(), "may have dropped") != doubtful {
			t.Errorf("%s: the log has %q", reply, &host.log)
		}
	}
}

func TestALoggedAccountHasNoToken(t *testing.T) {
	var host loggingHost
	if host.Logger().Info("signed in", "account", Account{Token: token}); strings.Contains(host.log.String(), "SECRET") {
		t.Error(&host.log)
	}
}

func TestInbound(t *testing.T) {
	var m message
	must(t, json.Unmarshal([]byte(`{"message_id":18446744073709551615,"create_time_ms":1800000000500,"from_user_id":"u","item_list":[
		{"text_item":{"text":"x"},"ref_msg":{"message_item":{"text_item":{"text":"said"}}}},{"voice_item":{"text":"spoken"}}]}`), &m))
	got, _ := m.inbound()
	want := bus.Inbound{
		ID: "18446744073709551615", Chat: "u", Sender: bus.Sender{ID: "u"}, Text: "x", Quote: "said", Time: time.Unix(1800000000, 5e8),
		Attachments: []bus.Attachment{{Ref: `{"media":{}}`, Name: "voice.silk", Voice: true, Transcript: "spoken"}},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	m.Type = fromBot
	if _, ok := m.inbound(); ok {
		t.Error("the bot's own message was taken")
	}
}

func FuzzRenderAndCipher(f *testing.F) {
	const sample, want = "a<b `c<d` ![e](f)\n```\ng<h\n```", "a＜b `c<d`  [e](f)\n```\ng<h\n```"
	f.Add(sample)
	f.Fuzz(func(t *testing.T, s string) {
		if got := render(s); s == sample && got != want || len([]rune(got)) != len([]rune(s)) {
			t.Errorf("%q gave %q", s, got)
		}
		_, _ = decrypt([]byte(testKey), []byte(s)) // must not panic
		sealed, _ := encrypt([]byte(testKey), []byte(s))
		if got, err := decrypt([]byte(testKey), sealed); err != nil || string(got) != s {
			t.Errorf("%q came back as %q, %v", s, got, err)
		}
	})
}

func TestCipherMatchesFIPS197(t *testing.T) {
	key, err := fileRef{Media: media{Key: "MDAwMTAyMDMwNDA1MDYwNzA4MDkwYTBiMGMwZDBlMGY="}}.key() // base64 of hex digits
	plain, _ := hex.DecodeString("00112233445566778899aabbccddeeff")
	sealed, sealErr := encrypt(key, bytes.Repeat(plain, 2))
	must(t, err, sealErr)
	if got := hex.EncodeToString(sealed); len(sealed) != 48 || !strings.HasPrefix(got, strings.Repeat("69c4e0d86a7b0430d8cdb78070b4c55a", 2)) {
		t.Error(got)
	}
}

func TestFormatsV1(t *testing.T) {
	host := &channeltest.Host{}
	for _, name := range []string{"cursor", "user"} {
		data, err := os.ReadFile("testdata/" + name + "-v1.json")
		must(t, err, host.Save(name, data))
	}
	a, accountErr := readAccount("testdata/account-v1.json")
	c, cursorErr := link.Load[cursor](host, "cursor")
	g, grantErr := link.Load[grant](host, "user")
	must(t, accountErr, cursorErr, grantErr)
	if a != (Account{"sample-token", "b@im.bot", "u@im.wechat", defaultBase}) || c != (cursor{"0123456789abcdef", "CgQI"}) || g != (grant{"AARz", 1785585600000}) {
		t.Error(a, c, g)
	}
}
