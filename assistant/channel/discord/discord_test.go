package discord

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/gorilla/websocket"

	"github.com/nanoagent/nanoagent/assistant/bus"
	"github.com/nanoagent/nanoagent/assistant/channel/channeltest"
	"github.com/nanoagent/nanoagent/assistant/channel/internal/link"
	"github.com/nanoagent/nanoagent/assistant/internal/fence"
	"github.com/nanoagent/nanoagent/assistant/internal/split"
)

var rendered = map[string]string{
	"2*3*4, x**2 *it* `a*b*c` https://a.example/b*c": "2\\*3\\*4, x\\*\\*2 *it* `a*b*c` https://a.example/b*c",
	"|a|b|\n|-|-|\n|2*3|x|\n```\n2*3\n```":           "```\na   | b\n2*3 | x\n```\n```\n2*3\n```",
	"#### T\n**b**\n||spoiler||":                     "### T\n**b**\n||spoiler||",
	"|a|b|\n|-|-|\n|long|2|\nafter":                  "```\na    | b\nlong | 2\n```\nafter",
	"````md\n```\n#### x\n````":                      "```md\n`\u200b`\u200b`\n#### x\n```",
}

func FuzzRender(f *testing.F) {
	for source := range rendered {
		f.Add(source)
	}
	f.Fuzz(func(t *testing.T, source string) {
		got := render(source)
		if want, known := rendered[source]; known && got != want || split.Units(got) > max(maxText, split.Units(source)) {
			t.Errorf("%q gave %q", source, got)
		}
	})
}

func TestCodeStaysCodeWithNoRoomToSpare(t *testing.T) {
	got := render(fence.Block(strings.Repeat("``` ||hidden|| ", 120)))
	if strings.Count(got, ticks) != 2 || split.Units(got) > maxText {
		t.Errorf("got %q", got)
	}
}

func TestInbound(t *testing.T) {
	for fields, want := range map[string]bus.Inbound{
		`"content":"<@77> /new","mentions":[{"id":"77"}],"components":[{"type":99}]`:           {Text: "/new", Mentioned: true},
		`"content":"x","type":19,"referenced_message":{"author":{"id":"77"},"content":"said"}`: {Text: "x", Quote: "said", Mentioned: true},
		`"content":"x","timestamp":"2027-01-02T10:00:00.5+00:00"`:                              {Text: "x", Time: time.Date(2027, 1, 2, 10, 0, 0, 5e8, time.UTC)},
		`"content":"x"`:                       {Text: "x"},
		`"content":"x","author":{"bot":true}`: {},
		`"content":"a thread","type":18`:      {},
	} {
		var m message
		if err := json.Unmarshal([]byte(`{"id":"3","channel_id":"9","guild_id":"8","author":{"id":"1"},`+fields+`}`), &m); err != nil {
			t.Fatal(err)
		}
		got, ok := m.inbound("77")
		want.ID, want.Chat, want.Group, want.Sender.ID = "3", "9", "9", "1"
		if diff := cmp.Diff(want, got); ok != (want.Text != "") || ok && diff != "" {
			t.Errorf("%s: %v %s", fields, ok, diff)
		}
	}
}

func TestAGapIsFetchedInOrder(t *testing.T) {
	f, host := newFake(t, &channeltest.Screen{}), &channeltest.Host{}
	f.Write(channeltest.Message{From: "1", Text: "0"})
	stop := host.Start(t, f.client())
	host.Await(t, 1)
	if err := stop(); err != nil {
		t.Fatal(err)
	}
	f.with(func() { f.over, f.conn = true, nil })
	for i := range 150 {
		f.Write(channeltest.Message{From: "1", Text: fmt.Sprint(i + 1)})
	}
	f.with(func() {
		f.messages = append(f.messages, `{"id":"152","channel_id":"1","content":{"of":"a new shape"}}`)
	})
	if err := f.client().Run(t.Context(), host); err == nil || errors.Is(err, bus.ErrPermanent) {
		t.Fatalf("an ended session gave %v", err)
	}
	host.Start(t, f.client())
	for i, msg := range host.Await(t, 151) {
		if msg.Text != fmt.Sprint(i) {
			t.Fatalf("message %d is %q", i, msg.Text)
		}
	}
	f.Write(channeltest.Message{From: "1", Press: "x"})
	channeltest.Until(t, "the press to be acknowledged", func() (done bool) {
		f.with(func() { done = slices.Equal(f.calls, []string{"identify", "identify", `{"type":6}`}) })
		return done
	})
}

