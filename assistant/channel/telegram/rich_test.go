package telegram

import (
	"encoding/json"
	"log/slog"
	"strings"
	"testing"

	"github.com/go-telegram/bot/models"
	"github.com/google/go-cmp/cmp"

	"github.com/nanoagent/nanoagent/assistant/bus"
	"github.com/nanoagent/nanoagent/assistant/channel/channeltest"
)

// handle gives the poller one private message, and returns what it passed on and logged.
func handle(t *testing.T, fields string) (got []bus.Inbound, log string) {
	t.Helper()
	var u update
	if err := json.Unmarshal([]byte("{"+private(1, "1", fields)+"}"), &u); err != nil {
		t.Fatal(err)
	}
	host := &loggingHost{}
	if err := (&poller{host: host, self: &models.User{ID: 77, Username: "nano_bot"}}).handle(t.Context(), []update{u}); err != nil {
		t.Fatal(err)
	}
	return host.Await(t, 0), host.log.String()
}

type loggingHost struct {
	channeltest.Host
	log strings.Builder
}

func (h *loggingHost) Logger() *slog.Logger { return slog.New(slog.NewTextHandler(&h.log, nil)) }

func TestRichMessagesAreRead(t *testing.T) {
	const rich = `"rich_message":{"blocks":[
		{"type":"heading","size":2,"text":"😀 Plan"},
		{"type":"paragraph","text":["See ",{"type":"bold","text":{"type":"url","text":"this","url":"https://a.test"}},
			{"type":"mention","text":"@nano_bot","username":"nano_bot"},", ",{"type":"strikethrough","text":"not that"}]},
		{"type":"list","items":[
			{"label":"1.","type":"1","blocks":[{"type":"paragraph","text":"Dig"},
				{"type":"list","items":[{"label":"•","has_checkbox":true,"is_checked":true,"blocks":[{"type":"paragraph","text":"deep"}]}]}]},
			{"label":"2.","blocks":[{"type":"paragraph","text":"Sow"}]}]},
		{"type":"table","cells":[[{"text":"a"},{"text":"b"}],[{},{"text":"2"}]],"caption":"Yield"},
		{"type":"blockquote","blocks":[{"type":"paragraph","text":"one\ntwo"}],"credit":"Ann"},
		{"type":"pre","language":"go","text":"x := 1"},
		{"type":"details","summary":"More","blocks":[{"type":"mathematical_expression","expression":"e=mc^2"}]},
		{"type":"photo","photo":[{"file_id":"small"},{"file_id":"large"}],"caption":{"text":"A fig"}},
		{"type":"hologram","size":"huge","text":"Still read"}]}`
	const want = "## 😀 Plan\nSee this (https://a.test), ~~not that~~\n1. Dig\n  • [x] deep\n2. Sow\n| a | b |\n|  | 2 |\nYield\n" +
		"> one\n> two\n> Ann\n```go\nx := 1\n```\nMore\ne=mc^2\nA fig\nStill read"
	got, _ := handle(t, rich)
	if len(got) != 1 || !got[0].Mentioned {
		t.Fatalf("received %+v", got)
	}
	if diff := cmp.Diff(want, got[0].Text) + cmp.Diff([]bus.Attachment{{Ref: "large", Name: "photo.jpg"}}, got[0].Attachments); diff != "" {
		t.Error(diff)
	}
	if got, _ = handle(t, `"text":"why?","reply_to_message":{`+rich+`}`); !strings.Contains(got[0].Quote, "2. Sow") {
		t.Errorf("a reply quotes %q", got[0].Quote)
	}
	if got, _ = handle(t, `"forward_origin":{},`+rich); !strings.HasPrefix(got[0].Text, bus.Forwarded) || got[0].Mentioned {
		t.Errorf("a forward is %+v", got[0])
	}
}

func TestNoKindOfMessageVanishes(t *testing.T) {
	for _, fields := range []string{
		`"hologram":{}`, `"hologram":{},"forward_origin":{}`, `"rich_message":{"blocks":[{"type":"hologram"}]}`, `"rich_message":7`,
		`"hologram":{},"reply_to_message":{"photo":[{"file_id":"p"}]}`,
	} {
		if got, _ := handle(t, fields); len(got) != 1 || got[0].Text != "" || got[0].Attachments != nil {
			t.Errorf("%s: received %+v, want one message with no content", fields, got)
		}
	}
	for _, notice := range []string{"pinned_message", "forum_topic_created", "message_auto_delete_timer_changed"} {
		if got, log := handle(t, `"`+notice+`":{}`); len(got) != 0 || !strings.Contains(log, notice) {
			t.Errorf("%s: received %+v, and logged %q", notice, got, log)
		}
	}
}
