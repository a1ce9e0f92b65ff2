package provider_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/provider"
)

// A refusedSetting is something that a real server is reported to refuse, in that server's words.
type refusedSetting struct {
	name, model string
	req         nanoagent.Request
	offence     string // the server refuses a body that holds this, or lacks it if it starts with "!"
	message     string
	refusals    int // 0 if the table foresees it
	want        []string
}

func asking(s nanoagent.Settings) nanoagent.Request {
	return nanoagent.Request{Instructions: "Be brief.", Messages: hello(), Tools: []nanoagent.ToolSpec{{Name: "f"}, {Name: "g"}}, Settings: s}
}

func withEffort(effort string) nanoagent.Request {
	return asking(nanoagent.Settings{ReasoningEffort: effort})
}

func (c refusedSetting) server() *picky {
	return &picky{judge: func(_, body string) verdict {
		if piece, lacking := strings.CutPrefix(c.offence, "!"); strings.Contains(body, js(piece)) != lacking {
			return refuse(c.message)
		}
		return verdict{}
	}}
}

// run checks that the request succeeds, and that only the first call pays for a refusal.
func (c refusedSetting) run(t *testing.T) {
	s := c.server()
	model, protocol, _ := strings.Cut(c.model, " ")
	p := s.provider(t, model, provider.Options{Protocol: provider.Protocol(protocol)})
	for calls := 1; calls <= 2; calls++ {
		if _, err := p.Chat(t.Context(), &c.req); err != nil || len(s.bodies) != calls+c.refusals {
			t.Fatalf("%d calls made %d requests: %v", calls, len(s.bodies), err)
		}
		expect(t, s.last(), c.want...)
	}
}

