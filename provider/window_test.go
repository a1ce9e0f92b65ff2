package provider_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/provider"
	"github.com/nanoagent/nanoagent/store/memstore"
)

// A cuttingServer has a window of 4,096 tokens of four bytes. As Ollama does, it drops the
// oldest messages until the rest fit, halves a prompt that still does not, and reports no error.
type cuttingServer struct{ requests, cuts int }

func (s *cuttingServer) RoundTrip(r *http.Request) (*http.Response, error) {
	var body struct{ Messages []struct{ Content string } }
	if err := json.NewDecoder(r.Body).Decode(&body); err != nil {
		return nil, err
	}
	msgs, answer := body.Messages, "Noted."
	if strings.Contains(msgs[len(msgs)-1].Content, "being shortened") {
		answer = `{"summary":"We talked."}`
	}
	count := func() (n int) {
		for _, m := range msgs {
			n += 4 + len(m.Content)/4
		}
		return n
	}
	if s.requests++; count() > 4096 {
		s.cuts, answer = s.cuts+1, "I saw only part of that."
	}
	for count() > 4096 && len(msgs) > 1 {
		msgs = msgs[1:]
	}
	tokens := count()
	if tokens > 4096 {
		tokens = 2050
	}
	reply := fmt.Sprintf(`{"choices":[{"message":{"content":%q}}],"usage":{"prompt_tokens":%d,"completion_tokens":3}}`, answer, tokens)
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(reply)), Request: r}, nil
}

func prose(bytes int) []nanoagent.Message {
	return []nanoagent.Message{nanoagent.User(strings.Repeat("The tide is high at noon. ", bytes/26))}
}

func TestSessionKeepsInsideAWindowThatTheServerHides(t *testing.T) {
	for _, size := range []int{700, 2000, 5000} {
		server := new(cuttingServer)
		agent := &nanoagent.Agent{Provider: must(t, "ollama/qwen3", provider.Options{HTTPClient: &http.Client{Transport: server}}), Store: new(memstore.Sessions)}
		for turn := range 80 {
			if res, err := agent.Session(nanoagent.Key{ID: "a"}).Run(t.Context(), prose(size)); err != nil || res.Text() != "Noted." {
				t.Fatalf("messages of %d bytes, turn %d: got %q, %v", size, turn, res.Text(), err)
			}
		}
		if server.cuts < 1 || server.cuts > 3 {
			t.Errorf("messages of %d bytes: %d of %d requests were cut", size, server.cuts, server.requests)
		}
	}
}

func TestCutPromptIsAnOverflow(t *testing.T) {
	agent := &nanoagent.Agent{Provider: must(t, "ollama/qwen3", provider.Options{HTTPClient: &http.Client{Transport: new(cuttingServer)}})}
	_, err := agent.Run(t.Context(), prose(17_000))
	if !errors.Is(err, nanoagent.ErrContextFull) {
		t.Fatal(err)
	}
	expect(t, err.Error(), "only 2050 tokens", "OLLAMA_CONTEXT_LENGTH")
}

func TestLowCountAloneIsNoCut(t *testing.T) {
	for _, c := range []struct {
		model  string
		tokens int
		msgs   []nanoagent.Message
	}{
		{"ollama/m", 0, prose(50_000)},
		{"ollama/m", 12, prose(50_000)}, // the rest was cached
		{"ollama/m", 1100, []nanoagent.Message{nanoagent.User(strings.Repeat("| "+strings.Repeat("-", 99)+"\n", 500))}},
		{"deepseek/deepseek-flash", 2050, prose(50_000)},
		{"custom/claude-sonnet-5-5", 2050, prose(50_000)},
	} {
		server := &stub{reply: fmt.Sprintf(`{"choices":[{"message":{"content":"a"}}],"usage":{"prompt_tokens":%d}}`, c.tokens)}
		if _, err := server.provider(t, c.model, provider.Options{}).Chat(t.Context(), &nanoagent.Request{Messages: c.msgs}); err != nil {
			t.Errorf("%s, %d tokens: %v", c.model, c.tokens, err)
		}
	}
}
