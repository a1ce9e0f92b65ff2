package telegram

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-telegram/bot/models"
	"github.com/google/go-cmp/cmp"

	"github.com/nanoagent/nanoagent/assistant/bus"
	"github.com/nanoagent/nanoagent/assistant/channel/channeltest"
)

var rendered = map[string]string{
	"# T\n**b** *i* ~~s~~ 3~5 or 7~9 a_b_c":          "<b>T</b>\n\n<b>b</b> <i>i</i> <s>s</s> 3~5 or 7~9 a_b_c",
	"<b>x</b> & `a<b` \\* **open":                    "&lt;b&gt;x&lt;/b&gt; &amp; <code>a&lt;b</code> * **open",
	"```go\n@x < 1\n```":                             "<pre><code class=\"language-go\">@x &lt; 1</code></pre>",
	"3. a\n   - b\n4. c":                             "3. a\n   • b\n4. c",
	"3. a\n7. b\n   1. c\n   1. d":                   "3. a\n7. b\n   1. c\n   2. d",
	"|a|b|\n|-|-|\n|`x|y`|last|":                     "|a|b|\n|-|-|\n|<code>x|y</code>|last|",
	"2*3*4 a*b*(c)*d x**2+y**2 **API**s *1* 是**2**个": "2*3*4 a*b*(c)*d x**2+y**2 <b>API</b>s <i>1</i> 是<b>2</b>个",
	"> a\n> > b":                                     "<blockquote>a\n\nb</blockquote>",
	"|a|b|\n|-|-|\n|你好|**2**|":                       "<pre>a    | b\n你好 | 2</pre>",
	"@all &#64;you @**me** a@b.com":                  "@\u2060all @\u2060you @\u2060<b>me</b> a@b.com",
	"[you](tg://user?id=1) [f](a.go)":                "you f (a.go)",
	"[`x`](https://a.test/?a&b=\"c)":                 `<a href="https://a.test/?a&amp;b=&#34;c">x</a>`,
	"https://a.test/@me\n\n[1]: not a secret":        "<a href=\"https://a.test/@me\">https://a.test/@\u2060me</a>\n\n[1]: not a secret",
}

func TestRender(t *testing.T) {
	for source, want := range rendered {
		if got, ok := render(source); !ok || got != want {
			t.Errorf("%q\n got %q\nwant %q", source, got, want)
		}
	}
}

func FuzzRender(f *testing.F) {
	for source := range rendered {
		f.Add(source)
	}
	code, ping := regexp.MustCompile(`(?s)<pre>.*?</pre>|<code>.*?</code>`), regexp.MustCompile(`(^|[^A-Za-z0-9])@\w`)
	f.Fuzz(func(t *testing.T, source string) {
		out, _ := render(source)
		prose := tags.ReplaceAllString(code.ReplaceAllString(out, " "), "")
		if strings.ContainsAny(prose, "<>") || ping.MatchString(prose) || ping.MatchString(plain(source)) || strings.Contains(out, `href="tg`) {
			t.Errorf("%q gave %q", source, out)
		}
	})
}

func BenchmarkRender(b *testing.B) {
	source := strings.Repeat("Some **bold** text, `code` and a [link](https://a.test).\n\n", 60)
	for b.Loop() {
		render(source)
	}
}

func TestInbound(t *testing.T) {
	for fields, want := range map[string]bus.Inbound{
		`"text":"😀 @Nano_Bot hi","entities":[{"type":"mention","offset":3,"length":9}]`:     {Text: "😀  hi", Mentioned: true},
		`"caption":"/new@nano_bot","caption_entities":[{"type":"bot_command","length":13}]`: {Text: "/new", Mentioned: true},
		`"text":"x","date":1800000000`:                                                                               {Text: "x", Time: time.Unix(1800000000, 0)},
		`"text":"/new@other","entities":[{"type":"bot_command","length":10}]`:                                        {},
		`"text":"x","entities":[{"type":"mention","offset":9,"length":9}]`:                                           {Text: "x"},
		`"text":"x","message_thread_id":5,"reply_to_message":{"from":{"id":77},"text":"said"}`:                       {Text: "x", Quote: "said", Mentioned: true},
		`"text":"x","message_thread_id":5,"is_topic_message":true`:                                                   {Text: "x", Chat: "-9:topic:5"},
		`"text":"/approve@nano_bot","entities":[{"type":"bot_command","length":17}],"forward_origin":{"type":"new"}`: {Text: "[Forwarded] /approve@nano_bot"},
		`"new_chat_title":"x"`: {},
		`"text":"x","message_thread_id":1,"is_topic_message":true`: {Text: "x"},
	} {
		var m message
		if err := json.Unmarshal([]byte(`{"message_id":3,"from":{"id":1},"chat":{"id":-9,"type":"supergroup"},`+fields+`}`), &m); err != nil {
			t.Fatal(err)
		}
		got, ok := inbound(&models.User{ID: 77, Username: "nano_bot"}, []update{{Message: &m}})
		if want.ID, want.Group, want.Sender.ID = "77:3", "-9", "1"; want.Chat == "" {
			want.Chat = "-9"
		}
		if diff := cmp.Diff(want, got); ok != (want.Text != "") || ok && diff != "" {
			t.Errorf("%s: %v %s", fields, ok, diff)
		}
	}
}