func TestHowAConnectionEnds(t *testing.T) {
	closeWith := func(code int) func(*websocket.Conn) {
		return func(c *websocket.Conn) {
			_ = c.WriteMessage(websocket.CloseMessage, websocket.FormatCloseMessage(code, ""))
		}
	}
	for says, c := range map[string]struct {
		greeting  func(*websocket.Conn)
		interval  int
		permanent bool
	}{
		"token":           {closeWith(4004), 0, true},
		"Message Content": {closeWith(4014), 0, true},
		"4011":            {closeWith(4011), 0, true},
		"4000":            {closeWith(4000), 0, false},
		"reconnect":       {func(c *websocket.Conn) { tell(c, `{"op":11}`); tell(c, `{"op":7}`) }, 0, false},
		"heartbeat":       {func(*websocket.Conn) {}, 20, false},
	} {
		f := newFake(t, &channeltest.Screen{})
		f.with(func() { f.greeting, f.interval = c.greeting, c.interval })
		if err := f.client().Run(t.Context(), &channeltest.Host{}); !strings.Contains(fmt.Sprint(err), says) || errors.Is(err, bus.ErrPermanent) != c.permanent {
			t.Errorf("%s: %v", says, err)
		}
	}
}

func TestNewSessionsAreRationed(t *testing.T) {
	f, host := newFake(t, &channeltest.Screen{}), &channeltest.Host{}
	if err := link.Save(host, "state/"+link.Fingerprint("Nzc"), state{Day: time.Now(), Sessions: maxSessions}); err != nil {
		t.Fatal(err)
	}
	if e, ok := errors.AsType[*bus.RetryError](f.client().Run(t.Context(), host)); !ok || e.Wait < 23*time.Hour {
		t.Errorf("got %v", e)
	}
}

func TestAnExpiredAddressIsRenewed(t *testing.T) {
	f := newFake(t, &channeltest.Screen{})
	f.Write(channeltest.Message{From: "1", File: &bus.File{Name: "a", Data: []byte("content")}})
	body, err := f.client().Download(t.Context(), `{"url":"`+f.URL+`/expired","chat":"1","message":"1","id":"5"}`)
	if err != nil {
		t.Fatal(err)
	}
	defer body.Close()
	if data, _ := io.ReadAll(body); string(data) != "content" {
		t.Errorf("got %q", data)
	}
}

func TestAnEmptyBucketWaitsOnlyAsLongAsTheContext(t *testing.T) {
	srv := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("X-RateLimit-Remaining", "0")
		w.Header().Set("X-RateLimit-Reset-After", "3600")
	}))
	defer srv.Close()
	c, _ := New(Options{Token: token, BaseURL: srv.URL, HTTPClient: srv.Client()})
	if err := c.Edit(t.Context(), "1", "1", "x"); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if err := c.Edit(ctx, "1", "2", "x"); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}

func TestStateV1(t *testing.T) {
	host := &channeltest.Host{}
	data, err := os.ReadFile("testdata/state-v1.json")
	if err = errors.Join(err, host.Save("k", data)); err != nil {
		t.Fatal(err)
	}
	got, err := link.Load[state](host, "k")
	want := state{"77", session{"s1", "wss://gateway-us-east1-b.discord.gg", 42}, true, map[string]cursor{"900": {"1234", "8"}}, time.Date(2026, 8, 1, 12, 0, 0, 0, time.UTC), 3}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Error(err, diff)
	}
}

func TestManyButtonsTakeSeveralRows(t *testing.T) {
	var rows []int
	srv := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for _, row := range (&fake{t: t}).body(r).Components {
			rows = append(rows, len(row.Components))
		}
		fmt.Fprint(w, `{"id":"1"}`)
	}))
	defer srv.Close()
	c, _ := New(Options{Token: token, BaseURL: srv.URL, HTTPClient: srv.Client()})
	buttons := slices.Repeat([]bus.Button{{Label: "a", Data: "b"}}, 11)
	if _, err := c.Send(t.Context(), bus.Outbound{Chat: "1", Text: "Which?", Buttons: buttons}); err != nil || !slices.Equal(rows, []int{5, 5, 1}) {
		t.Errorf("the rows have %v buttons, and the error is %v", rows, err)
	}
}
