package provider_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"
	"strings"
	"sync"
	"testing"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/provider"
)

const toolsNeedResponses = "Function tools with reasoning_effort are not supported for this model in /v1/chat/completions. " +
	"To use function tools, use /v1/responses or set reasoning_effort to 'none'."

// A verdict is a status and a body. The zero value lets a picky server accept the request.
type verdict struct {
	status int
	body   string
}

func refuse(message string) verdict {
	return verdict{400, fmt.Sprintf(`{"error":{"message":%q,"type":"invalid_request_error"}}`, message)}
}

// A picky server answers in memory, in the protocol of the path, unless its judge refuses the request.
type picky struct {
	judge func(endpoint, body string) verdict

	mu                sync.Mutex
	endpoints, bodies []string
}

func (s *picky) RoundTrip(r *http.Request) (*http.Response, error) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return nil, err
	}
	endpoint := strings.Replace(path.Base(r.URL.Path), "completions", "chat", 1)
	s.mu.Lock()
	s.endpoints, s.bodies = append(s.endpoints, endpoint), append(s.bodies, string(body))
	s.mu.Unlock()
	a := s.judge(endpoint, string(body))
	switch {
	case a.status != 0:
	case endpoint == "chat":
		a = verdict{200, js("{'choices':[{'message':{'reasoning_content':'OVER CHAT','content':'ok'},'finish_reason':'stop'}]}")}
	case endpoint == "responses":
		a = verdict{200, js("{'output':[{'type':'reasoning','id':'rs','summary':[],'encrypted_content':'OVER RESPONSES'},{'type':'message','id':'m','content':[{'text':'ok'}]}]}")}
	case endpoint == "messages":
		a = verdict{200, js("{'content':[{'type':'text','text':'ok'}],'stop_reason':'end_turn'}")}
	default:
		a = verdict{200, js("{'candidates':[{'content':{'parts':[{'text':'ok'}]},'finishReason':'STOP'}]}")}
	}
	return &http.Response{StatusCode: a.status, Body: io.NopCloser(strings.NewReader(a.body)), ContentLength: -1, Request: r}, nil
}

func (s *picky) provider(t *testing.T, model string, opts provider.Options) nanoagent.LLMProvider {
	t.Helper()
	opts.HTTPClient, opts.APIKey = &http.Client{Transport: s}, testKey
	if opts.Getenv == nil {
		opts.Getenv = env("OPENAI_BASE_URL=https://proxy.test/v1", "CUSTOM_BASE_URL=https://proxy.test/v1", "AZURE_OPENAI_ENDPOINT=https://azure.test")
	}
	return must(t, model, opts)
}

// visited returns the endpoints that were called since it was last asked.
func (s *picky) visited() string {
	visited := strings.Join(s.endpoints, " ")
	s.endpoints = nil
	return visited
}

func (s *picky) last() string { return s.bodies[len(s.bodies)-1] }

// reasoningModel judges as a server does whose model takes tools over Chat only with the effort "none".
func reasoningModel(overResponses verdict) func(endpoint, body string) verdict {
	return func(endpoint, body string) verdict {
		switch {
		case endpoint == "responses":
			return overResponses
		case strings.Contains(body, `"tools"`) && !strings.Contains(body, `"reasoning_effort":"none"`):
			return refuse(toolsNeedResponses)
		default:
			return verdict{}
		}
	}
}

// onlyChat judges as a proxy does that takes anything over Chat.
func onlyChat(overResponses verdict) func(endpoint, body string) verdict {
	return func(endpoint, _ string) verdict {
		if endpoint == "responses" {
			return overResponses
		}
		return verdict{}
	}
}

func withTool(effort string) *nanoagent.Request {
	return &nanoagent.Request{Messages: hello(), Tools: []nanoagent.ToolSpec{{Name: "f"}}, Settings: nanoagent.Settings{ReasoningEffort: effort}}
}

