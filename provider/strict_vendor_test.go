package provider_test

import (
	"strings"
	"testing"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/provider"
	"github.com/nanoagent/nanoagent/providertest"
)

// The fake vendor's rules and the providers' table were written apart, so each checks the other.
func TestNoSettingIsRejected(t *testing.T) {
	models := strings.Fields(`openai/gpt-4.1 openai/o3 openai/gpt-5 openai/gpt-5.1 openai/gpt-5.4-mini openai/gpt-5.6-terra
		openai/gpt-6-astra openai/gpt-6-sol azure/gpt-6.2-sol azure/gpt-5.5
		anthropic/claude-3-7-sonnet-latest anthropic/claude-haiku-4-5 anthropic/claude-opus-4-5 anthropic/claude-sonnet-4-6
		anthropic/claude-opus-4-7 anthropic/claude-fable-5 anthropic/claude-fable-5-1 anthropic/claude-haiku-5-5 anthropic/us.anthropic.claude-opus-5-5
		gemini/gemini-2.5-flash gemini/gemini-2.5-pro gemini/gemini-3-pro-preview gemini/gemini-3.1-pro-preview gemini/gemini-3.5-flash-lite
		moonshot/kimi-k2.7-code moonshot/kimi-k3.1-pro mistral/mistral-small-latest deepseek/deepseek-reasoner`)
	for _, spec := range provider.Specs() {
		if spec.DefaultModel != "" {
			models = append(models, spec.Name)
		}
	}
	tools := []nanoagent.ToolSpec{{Name: "ping"}}
	for _, model := range models {
		t.Run(model, func(t *testing.T) {
			server := providertest.NewServerFunc(t, providertest.Reply("Hello."))
			p := must(t, model, provider.Options{BaseURL: server.URL, APIKey: testKey})
			for _, effort := range []string{"", "none", "minimal", "low", "medium", "high", "xhigh", "max"} {
				for _, choice := range []string{"", "none", "required", "ping"} {
					settings := nanoagent.Settings{ReasoningEffort: effort, ToolChoice: choice, Temperature: new(0.3), MaxTokens: 2000}
					if _, err := p.Chat(t.Context(), &nanoagent.Request{Messages: hello(), Tools: tools, Settings: settings}); err != nil {
						t.Fatalf("with the effort %q and the choice %q: %v", effort, choice, err)
					}
				}
			}
			expectNoRejection(t, server, 1)
		})
	}
}

// expectNoRejection allows only this many rejections of tools over Chat Completions. At
// an address that it does not know, a provider needs one to learn that Responses is served.
func expectNoRejection(t *testing.T, server *providertest.Server, probes int) {
	t.Helper()
	for _, r := range server.Requests() {
		if probes > 0 && strings.Contains(r.Rejection, "use /v1/responses") {
			probes--
		} else if r.Rejection != "" {
			t.Errorf("a request was rejected: %s", r.Rejection)
		}
	}
}
