package discord

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/bwmarrin/discordgo"

	"github.com/nanoagent/nanoagent/assistant/channel/channeltest"
)

const serverRoles = `[{"id":"50","tags":{"bot_id":"77"}},{"id":"51","tags":{"bot_id":"78"}},{"id":"52","tags":{"premium_subscriber":null}}]`

type loggingHost struct {
	channeltest.Host
	log strings.Builder
}

func (h *loggingHost) Logger() *slog.Logger { return slog.New(slog.NewTextHandler(&h.log, nil)) }

// resumed returns a listener that has seen no event yet, and counts its requests for roles.
func resumed(t *testing.T, status int) (*listener, *loggingHost, *atomic.Int32) {
	host, requests := &loggingHost{}, new(atomic.Int32)
	srv := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if requests.Add(1); r.URL.Path != "/api/v9/guilds/8/roles" {
			t.Errorf("a request for %s", r.URL)
		}
		http.Error(w, serverRoles, status)
	}))
	t.Cleanup(srv.Close)
	c, err := New(Options{Token: token, BaseURL: srv.URL, HTTPClient: srv.Client()})
	if err != nil {
		t.Fatal(err)
	}
	return &listener{Channel: c, host: host, state: state{Self: "77", Chats: map[string]cursor{}}, botOfRole: map[string]string{}}, host, requests
}

func mentionOf(role string) *discordgo.Event {
	return &discordgo.Event{Type: "MESSAGE_CREATE", RawData: fmt.Appendf(nil,
		`{"id":"3","channel_id":"9","guild_id":"8","author":{"id":"1"},"content":"<@&%s> /new","mention_roles":[%[1]q]}`, role)}
}

func TestOnlyTheBotsOwnRoleIsAMention(t *testing.T) {
	for _, announced := range []bool{false, true} {
		l, host, requests := resumed(t, http.StatusOK)
		events := []*discordgo.Event{mentionOf("50"), mentionOf("51"), mentionOf("52")}
		if announced {
			events = append([]*discordgo.Event{{Type: "GUILD_CREATE", RawData: []byte(`{"id":"8","roles":` + serverRoles + `}`)}}, events...)
		}
		for _, e := range events {
			if err := l.dispatch(t.Context(), e); err != nil {
				t.Fatal(err)
			}
		}
		if got := host.Await(t, 3); !got[0].Mentioned || got[0].Text != "/new" || got[1].Mentioned || got[2].Mentioned {
			t.Errorf("received %+v", got)
		}
		if n := requests.Load(); announced && n != 0 || !announced && n != 1 {
			t.Errorf("the roles were fetched %d times; announced: %v", n, announced)
		}
	}
}

func TestAMessageWaitsOutAnOutageOfRolesButNotARefusal(t *testing.T) {
	for status, waits := range map[int]bool{http.StatusServiceUnavailable: true, http.StatusForbidden: false} {
		l, host, _ := resumed(t, status)
		if err := l.dispatch(t.Context(), mentionOf("50")); (err != nil) != waits || (len(host.Await(t, 0)) == 0) != waits {
			t.Errorf("after %d: %v", status, err)
		}
	}
}

func TestNoKindOfMessageVanishes(t *testing.T) {
	l, host, _ := resumed(t, http.StatusOK)
	for _, e := range []*discordgo.Event{
		{Type: "MESSAGE_CREATE", RawData: []byte(`{"id":"3","channel_id":"9","author":{"id":"1"},"type":99}`)},
		{Type: "INTERACTION_CREATE", RawData: []byte(`{"id":"4","channel_id":"9","type":2}`)},
		{Type: "MESSAGE_CREATE", RawData: []byte(`{"id":"5","channel_id":"9","author":{"id":"1"},"message_snapshots":[{"message":{"poll":{}}}]}`)},
	} {
		if err := l.dispatch(t.Context(), e); err != nil {
			t.Fatal(err)
		}
	}
	if log, got := host.log.String(), host.Await(t, 1); !strings.Contains(log, "type=99") || !strings.Contains(log, "type=2") || got[0].Text != "" {
		t.Errorf("logged %q, and received %+v", log, got)
	}
}
