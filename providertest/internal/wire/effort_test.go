package wire

import (
	"slices"
	"strings"
	"testing"
)

// plainChat is the Chat sample with nothing that any of these models refuses.
var plainChat = chat.with(`"temperature":0.5,"max_tokens":9,`, "").with("c1", "abcdefghi").with("c1", "abcdefghi").
	with(`"content":null`, `"content":null,"reasoning_content":""`)

func TestEffortsThatAModelLacks(t *testing.T) {
	onChat := func(effort string) sample {
		return plainChat.with(`"tools":`, `"unused":`).plus(`"reasoning_effort":"` + effort + `"`)
	}
	onResponses := func(effort string) sample { return responses.plus(`"reasoning":{"effort":"` + effort + `"}`) }
	onMessages := func(effort string) sample {
		return anthropic.with(`"thinking":{"type":"enabled","budget_tokens":1024}`, `"output_config":{"effort":"`+effort+`"}`)
	}
	onGemini := func(effort string) sample { return gemini.with("LOW", strings.ToUpper(effort)) }
	const claudeEfforts, geminiEfforts = "low medium high xhigh max", "minimal low medium high"

	for _, c := range []struct {
		with                       func(effort string) sample
		tried, model, takes, words string
	}{
		{onResponses, openAIEfforts, "gpt-6.2-sol", "low medium high xhigh max", "with the 'gpt-6.2-sol' model. Supported values are: 'low', 'medium', 'high', 'xhigh', and 'max'."},
		{onChat, openAIEfforts, "gpt-6.2-sol", "low medium high xhigh", "Unsupported value: 'reasoning_effort' does not support"},
		{onResponses, openAIEfforts, "gpt-6-sol", "none low medium high xhigh max", "Unsupported value"},
		{onResponses, openAIEfforts, "gpt-5.4-mini", "none low medium high xhigh", "Unsupported value"},
		{onResponses, openAIEfforts, "gpt-5-mini", "minimal low medium high", "Unsupported value"},
		{onResponses, openAIEfforts, "o3", "low medium high", "Unsupported value"},
		{onResponses, openAIEfforts, "gpt-4.1", "", "Unsupported parameter: 'reasoning.effort'"},
		{onChat, openAIEfforts, "openai/gpt-oss-120b", "low medium high", "must be one of `low`, `medium`, or `high`"},
		{onChat, openAIEfforts, "mistral-medium-latest", "none high", "Must be one of (<ReasoningEffort.none"},
		{onChat, openAIEfforts, "glm-4.7", "", "Unsupported parameter"},
		{onChat, openAIEfforts, "kimi-k3.1-pro", "low high max", "Unsupported value"},
		{onChat, openAIEfforts, "openai/gpt-6.2-sol", openAIEfforts, ""},
		{onChat, openAIEfforts, "my-model", openAIEfforts, ""},
		{onGemini, geminiEfforts, "gemini-3.8-flash", "low medium high", "Thinking level MINIMAL is not supported for this model."},
		{onGemini, geminiEfforts, "gemini-3.1-flash-lite", geminiEfforts, ""},
		{onGemini, geminiEfforts, "gemini-3-pro-preview", "low high", "Thinking level"},
		{onMessages, claudeEfforts, "claude-sonnet-5-5", claudeEfforts, ""},
		{onMessages, claudeEfforts, "claude-sonnet-4-6", "low medium high max", "does not support effort level 'xhigh'"},
		{onMessages, claudeEfforts, "claude-haiku-4-5", "", "does not support the effort parameter"},
	} {
		for effort := range strings.FieldsSeq(c.tried) {
			c.with(effort).on(c.model).expect(t, pick(slices.Contains(strings.Fields(c.takes), effort), "", c.words))
		}
	}
}

func TestToolsOverChat(t *testing.T) {
	const refusal = "in /v1/chat/completions. To use function tools, use /v1/responses"
	low, none := plainChat.plus(`"reasoning_effort":"low"`), plainChat.plus(`"reasoning_effort":"none"`)
	plainChat.on("gpt-6.2-sol").expect(t, "Function tools with reasoning_effort are not supported for gpt-6.2-sol "+refusal)
	plainChat.on("gpt-5.6-terra").expect(t, refusal)
	none.on("gpt-5.6-terra").expect(t, "")
	none.on("gpt-6.2-sol").expect(t, "does not support 'none'")
	plainChat.on("gpt-5.4").expect(t, "")
	low.on("gpt-5.4").expect(t, refusal)
	low.on("gpt-5").expect(t, "")
	low.on("openai/gpt-6.2-sol").expect(t, "")

	required, named := plainChat.plus(`"tool_choice":"required"`), plainChat.plus(`"tool_choice":{"type":"function","function":{"name":"f"}}`)
	required.on("glm-4.7").expect(t, "Tool choice must be auto")
	required.on("kimi-k3.1-pro").expect(t, "")
	named.on("kimi-k3.1-pro").expect(t, "incompatible with thinking enabled")
	plainChat.plus(`"thinking":{"type":"disabled"}`).on("kimi-k3.1-pro").expect(t, "only type=enabled is allowed")
	chat.plus(`"thinking":{"type":"enabled"}`).on("glm-4.7").expect(t, "")
}
