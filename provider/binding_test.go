package provider_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/provider"
	"github.com/nanoagent/nanoagent/store/memstore"
)

// A signingServer signs its nth reply SIGn, and notes which signatures each request holds.
type signingServer struct {
	reply   string // with a %d for n
	refuses string // a signature that gets a 400
	seen    []string
}

func (s *signingServer) RoundTrip(r *http.Request) (*http.Response, error) {
	body, _ := io.ReadAll(r.Body)
	signatures := strings.Join(regexp.MustCompile(`SIG[^"]*`).FindAllString(string(body), -1), " ")
	s.seen = append(s.seen, signatures)
	status, reply := http.StatusOK, js(fmt.Sprintf(s.reply, len(s.seen)))
	if s.refuses != "" && strings.Contains(signatures, s.refuses) {
		status, reply = http.StatusBadRequest, js("{'error':{'message':'messages.1.content.0: Invalid `signature` in `thinking` block.'}}")
	}
	return &http.Response{StatusCode: status, Body: io.NopCloser(strings.NewReader(reply)), Request: r}, nil
}

func (s *signingServer) agent(t *testing.T, model string) *nanoagent.Agent {
	return &nanoagent.Agent{Provider: must(t, model, provider.Options{APIKey: testKey, HTTPClient: &http.Client{Transport: s}}), Store: new(memstore.Sessions)}
}

const signedMessage = "{'content':[{'type':'thinking','thinking':'r','signature':'SIG%d'},{'type':'text','text':'a'}],'stop_reason':'end_turn'}"

func TestThinkingGoesBackWhileItsPrefixHolds(t *testing.T) {
	signedChat := "{'choices':[{'message':{'content':'a','reasoning_details':[{'type':'reasoning.text','text':'r','signature':'SIG%d'}]}}]}"
	for _, c := range []struct{ model, reply, want string }{
		{"anthropic/claude-sonnet-5-5", signedMessage, "|SIG1||SIG3|SIG1 SIG2|SIG1 SIG2 SIG5|SIG1|SIG1 SIG7"},
		{"openrouter/anthropic/claude-sonnet-5.5", signedChat, "|SIG1||SIG3|SIG1 SIG2|SIG1 SIG2 SIG5|SIG1|SIG1 SIG7"},
		{"anthropic/us.anthropic.claude-haiku-5-5", signedMessage, "|SIG1||SIG3"},
		{"anthropic/claude-3-7-sonnet-latest", signedMessage, "|SIG1|SIG1 SIG2"},
		{"anthropic/claude-opus-4-8", signedMessage, "|SIG1|SIG1 SIG2|SIG1 SIG2 SIG3"}, // which binds nothing
	} {
		server := &signingServer{reply: c.reply}
		agent := server.agent(t, c.model)
		var history []nanoagent.Message
		for turn, instructions := range []string{"A", "A", "B", "B", "A", "A", "A", "A"}[:strings.Count(c.want, "|")+1] {
			if turn == 6 {
				history[2] = nanoagent.User("edited")
			}
			agent.Instructions, history = instructions, append(throughJSON(t, history), hello()...)
			res, err := agent.Run(t.Context(), history)
			if err != nil {
				t.Fatal(err)
			}
			history = append(history, res.Messages...)
		}
		if got := strings.Join(server.seen, "|"); got != c.want {
			t.Errorf("%s: sent %s, want %s", c.model, got, c.want)
		}
	}
}

func TestRefusedSignatureCostsOneRequest(t *testing.T) {
	image := nanoagent.User("look")
	image.Parts = append(image.Parts, nanoagent.File([]byte(png)))
	for _, stored := range []bool{false, true} {
		server := &signingServer{reply: signedMessage, refuses: "SIG1"}
		agent := server.agent(t, "anthropic/claude-sonnet-5-5")
		var history []nanoagent.Message
		for range 4 {
			run, input := agent.Run, append(history, image)
			if stored {
				run, input = agent.Session(nanoagent.Key{ID: "a"}).Run, input[len(history):]
			}
			res, err := run(t.Context(), input)
			if err != nil {
				t.Fatal(err)
			}
			history = append(append(history, image), res.Messages...)
		}
		if got, want := strings.Join(server.seen, "|"), "|SIG1||SIG3|SIG3 SIG4"; got != want {
			t.Errorf("stored=%v: sent %s, want %s", stored, got, want)
		}
	}
}