func TestRefusedSettings(t *testing.T) {
	warm, limited := asking(nanoagent.Settings{Temperature: new(0.1)}), asking(nanoagent.Settings{MaxTokens: 32000})
	required, named := asking(nanoagent.Settings{ToolChoice: "required"}), asking(nanoagent.Settings{ToolChoice: "g"})
	plain, streamed := asking(nanoagent.Settings{}), asking(nanoagent.Settings{})
	streamed.OnDelta = func(nanoagent.Delta) {}
	const (
		fixedTemperature = "Unsupported value: 'temperature' does not support 0.1 with this model. Only the default (1) value is supported."
		oldLimit         = "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."
		extraOptions     = "[{'type': 'extra_forbidden', 'loc': ('body', 'stream_options'), 'msg': 'Extra inputs are not permitted'}]"
		needsStream      = "parameter.enable_thinking must be set to false for non-streaming calls"
		forcedThinking   = "The tool_choice parameter does not support being set to required or object in thinking mode"
		objectChoice     = "Invalid tool_choice type: 'object'. Supported string values: none, auto, required"
	)
	for _, c := range []refusedSetting{
		{"temperature", "azure/gpt-5-mini", warm, "temperature", fixedTemperature, 0, nil},
		{"temperature on a deployment", "azure/production", warm, "temperature", fixedTemperature, 1, nil},
		{"max_tokens", "azure/gpt-5.1", limited, "'max_tokens'", oldLimit, 0, []string{"'max_completion_tokens':32000"}},
		{"max_tokens on an alias", "custom/smart", limited, "'max_tokens'", oldLimit, 1, []string{"'max_completion_tokens':32000"}},
		{"max_completion_tokens on Mistral", "azure/Ministral-3B", limited, "max_completion_tokens", "Extra inputs are not permitted", 0, []string{"'max_tokens':32000"}},
		{"max_completion_tokens on an old API", "azure/gpt-4o", limited, "max_completion_tokens", "Unrecognized request argument supplied: max_completion_tokens", 1, []string{"'max_tokens':32000"}},
		{"a limit above OpenAI's", "openai/gpt-4o", limited, "32000", "max_tokens is too large: 32000. This model supports at most 16384 completion tokens, whereas you provided 32000.", 1, []string{"tokens':16384"}},
		{"a limit above DeepSeek's", "deepseek/deepseek-chat", limited, "32000", "Invalid max_tokens value, the valid range of max_tokens is [1, 8192]", 1, []string{"tokens':8192"}},
		{"a limit above DashScope's", "dashscope", limited, "32000", "<400> InternalError.Algo.InvalidParameter: Range of max_tokens should be [1, 8192]", 1, []string{"tokens':8192"}},
		{"stream_options on Mistral", "azure/mistral-small-2503", streamed, "stream_options", extraOptions, 0, []string{"'stream':true"}},
		{"stream_options", "custom/m", streamed, "stream_options", extraOptions, 1, []string{"'stream':true"}},
		{"a summary", "openai/o3 responses", withEffort("high"), "summary", "Your organization must be verified to generate reasoning summaries.", 1, []string{"'reasoning':{'effort':'high'}"}},
		{"encrypted reasoning", "azure/production responses", plain, "include", "Encrypted content is not supported with this model.", 1, nil},
		{"an effort on GPT-4.1", "openai/gpt-4.1 responses", withEffort("low"), "effort", "Unsupported parameter: 'reasoning.effort' is not supported with this model.", 0, nil},
		{"an effort on Grok 4", "xai/grok-4.20-0309-reasoning", withEffort("low"), "effort", "Model grok-4.20-0309-reasoning does not support parameter reasoningEffort.", 0, nil},
		{"an effort on Llama", "groq/llama-4-scout", withEffort("low"), "effort", "`reasoning_effort` is not supported with this model", 1, nil},
		{"an effort on Ollama", "ollama/gemma3n:e4b", withEffort("low"), "effort", `"gemma3n:e4b" does not support thinking`, 1, nil},
		{"a level where there is only a switch", "groq/qwen/qwen3-32b", withEffort("high"), "high", "`reasoning_effort` must be one of `none` or `default`", 1, []string{"!effort"}},
		{"a level that the deployment lacks", "azure/gpt-5.1", withEffort("none"), "'none'", "Invalid value: 'none'. Supported values are: 'low', 'medium', and 'high'.", 1, []string{"effort':'low'"}},
		{"minimal on GPT-5.5", "openai/gpt-5.5", withEffort("minimal"), "minimal", "Unsupported value: 'minimal'", 0, []string{"effort':'low'"}},
		{"minimal on Gemini", "gemini/gemini-3.7-flash", withEffort("minimal"), "MINIMAL", "Thinking level MINIMAL is not supported for this model.", 0, []string{"'LOW'"}},
		{"no thinking", "openrouter/stepfun/step-3.5-flash:free", withEffort("none"), "'none'", "Reasoning is mandatory for this endpoint and cannot be disabled.", 1, []string{"'effort':'low'"}},
		{"thinking without a stream", "dashscope/qwen3-235b-a22b", plain, "!'stream':true", needsStream, 0, nil},
		{"thinking without a stream, by proxy", "custom/qwen3-32b", plain, "!'stream':true", needsStream, 1, nil},
		{"a forced tool on Qwen", "dashscope/qwen3.5-plus", required, "'required'", forcedThinking, 0, []string{"'tool_choice':'auto'"}},
		{"a forced tool on Kimi", "moonshot/kimi-k2.6", named, "'tool_choice':{", "tool_choice specified is incompatible with thinking enabled", 0, []string{"'tool_choice':'auto'"}},
		{"a forced tool by proxy", "custom/deepseek-v4-flash-free", named, "'tool_choice':{", "Thinking mode does not support this tool_choice", 1, []string{"'tool_choice':'auto'"}},
		{"a named tool on Kimi by proxy", "custom/kimi-k3.1-pro", named, "'tool_choice':{", "tool_choice 'specified' is incompatible with thinking enabled", 0, []string{"'tool_choice':'required'", "!'name':'f'"}},
		{"a forced tool on GLM by proxy", "custom/glm-4.7", asking(nanoagent.Settings{ToolChoice: "required", ReasoningEffort: "none"}), "'required'", "Tool choice must be auto", 1, []string{"'tool_choice':'auto'"}},
		{"a named tool on LM Studio", "lmstudio/m", named, "'tool_choice':{", objectChoice, 0, []string{"'tool_choice':'required'", "'name':'g'", "!'name':'f'"}},
		{"a named tool on llama.cpp, which ignores it", "llamacpp", named, "'tool_choice':{", objectChoice, 0, []string{"'tool_choice':'required'", "'name':'g'", "!'name':'f'"}},
		{"a named tool on an unknown server", "custom/m", named, "'tool_choice':{", objectChoice, 1, []string{"'tool_choice':'required'", "'name':'g'", "!'name':'f'"}},
		{"the system role", "azure/o1-mini", plain, "'system'", "Unsupported value: 'messages[0].role' does not support 'system' with this model.", 1, []string{`'messages':[{'role':'user','content':'Be brief.\n\nhi'}]`}},
		{"the system role in a template", "vllm/gemma-2-2b", plain, "'system'", "System role not supported", 1, []string{"Be brief."}},
	} {
		t.Run(c.name, c.run)
	}
}

