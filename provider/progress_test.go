package provider_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/provider"
)

const pingInterval = 7 * time.Second

// pingingVendor sends a piece at each pingInterval, and after the last one the keep-alive, for an hour or more.
func pingingVendor(t *testing.T, opts provider.Options, keepAlive string, pieces ...string) nanoagent.LLMProvider {
	pieces = slices.Concat(pieces, slices.Repeat([]string{keepAlive}, 600))
	opts.HTTPClient = &http.Client{Transport: roundTripper(func(r *http.Request) (*http.Response, error) {
		return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(readFunc(func(p []byte) (int, error) {
			select {
			case <-time.After(pingInterval):
			case <-r.Context().Done():
				return 0, r.Context().Err()
			}
			if len(pieces) == 0 || pieces[0] == "" {
				return 0, io.EOF
			}
			n := copy(p, pieces[0])
			pieces = pieces[1:]
			return n, nil
		}))}, nil
	})}
	return must(t, "vllm/m", opts)
}

func TestKeepAlivesAreNoProgress(t *testing.T) {
	for _, c := range []struct {
		name      string
		protocol  provider.Protocol
		stream    bool
		keepAlive string
		content   []string
	}{
		{"comments", provider.Chat, true, ": ping\n\n", nil},
		{"comments after text", provider.Chat, true, ": ping\n\n", []string{sse(delta("'content':'a'"))}},
		{"comments where no stream was asked for", provider.Chat, false, ": ping\n\n", nil},
		{"empty deltas", provider.Chat, true, sse(delta("'content':''")), nil},
		{"the start of a call, again", provider.Chat, true, fragment{id: "a", name: "f"}.event(), []string{fragment{id: "a", name: "f"}.event()}},
		{"ping events", provider.Anthropic, true, "event: ping\n" + sse("{'type':'ping'}"), []string{sse(messageStart, textStart)}},
		{"status events", provider.Responses, true, sse("{'type':'response.in_progress','response':{}}"), nil},
		{"empty parts", provider.Gemini, true, sse(parts("{'text':''}", "")), nil},
		{"blank lines", provider.Chat, false, "\n", nil},
		{"spaces inside JSON", provider.Chat, false, " ", []string{`{"choices":`}},
	} {
		for setting, limit := range map[time.Duration]time.Duration{0: 20 * time.Minute, time.Minute: time.Minute} {
			synctest.Test(t, func(t *testing.T) {
				began := time.Now()
				_, err := chat(t, pingingVendor(t, provider.Options{Protocol: c.protocol, ReplyTimeout: setting}, c.keepAlive, c.content...), c.stream)
				want := limit + time.Duration(len(c.content))*pingInterval
				if !errors.Is(err, nanoagent.ErrCutStream) || time.Since(began) != want {
					t.Errorf("%s: got %v after %v, want a timeout after %v", c.name, err, time.Since(began), want)
				}
				expect(t, fmt.Sprint(err), "no content came for "+limit.String(), "Options.ReplyTimeout")
			})
		}
	}
}

func TestAReplyThatMakesProgressIsNotCut(t *testing.T) {
	for _, c := range []struct {
		name                   string
		protocol               provider.Protocol
		head, piece, ping, end string
	}{
		{"text", provider.Chat, ": ping\n", sse(delta("'content':'a'")), ": ping\n", sse(done)},
		{"reasoning", provider.Chat, ": ping\n", sse(delta("'reasoning':'a'")), ": ping\n", sse(done)},
		{
			"arguments", provider.Chat, sse(calls("{'index':0,'id':'1','function':{'name':'f','arguments':'{\\'n\\':'}}")),
			sse(calls("{'index':0,'function':{'arguments':'1'}}")), ": ping\n", sse(calls("{'index':0,'function':{'arguments':'}'}}"), done),
		},
		{"arguments on Responses", provider.Responses, ": ping\n", sse("{'type':'response.function_call_arguments.delta','delta':'1'}"), ": ping\n", sse(completed)},
		{"one JSON value", provider.Chat, js("{'choices':[{'message':{'content':'"), "a", " ", js("'}}]}")},
	} {
		synctest.Test(t, func(t *testing.T) {
			pieces := slices.Concat([]string{c.head}, slices.Repeat([]string{c.ping, c.ping, c.ping, c.piece}, 20), []string{c.end})
			p := pingingVendor(t, provider.Options{Protocol: c.protocol, ReplyTimeout: 6 * pingInterval}, "", pieces...)
			if _, err := chat(t, p, false); err != nil {
				t.Errorf("%s: %v", c.name, err)
			}
		})
	}
}

func TestTheConsumersTimeIsNotTheVendors(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		text := sse(delta("'content':'a'"))
		p := pingingVendor(t, provider.Options{ReplyTimeout: time.Minute}, "", text, ": ping\n", text, ": ping\n", sse(done))
		req := &nanoagent.Request{Messages: hello(), OnDelta: func(nanoagent.Delta) { time.Sleep(time.Hour) }}
		if _, err := p.Chat(t.Context(), req); err != nil {
			t.Error(err)
		}
	})
}

func TestALongerWaitCanBeAllowed(t *testing.T) {
	halfAnHourOfPings := slices.Repeat([]string{": ping\n"}, int(30*time.Minute/pingInterval))
	for _, opts := range []provider.Options{{ReplyTimeout: -1}, {IdleTimeout: time.Hour}, {IdleTimeout: -1}} {
		synctest.Test(t, func(t *testing.T) {
			p := pingingVendor(t, opts, "", append(halfAnHourOfPings, sse(delta("'content':'a'"), done))...)
			if _, err := chat(t, p, true); err != nil {
				t.Errorf("with the timeouts %v and %v: %v", opts.IdleTimeout, opts.ReplyTimeout, err)
			}
		})
	}
}
