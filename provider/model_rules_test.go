package provider_test

import (
	"strings"
	"testing"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/provider"
	"github.com/nanoagent/nanoagent/provider/catalog"
)

// bodyFor returns what a model is sent for a request with one tool and these settings.
func bodyFor(t *testing.T, model string, opts provider.Options, settings nanoagent.Settings) string {
	t.Helper()
	s := &stub{}
	return sent(t, s, s.provider(t, model, opts), &nanoagent.Request{Messages: hello(), Tools: []nanoagent.ToolSpec{{Name: "f"}}, Settings: settings})
}

func TestDefaultModelsAreCurrent(t *testing.T) {
	for vendor, model := range map[string]string{
		"minimax": "MiniMax-M3.1-Flash", "volcengine": "doubao-seed-2-1-pro-260915", "deepseek": "deepseek-flash", "moonshot": "kimi-k3",
	} {
		expect(t, bodyFor(t, vendor, provider.Options{}, nanoagent.Settings{}), "'model':'"+model+"'")
	}
}

func TestDeepSeekFlashGetsImagesButNoDocuments(t *testing.T) {
	for _, model := range []string{"deepseek", "deepseek/deepseek-v4-flash"} {
		s := &stub{}
		parts := []nanoagent.Part{nanoagent.File([]byte(png)), nanoagent.File([]byte(pdf))}
		req := &nanoagent.Request{Messages: append(afterCall("", "1", parts...), nanoagent.Message{Role: nanoagent.RoleUser, Parts: parts})}
		expect(t, sent(t, s, s.provider(t, model, provider.Options{}), req), "data:image/png", "!data:application/pdf", "application/pdf file is left out", "'reasoning_content':''")
		if string(parts[1].Data) != pdf {
			t.Error("the caller's history was changed")
		}
	}
}

func TestAnEffortBecomesTheNearestThatTheModelTakes(t *testing.T) {
	asked := strings.Fields("none minimal low medium high xhigh max")
	for model, want := range map[string]string{
		"openai/gpt-6.2-sol":          "low low low medium high xhigh max",
		"azure/gpt-6-astra":           "low low low medium high xhigh max",
		"openai/gpt-6-luna":           "none low low medium high xhigh max",
		"openai/gpt-5.5":              "none low low medium high xhigh xhigh",
		"openai/gpt-5.1":              "none low low medium high high high",
		"openai/gpt-5-mini":           "minimal minimal low medium high high high",
		"openai/gpt-5-pro":            "high high high high high high high",
		"openai/gpt-5.4-pro":          "medium medium medium medium high xhigh xhigh",
		"openai/gpt-5.3-codex":        "low low low medium high xhigh xhigh",
		"openai/o3":                   "low low low medium high high high",
		"gemini/gemini-3.8-flash":     "low low low medium high high high",
		"gemini/gemini-3.5-flash":     "low minimal low medium high high high",
		"gemini/gemini-3-pro-preview": "low low low high high high high",
		"groq/openai/gpt-oss-120b":    "low low low medium high high high",
		"cerebras/gpt-oss-120b":       "low low low medium high high high",
		"ollama/gpt-oss:20b":          "low low low medium high high high",
		"mistral":                     "none none high high high high high",
		"moonshot/kimi-k3.1-pro":      "low low low high high max max",
		"moonshot":                    "low low low high high max max",
		"zhipu/glm-5.3":               "low low low high high max max",
		"minimax":                     "low low low medium high xhigh max",
		"xai":                         "none low low medium high xhigh xhigh",
		"anthropic":                   "low low low medium high xhigh max",
		"custom/unheard-of":           "none minimal low medium high xhigh max",
	} {
		for i, effort := range strings.Fields(want) {
			body := strings.ToLower(bodyFor(t, model, provider.Options{}, nanoagent.Settings{ReasoningEffort: asked[i]}))
			if !strings.Contains(body, `effort":"`+effort+`"`) && !strings.Contains(body, `level":"`+effort+`"`) {
				t.Errorf("%s was asked for %s: want %s in %s", model, asked[i], effort, body)
			}
		}
	}
}

func TestThinkingSwitchesAndToolChoices(t *testing.T) {
	for _, c := range []struct {
		model, effort, choice string
		want                  []string
	}{
		{"zhipu/glm-4.7", "high", "f", []string{"'thinking':{'type':'enabled'}", "!reasoning_effort", "'tool_choice':'auto'"}},
		{"zhipu/glm-4.7", "none", "required", []string{"'thinking':{'type':'disabled'}", "!reasoning_effort", "'tool_choice':'auto'"}},
		{"zhipu/glm-4.7", "", "none", []string{"!thinking", "!tool"}},
		{"minimax", "", "none", []string{"!tool"}},
		{"moonshot/kimi-k3.1-pro", "none", "f", []string{"!thinking", "'reasoning_effort':'low'", "'tool_choice':'auto'"}},
		{"moonshot/kimi-k3.1-pro", "", "f", []string{"!thinking", "!reasoning_effort", "'tool_choice':'auto'"}},
		{"moonshot/kimi-k2.7-code", "none", "required", []string{"'thinking':{'type':'enabled'}", "!reasoning_effort", "'tool_choice':'auto'"}},
		{"moonshot/kimi-k2.6", "none", "required", []string{"'thinking':{'type':'disabled'}", "'tool_choice':'required'"}},
		{"openai/gpt-6.2-sol", "ultra", "", []string{"'effort':'ultra'"}},
		{"openai/gpt-6.2-sol", "", "", []string{"!effort"}},
	} {
		expect(t, bodyFor(t, c.model, provider.Options{}, nanoagent.Settings{ReasoningEffort: c.effort, ToolChoice: c.choice}), c.want...)
	}
}

func TestOwnRowListsEfforts(t *testing.T) {
	opts := provider.Options{Spec: &provider.Spec{Name: "acme", BaseURL: "https://acme.test", Families: []catalog.Family{
		{Match: "big* gpt-oss*", Efforts: "medium max"},
		{Match: "small:8b", Set: catalog.AlwaysThinks},
	}}}
	for model, want := range map[string]string{"big-2": "medium", "gpt-oss-120b": "medium", "small:8b": "low", "small:70b": "none"} {
		expect(t, bodyFor(t, model, opts, nanoagent.Settings{ReasoningEffort: "none"}), "'reasoning_effort':'"+want+"'")
	}
}

func TestCloudNamesAreSentAsGivenUnderTheModelsRules(t *testing.T) {
	body := bodyFor(t, "anthropic/us.anthropic.claude-sonnet-5-5", provider.Options{}, nanoagent.Settings{Temperature: new(0.5), ReasoningEffort: "high"})
	expect(t, body, "'model':'us.anthropic.claude-sonnet-5-5'", "!temperature", "'type':'adaptive'")
	expect(t, bodyFor(t, "anthropic/us.anthropic.claude-sonnet-5-5", provider.Options{}, nanoagent.Settings{Temperature: new(0.5)}), "!temperature")
}