func TestGeminiGetsNothingAfterResults(t *testing.T) {
	call := nanoagent.NewToolCall("1", "f", "{}")
	result := nanoagent.ToolResult(call, "seen")
	result.Parts = append(result.Parts, nanoagent.File([]byte(png)))
	msgs := append(hello(), nanoagent.Assistant("", call), result, nanoagent.User("stop"))
	const image = "{'inlineData':{'mimeType':'image/png','data':'iVBORw0KGgo='}}"
	for model, want := range map[string]string{
		"gemini/gemini-3.8-flash": "'response':{'output':'seen'},'parts':[" + image + "]}}]},{'role':'user','parts':[{'text':'stop'}]}",
		"gemini/gemini-2.5-flash": "'response':{'output':'seen'}}}]},{'role':'user','parts':[{'text':'Attached to the result of f:'}," + image + ",{'text':'stop'}]}",
	} {
		server := new(stub)
		_, _ = server.provider(t, model, provider.Options{}).Chat(t.Context(), &nanoagent.Request{Messages: msgs})
		expect(t, server.body, want)
	}
}

func TestCutArgumentsCountAgainstTheBudget(t *testing.T) {
	args := `{\'text\':\'` + strings.Repeat("word ", 8000)
	for protocol, reply := range map[provider.Protocol]string{
		provider.Chat:      sse(calls("{'index':0,'id':'1','function':{'name':'f','arguments':'" + args + "'}}")),
		provider.Responses: sse(callAdded, "{'type':'response.function_call_arguments.delta','delta':'"+args+"'}"),
		provider.Anthropic: sse(messageStart, toolStart, "{'type':'content_block_delta','index':0,'delta':{'partial_json':'"+args+"'}}"),
	} {
		requests := 0
		server := &stub{reply: reply, wrap: func(r io.Reader) io.Reader { requests++; return r }}
		agent := &nanoagent.Agent{Provider: server.provider(t, "custom/m", provider.Options{Protocol: protocol}), Budget: &nanoagent.Budget{Tokens: 50_000}, Limits: nanoagent.Limits{RetryDelay: 1}}
		var err error
		for range 20 {
			for _, err = range agent.Stream(t.Context(), hello()) {
			}
		}
		if !errors.Is(err, nanoagent.ErrBudget) || requests != 4 {
			t.Errorf("%s: %d requests, then %v", protocol, requests, err)
		}
	}
}

func TestReasoningWithoutAnOpeningTagIsHeldBackOnceKnown(t *testing.T) {
	p := (&stub{reply: sse(delta("'content':'Hm.'"), delta("'content':'</think>Hi.'"), done)}).provider(t, "custom/m", provider.Options{})
	_, _ = chat(t, p, true)
	if resp, err := chat(t, p, true); err != nil || summary(resp) != "[Hm.] Hi. stop" {
		t.Errorf("got %v, %v", resp, err)
	}
}

func TestWhatOnlySomeVendorsWantInAHistory(t *testing.T) {
	call := nanoagent.NewToolCall("1", "f", "{}")
	for _, c := range []struct {
		model    string
		protocol provider.Protocol
		want     string
	}{
		{"deepseek/deepseek-flash", provider.Anthropic, "{'type':'thinking','signature':'','thinking':'r'}"},
		{"anthropic/claude-sonnet-5-5", provider.Anthropic, "!'thinking':'r'"},
		{"gemini/gemini-3.8-flash", provider.Chat, "'tool_call_id':'1','name':'f'"},
	} {
		reply := nanoagent.Assistant("", call)
		reply.Model, reply.Parts = c.model, append([]nanoagent.Part{{Kind: nanoagent.PartReasoning, Text: "r"}}, reply.Parts...)
		server := new(stub)
		_, _ = server.provider(t, c.model, provider.Options{Protocol: c.protocol}).Chat(t.Context(), &nanoagent.Request{Messages: append(hello(), reply, nanoagent.ToolResult(call, "ok"))})
		expect(t, server.body, c.want)
	}
}