func TestAKindThatIsNotReadIsStillPassedOn(t *testing.T) {
	f, host := newFake(t, &channeltest.Screen{}), &channeltest.Host{}
	f.push(private(1, "1", `"poll":{"question":"x"}`))
	host.Start(t, f.client())
	if got := host.Await(t, 1)[0]; got.Chat != "1" || got.Text != "" {
		t.Errorf("received %+v", got)
	}
}

func TestASendIsNotRepeatedForAReplyOfANewShape(t *testing.T) {
	f := newFake(t, &channeltest.Screen{})
	f.refuse = func(*http.Request) string {
		return ok(`{"message_id":1,"reply_to_message":{"forward_origin":{"type":"new"}}}`)
	}
	_, err := f.client().Send(t.Context(), bus.Outbound{Chat: "1", Text: "hi"})
	if err = errors.Join(err, f.client().Edit(t.Context(), "1", "1", "hi")); err != nil {
		t.Error(err)
	}
}

func TestAlbumsBadUpdatesAndPresses(t *testing.T) {
	f, host, polls := newFake(t, &channeltest.Screen{}), &channeltest.Host{}, 0
	part := func(id int) string { return private(id, "1", `"media_group_id":"g","photo":[{"file_id":"p"}]`) }
	f.push(`"message":{"text":5}`, part(1))
	f.Write(channeltest.Message{From: channeltest.Stranger, Press: "x"})
	f.refuse = func(r *http.Request) string {
		if strings.HasSuffix(r.URL.Path, "getUpdates") {
			if polls++; polls == 2 {
				f.updates = append(f.updates, part(2))
			}
		}
		return ""
	}
	host.Start(t, f.client())
	if got := host.Await(t, 2); len(got[0].Attachments) != 2 || got[1].Text != "x" {
		t.Errorf("received %+v", got)
	}
	channeltest.Until(t, "the press to be answered, and all confirmed", func() (done bool) {
		f.with(func() { done = f.answered == 1 && f.confirmed == 4 })
		return done
	})
}

func TestAnOldOffsetIsForgotten(t *testing.T) {
	f := newFake(t, &channeltest.Screen{})
	f.push(private(1, "1", `"text":"after a week"`))
	p := &poller{Channel: f.client(), offset: 5000, movedAt: time.Now().Add(-2 * offsetLife)}
	if batch, err := p.poll(t.Context(), 0); len(batch) != 1 {
		t.Errorf("got %v, %v", batch, err)
	}
}

func TestRefusals(t *testing.T) {
	f := newFake(t, &channeltest.Screen{})
	f.refuse = func(r *http.Request) string {
		switch chat := r.FormValue("chat_id"); {
		case strings.HasSuffix(r.URL.Path, "getUpdates"):
			return refusal(409, "Conflict", "")
		case chat == "-1":
			return refusal(400, "upgraded", `"migrate_to_chat_id":-100`)
		case chat == "2":
			return refusal(403, "blocked", "")
		case chat == "3":
			return "a proxy's page about " + r.URL.Path
		case r.FormValue("message_id") != "":
			return refusal(400, "Bad Request: message is not modified", "")
		case r.FormValue("parse_mode") != "", strings.HasSuffix(r.URL.Path, "sendPhoto"):
			return refusal(400, "can't parse entities", "")
		}
		return ""
	}
	c, ctx := f.client(), t.Context()
	send := func(chat string, file *bus.File) error {
		_, err := c.Send(ctx, bus.Outbound{Chat: chat, Text: "**hi** @all", File: file})
		return err
	}
	if err := errors.Join(send("-1:topic:5", nil), send("1", &bus.File{Name: "a\r\n.png", MediaType: "image/png", Data: []byte{1}}), c.Edit(ctx, "1", "1", "same")); err != nil {
		t.Fatal(err)
	}
	want := []channeltest.Post{{Chat: "-100/5", Text: "**hi** ＠all"}, {Chat: "1", File: &bus.File{Name: "a_.png", MediaType: "document", Data: []byte{1}}}}
	if diff := cmp.Diff(want, f.screen.Posts()); diff != "" {
		t.Error(diff)
	}
	check := func(what string, err error, permanent bool) {
		if err == nil || errors.Is(err, bus.ErrPermanent) != permanent || strings.Contains(fmt.Sprintf("%+v", err), "SECRET") {
			t.Errorf("%s: %v", what, err)
		}
	}
	check("blocked", send("2", nil), true)
	check("a proxy's page", send("3", nil), false)
	check("a second poller", c.Run(ctx, &channeltest.Host{}), false)
	c, _ = New(Options{Token: "77:wrong-SECRET", BaseURL: f.URL, HTTPClient: f.Client()})
	check("running with a bad token", c.Run(ctx, &channeltest.Host{}), true)
	check("sending with a bad token", send("1", nil), false)
}

func TestAGroupGetsTwentyAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, began := newPacer(), time.Now()
		for range 21 {
			if err := p.wait(t.Context(), -1); err != nil {
				t.Fatal(err)
			}
		}
		if took := time.Since(began); took < time.Minute || took > 70*time.Second {
			t.Errorf("21 messages took %v", took)
		}
	})
}