func TestTheHostsMistakesStayErrors(t *testing.T) {
	for _, c := range []refusedSetting{
		{req: asking(nanoagent.Settings{Temperature: new(7.0)}), message: "Invalid 'temperature': decimal above maximum value. Expected a value <= 2, but got 7 instead."},
		{req: asking(nanoagent.Settings{MaxTokens: 5}), message: "Invalid 'max_output_tokens': integer below minimum value. Expected a value >= 16, but got 5 instead."},
		{req: asking(nanoagent.Settings{MaxTokens: 64000}), message: "'max_tokens' or 'max_completion_tokens' is too large: 64000. This model's maximum context length is 64001 tokens and your request has 24235 input tokens (64000 > 64001 - 24235)."},
		{req: withEffort("hgih"), message: "Unsupported value: 'reasoning_effort' does not support 'hgih'. Supported values are: 'low' and 'high'."},
		{req: withEffort("high"), message: "Invalid value: 'max'. Supported values are: 'low', 'high' and 'auto'."},
		{req: withEffort(""), message: "Unsupported parameter: 'temperature'"}, // as if from Options.Body
	} {
		s := c.server()
		if _, err := s.provider(t, "custom/m", provider.Options{}).Chat(t.Context(), &c.req); err == nil || len(s.bodies) != 1 {
			t.Errorf("%s: got %v after %d requests", c.message, err, len(s.bodies))
		}
	}
}

func TestACorrectionThatDidNotHelpIsForgotten(t *testing.T) {
	s := &picky{judge: func(string, string) verdict { return refuse("temperature is not supported") }}
	p, req := s.provider(t, "custom/m", provider.Options{}), asking(nanoagent.Settings{Temperature: new(0.5)})
	if _, err := p.Chat(t.Context(), &req); !errors.Is(err, nanoagent.ErrBadRequest) {
		t.Fatal(err)
	}
	s.judge = onlyChat(verdict{})
	if _, err := p.Chat(t.Context(), &req); err != nil {
		t.Fatal(err)
	}
	expect(t, s.last(), "'temperature':0.5")
}

func TestCorrectionsEndWhenAServerContradictsItself(t *testing.T) {
	s := &picky{judge: func(string, string) verdict { return refuse("max_tokens and max_completion_tokens are not supported") }}
	_, err := s.provider(t, "custom/m", provider.Options{}).Chat(t.Context(), new(asking(nanoagent.Settings{MaxTokens: 99})))
	if !errors.Is(err, nanoagent.ErrBadRequest) || len(s.bodies) > 9 {
		t.Errorf("got %v after %d requests", err, len(s.bodies))
	}
}

func TestCorrectionsAddUpOnADeploymentThatHidesItsModel(t *testing.T) {
	s := &picky{judge: func(endpoint, body string) verdict {
		switch {
		case strings.Contains(body, "temperature"):
			return refuse("Unsupported parameter: 'temperature' is not supported with this model.")
		case strings.Contains(body, `"none"`):
			return refuse("Unsupported value: 'none' is not supported with this model. Supported values are: 'low', 'medium', 'high', 'xhigh', and 'max'.")
		default:
			return reasoningModel(verdict{})(endpoint, body)
		}
	}}
	p := s.provider(t, "azure/production", provider.Options{})
	req := asking(nanoagent.Settings{Temperature: new(0.0), ReasoningEffort: "none", MaxTokens: 99})
	for _, want := range []string{"chat chat chat responses", "responses"} {
		if _, err := p.Chat(t.Context(), &req); err != nil || s.visited() != want {
			t.Fatalf("want %q: %v after %q", want, err, s.bodies)
		}
		expect(t, s.last(), "'effort':'low'", "'max_output_tokens':99")
	}
}
