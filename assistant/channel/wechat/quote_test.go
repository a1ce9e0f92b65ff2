package wechat

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/nanoagent/nanoagent/assistant/bus"
	"github.com/nanoagent/nanoagent/assistant/channel/channeltest"
	"github.com/nanoagent/nanoagent/assistant/channel/internal/link"
)

// deliver hands a message to a new Channel, as if each came after a restart.
func deliver(t *testing.T, host bus.Host, from string, id int, items string) {
	t.Helper()
	c, err := New(Options{Token: token, BaseURL: "http://127.0.0.1:1", CDNURL: "http://127.0.0.1:1"})
	must(t, err)
	raw := fmt.Sprintf(`{"message_id":%d,"from_user_id":%q,"context_token":"t","item_list":[%s]}`, id, from, items)
	must(t, c.take(t.Context(), host, &cursor{}, updates{Messages: []json.RawMessage{json.RawMessage(raw)}}))
}

func quoting(t *testing.T, host *channeltest.Host, from, ref string) bus.Inbound {
	t.Helper()
	deliver(t, host, from, 999, `{"type":1,"text_item":{"text":"this"},"ref_msg":`+ref+`}`)
	got := host.Await(t, 1)
	return got[len(got)-1]
}

func TestAQuoteWithOnlyAnIDIsLookedUp(t *testing.T) {
	host := &channeltest.Host{}
	deliver(t, host, "u", 7400000000000000001, `{"msg_id":"v1:5","text_item":{"text":"figs"}}`)
	deliver(t, host, "u", 7400000000000000002, `{"image_item":{"aeskey":"00"}}`)
	deliver(t, host, "u", 3, `{"voice_item":{"text":"spoken"}}`)
	c := answering(t, http.StatusOK, `{"ret":0,"message_id":4}`)
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	must(t, c.Run(ended, host))
	_, err := c.Send(t.Context(), bus.Outbound{Chat: "u", Text: "my answer"})
	must(t, err)

	for ref, want := range map[string]struct {
		quote string
		files int
	}{
		`{"message_item":{"type":0,"msg_id":"7400000000000000001"}}`: {"figs", 0},
		`{"message_item":{"msg_id":"v1:5"},"title":"fi…"}`:           {"figs", 0},
		`{"svr_id":7400000000000000002}`:                             {"[file: image.jpg]", 1},
		`{"svr_id":"3"}`:                                             {"spoken", 0},
		`{"message_item":{"msg_id":"4"}}`:                            {"my answer", 0},
		`{"message_item":{"msg_id":"5"},"title":"a summary"}`:        {"a summary", 0},
		`{"message_item":{"type":8}}`:                                {unknownQuote, 0},
	} {
		if got := quoting(t, host, "u", ref); got.Quote != want.quote || len(got.Attachments) != want.files {
			t.Errorf("%s: got %+v", ref, got)
		}
	}
	if got := quoting(t, host, "other", `{"svr_id":4}`); got.Quote != unknownQuote {
		t.Errorf("another chat got %q", got.Quote)
	}
}

func TestRecentMessagesAreBounded(t *testing.T) {
	host := &channeltest.Host{}
	for id := range maxRecent + 5 {
		deliver(t, host, "u", id+1, `{"text_item":{"text":"`+strings.Repeat("x", 2*maxQuoteBytes)+`"}}`)
	}
	deliver(t, host, channeltest.Stranger, 1, `{"text_item":{"text":"x"}}`)
	recent, err := link.Load[[]recentMessage](host, recentKey("u"))
	if must(t, err); len(recent) != maxRecent || recent[0].IDs[0] != "6" || len(recent[0].Text) > maxQuoteBytes+3 {
		t.Errorf("%d are kept, from %v on", len(recent), recent[0].IDs)
	}
	if kept, _ := host.Load(recentKey(channeltest.Stranger)); kept != nil {
		t.Error("a stranger's message was kept")
	}
}

func TestRecentMessagesV1(t *testing.T) {
	host := &channeltest.Host{}
	data, err := os.ReadFile("testdata/recent-v1.json")
	must(t, err, host.Save(bus.ChatKeyPrefix+"u", data))
	if got := quoting(t, host, "u", `{"svr_id":74}`); got.Quote != "[file: plan.pdf]" || len(got.Attachments) != 1 {
		t.Errorf("got %+v", got)
	}
}

func TestWhatIsNotReadIsLogged(t *testing.T) {
	for _, items := range []string{``, `{"text_item":{"text":"x"}},{"type":11,"card_item":{}}`} {
		host := &loggingHost{}
		if deliver(t, host, "u", 42, items); !strings.Contains(host.log.String(), `"id":"42"`) {
			t.Errorf("%s: the log has %q", items, &host.log)
		}
	}
}