func TestTheProtocolIsLearnedOnce(t *testing.T) {
	notFound := verdict{404, "404 page not found"}
	onlyResponses := func(refusal verdict) func(string, string) verdict {
		return func(endpoint, _ string) verdict {
			if endpoint == "chat" {
				return refusal
			}
			return verdict{}
		}
	}
	for _, c := range []struct {
		name, model  string
		judge        func(endpoint, body string) verdict
		first, later string
		effort       string
	}{
		{"Azure", "azure/gpt-6.2-sol", reasoningModel(verdict{}), "responses", "responses", "high"},
		{"a deployment that hides its model", "azure/production", reasoningModel(verdict{}), "chat responses", "responses", "high"},
		{"a proxy", "openai/gpt-6.2-sol", reasoningModel(verdict{}), "chat responses", "responses", "high"},
		{"a proxy's alias", "custom/smart", reasoningModel(verdict{}), "chat responses", "responses", "high"},
		{"a proxy that wraps the refusal", "openai", onlyResponses(verdict{500, refuse("upstream: " + toolsNeedResponses).body}), "chat responses", "responses", "high"},
		{"a refusal inside a stream", "openai", onlyResponses(verdict{200, "data: " + refuse(toolsNeedResponses).body + "\n\n"}), "chat responses", "responses", "high"},
		{"a model without Chat", "openai/gpt-5.4", onlyResponses(refuse(`model "gpt-5.4" is not accessible via the /chat/completions endpoint`)), "chat responses", "responses", "high"},
		{"a deployment without Chat", "azure/coder", onlyResponses(refuse("The chatCompletion operation does not work with the specified model, gpt-5-codex.")), "chat responses", "responses", "high"},
		{"a proxy with only Chat", "openai/gpt-6.2-sol", onlyChat(notFound), "chat", "chat", "high"},
		{"Azure behind a gateway with only Chat", "azure/gpt-6.2-sol", onlyChat(notFound), "responses chat", "chat", "high"},
		{"a gateway that forbids Responses", "azure/gpt-6.2-sol", onlyChat(verdict{403, "forbidden"}), "responses chat", "chat", "high"},
		{"a gateway that shows its front page", "azure/gpt-6.2-sol", onlyChat(verdict{200, "<html>Welcome</html>"}), "responses chat", "chat", "high"},
		{"a gateway that cannot convert", "azure/gpt-6.2-sol", onlyChat(verdict{500, refuse("not implemented").body}), "responses chat", "chat", "high"},
		{"only Chat, and a model that can stop thinking", "openai/gpt-6-luna", reasoningModel(notFound), "chat responses chat", "chat", "none"},
		{"the same on Azure", "azure/gpt-6-luna", reasoningModel(notFound), "responses chat chat", "chat", "none"},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := &picky{judge: c.judge}
			p := s.provider(t, c.model, provider.Options{})
			for _, want := range []string{c.first, c.later, c.later} {
				resp, err := p.Chat(t.Context(), withTool("high"))
				if got := s.visited(); err != nil || resp.Message.Text() != "ok" || got != want {
					t.Fatalf("got %q and %v, want %q", got, err, want)
				}
				expect(t, s.last(), "effort':'"+c.effort+"'")
			}
		})
	}
}

func TestANamedProtocolNeverChanges(t *testing.T) {
	for name, opts := range map[string]provider.Options{
		"in the options": {Protocol: provider.Chat},
		"in the row":     {Spec: &provider.Spec{Name: "azure", BaseURL: "https://acme.test", Protocol: provider.Chat}},
		"in the address": {BaseURL: "https://azure.test/openai/v1/chat/completions"},
	} {
		s := &picky{judge: reasoningModel(verdict{})}
		_, err := s.provider(t, "azure/gpt-6.2-sol", opts).Chat(t.Context(), withTool(""))
		if got := s.visited(); got != "chat" || !errors.Is(err, nanoagent.ErrBadRequest) {
			t.Errorf("%s: got %q and %v", name, got, err)
		}
		expect(t, fmt.Sprint(err), "needs the protocol 'responses'")
	}
	for model, opts := range map[string]provider.Options{"azure/gpt-6.2-sol": {Protocol: provider.Responses}, "openai": {Getenv: env()}} {
		s := &picky{judge: onlyChat(verdict{404, "not found"})}
		if _, err := s.provider(t, model, opts).Chat(t.Context(), withTool("")); err == nil || s.visited() != "responses" {
			t.Errorf("%s left Responses: %v", model, err)
		}
	}
}

