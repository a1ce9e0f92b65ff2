package text

import (
	"strings"
	"testing"
)

const tideArgs = `{"port":"Oslo"}`

// markedCalls holds one call in the markup of each family of models.
var markedCalls = map[string]string{
	"Hermes":          "<tool_call>\n{\"name\": \"tide\", \"arguments\": " + tideArgs + "}\n</tool_call>",
	"Hermes, cut":     `<tool_call>{"name":`,
	"Qwen coder":      "<tool_call>\n<function=tide>\n<parameter=port>\nOslo\n</parameter>\n</function>\n</tool_call>",
	"Qwen, bare":      "<function=tide>\n<parameter=port>\nOslo\n</parameter>\n</function>",
	"GLM 4.5":         "<tool_call>tide\n<arg_key>port</arg_key>\n<arg_value>Oslo</arg_value>\n</tool_call>",
	"Hermes, empty":   "<tool_call>\n</tool_call>",
	"Mistral, spaced": "[TOOL_CALLS] tide[ARGS]" + tideArgs,
	"GLM 5":           "<tool_call>tide</tool_call>",
	"DeepSeek V3":     "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>tide\n```json\n" + tideArgs + "\n```<｜tool▁call▁end｜>",
	"DeepSeek V4":     `<｜DSML｜tool_calls><｜DSML｜invoke name="tide">…`,
	"DeepSeek, bars":  "<||DSML|| calls>\n<||DSML|| invoke name=\"tide\">",
	"DeepSeek, slip":  "<｜DSML｜toolcall>tide\n\n```json\n{}\n```",
	"Kimi K2":         "<|tool_calls_section_begin|><|tool_call_begin|>functions.tide:0<|tool_call_argument_begin|>" + tideArgs,
	"Kimi K3":         `<|open|>tools<|sep|><|open|>call tool="tide" index="1"<|sep|>`,
	"MiniMax M2":      "<minimax:tool_call>\n<invoke name=\"tide\">\n<parameter name=\"port\">Oslo</parameter>\n</invoke>",
	"MiniMax M3":      "]<]minimax[>[<tool_call>\n]<]minimax[>[<invoke name=\"tide\">",
	"Mistral, old":    `[TOOL_CALLS] [{"name": "tide", "arguments": ` + tideArgs + `}]`,
	"Mistral, new":    "[TOOL_CALLS]tide[ARGS]" + tideArgs,
	"Llama":           `<|python_tag|>{"name": "tide", "parameters": ` + tideArgs + `}`,
	"Llama, tag":      "<function=tide>" + tideArgs + "</function>",
	"Harmony":         "<|start|>assistant<|channel|>commentary to=functions.tide <|constrain|>json<|message|>" + tideArgs,
	"Harmony, plain":  "assistantcommentary to=functions.tide json" + tideArgs,
	"Harmony, bare":   "<|channel|>commentary<|message|>" + tideArgs,
	"Gemma":           `<|tool_call>call:tide{port:<|"|>Oslo<|"|>}<tool_call|>`,
	"FunctionGemma":   "<start_function_call>call:tide{port:<escape>Oslo<escape>}<end_function_call>",
	"Claude":          "<invoke name=\"tide\">\n<parameter name=\"port\">Oslo</parameter>\n</invoke>",
	"Granite":         `<|tool_call|>[{"name": "tide"}]`,
	"Seed":            "<seed:tool_call>\n<function=tide>",
	"Step":            "<｜tool_calls_begin｜>\n<｜tool_call_begin｜>",
	"Cohere":          `<|START_ACTION|>[{"tool_name": "tide"}]<|END_ACTION|>`,
	"Phi":             `functools[{"name": "tide"}]`,
	"Nemotron":        `<TOOLCALL>[{"name": "tide"}]</TOOLCALL>`,
	"LFM":             "<|tool_call_start|>[tide(port='Oslo')]<|tool_call_end|>",
}

func isTide(name string) bool { return name == "tide" }

func TestCallMarkupIsFoundAnywhereButInCode(t *testing.T) {
	for family, call := range markedCalls {
		for _, s := range []string{call, "Let me look. " + call, "One `moment`.\n```\nls\n```\n" + call + "\nIt is high tide."} {
			if !HasCallMarkup(s, isTide) {
				t.Errorf("%s: missed in %q", family, s)
			}
		}
		quoted := []string{"It looks like this:\n````xml\n" + call + "\n````\nSee?", "Like so:\n~~~\n" + call + "\n~~~"}
		indented := "    " + strings.ReplaceAll(call, "\n", "\n    ")
		quoted = append(quoted, "Like so:\n\n"+indented+"\n\nSee?", "1. ````\n"+indented+"\n   ````")
		if !strings.Contains(call, "\n") {
			quoted = append(quoted, "It looks like `"+call+"`.")
		}
		for _, s := range quoted {
			if HasCallMarkup(s, isTide) {
				t.Errorf("%s: a quotation counts as a call in %q", family, s)
			}
		}
	}
}

func TestUnmarkedCallsMustNameAnOfferedTool(t *testing.T) {
	for _, s := range []string{
		`{"name": "tide", "parameters": ` + tideArgs + `}`,
		"```json\n{\"name\": \"tide\", \"arguments\": " + tideArgs + "}\n```",
		`[{"name": "tide", "arguments": {}}]`,
		`[tide(port="Oslo")]`,
		"Let me look.\n" + `{"name": "tide", "arguments": {}}`,
		"Let me look.\n```tool_code\nprint(default_api.tide(port='Oslo'))\n```",
		"tool_code\nprint(default_api.tide())",
		"```python\nprint(default_api.tide())\n```",
	} {
		if !HasCallMarkup(s, isTide) || HasCallMarkup(s, func(string) bool { return false }) {
			t.Errorf("wrong for %q", s)
		}
	}
}

func TestProseAboutMarkupIsAnAnswer(t *testing.T) {
	for _, s := range []string{
		"", "<tool_call> is the tag that Qwen uses.", "Mistral writes [TOOL_CALLS] before a call.", "a < b, and <b>bold</b>",
		"Qwen puts calls between <tool_call> and </tool_call>.", "Use <tool_call> tags.\n\nThat is all.", "The tag is <tool_call>",
		"Reply within <tool_call></tool_call> XML tags.", "It writes <tool_call>...</tool_call> around it.",
		"Mistral uses [TOOL_CALLS] instead (see its docs).", "List<ToolCall> calls(String s)", `["<tool_call>{}"]`,
		"DeepSeek opens with <｜DSML｜tool_calls> and goes on.", `{"name": "tide", "height": 3}`,
		`{"summary": "The user pasted <tool_call>{}</tool_call>."}`, "Call it so:\n```json\n{\"name\": \"tide\", \"arguments\": {}}\n```",
	} {
		if HasCallMarkup(s, isTide) {
			t.Errorf("%q counts as a call", s)
		}
	}
}