func TestAServerWithNoWayToTakeToolsIsExplainedAndAskedAgain(t *testing.T) {
	s := &picky{judge: reasoningModel(verdict{404, "not found"})}
	p := s.provider(t, "openai/gpt-6.2-sol", provider.Options{})
	_, err := p.Chat(t.Context(), withTool(""))
	expect(t, fmt.Sprint(err, " after ", s.visited(), "."), "Function tools", "has no /responses either", "after chat responses.")

	s.judge = reasoningModel(verdict{})
	if _, err := p.Chat(t.Context(), withTool("")); err != nil {
		t.Errorf("once the proxy has Responses: %v", err)
	}
}

func TestAnOutageDoesNotCostTheReasoning(t *testing.T) {
	for _, model := range []string{"azure/gpt-6-luna", "azure/production"} {
		s := &picky{}
		p := s.provider(t, model, provider.Options{})
		for _, overResponses := range []verdict{{503, "busy"}, {429, "slow down"}, {}, {404, "not found"}, {}} {
			s.judge = reasoningModel(overResponses)
			if _, err := p.Chat(t.Context(), withTool("high")); (err == nil) != (overResponses.status == 0) {
				t.Errorf("%s after %v: %v", model, overResponses, err)
			}
			expect(t, s.last(), "'reasoning':{'effort':'high'")
		}
	}
}

func TestReasoningStaysWithItsProtocolAcrossAChange(t *testing.T) {
	s := &picky{judge: reasoningModel(verdict{})}
	p := s.provider(t, "azure/production", provider.Options{})
	req := &nanoagent.Request{Messages: afterCall("azure/production", "call_1", nanoagent.Text("done")), Cache: &sync.Map{}}
	turn := func(want ...string) {
		t.Helper()
		resp, err := p.Chat(t.Context(), req)
		if err != nil {
			t.Fatal(err)
		}
		expect(t, s.last(), want...)
		req.Messages = throughJSON(t, append(req.Messages, resp.Message, nanoagent.User("more")))
	}
	turn("'messages'")
	req.Tools = withTool("").Tools
	turn("'function_call_output'", "!OVER CHAT", "!private")
	turn("OVER RESPONSES", "!OVER CHAT")

	p = s.provider(t, "azure/production", provider.Options{}) // as after a restart
	turn("OVER RESPONSES", "!OVER CHAT")
	expect(t, s.bodies[len(s.bodies)-2], "'messages'", "!OVER RESPONSES")
}

func TestConcurrentCallsShareWhatWasLearned(t *testing.T) {
	s := &picky{judge: reasoningModel(verdict{})}
	p := s.provider(t, "openai", provider.Options{})
	var calls sync.WaitGroup
	for range 16 {
		calls.Go(func() {
			if _, err := p.Chat(t.Context(), withTool("")); err != nil {
				t.Error(err)
			}
		})
	}
	calls.Wait()
	s.visited()
	if _, err := p.Chat(t.Context(), withTool("")); err != nil || s.visited() != "responses" {
		t.Errorf("a later call did not go straight to Responses: %v", err)
	}
}

func TestOwnFieldsStartOnChatAndFollowAChange(t *testing.T) {
	s := &picky{judge: reasoningModel(verdict{})}
	opts := provider.Options{Body: map[string]json.RawMessage{"user": []byte(`"bob"`)}}
	if _, err := s.provider(t, "azure/gpt-6.2-sol", opts).Chat(t.Context(), withTool("")); err != nil || s.visited() != "chat responses" {
		t.Fatal(err, s.bodies)
	}
	expect(t, s.last(), "'user':'bob'")
}
