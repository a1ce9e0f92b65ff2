package wire

import "testing"

// adaptive is the Messages sample as the models from 4.6 take it.
var adaptive = anthropic.with(`"enabled","budget_tokens":1024`, `"adaptive"`)

func TestClaudeRulesFollowTheName(t *testing.T) {
	unset := anthropic.with(`"thinking":{"type":"enabled","budget_tokens":1024},`, "")
	disabled := adaptive.with(`"adaptive"`, `"disabled"`)
	const forced, prefill = `"tool_choice":{"type":"any"}`, `"ok"}]},{"role":"assistant","content":"So"}`

	for _, name := range []string{"claude-sonnet-5-5", "us.anthropic.claude-opus-4-7-v1:0", "claude-haiku-5-5@20261001", "claude-fable-5"} {
		unset.on(name).plus(`"temperature":0`).expect(t, "`temperature` is deprecated")
		unset.on(name).with(`"ok"}]}`, prefill).expect(t, "does not support assistant message prefill")
	}
	for _, name := range []string{"claude-sonnet-4-20250514", "claude-haiku-4-5", "claude-3-7-sonnet-latest"} {
		unset.on(name).plus(`"temperature":0`).with(`"ok"}]}`, prefill).expect(t, "")
		adaptive.on(name).expect(t, "adaptive thinking is not supported")
	}
	disabled.on("claude-fable-5").expect(t, `"thinking.type.disabled" is not supported`)
	disabled.on("claude-haiku-5-5").expect(t, "")
	adaptive.with("adaptive", "between_tools").on("claude-sonnet-5-5").expect(t, "")
	unset.on("claude-opus-5-5").plus(forced).expect(t, `tool_choice: type "tool" and "any" are not supported`)
	unset.on("claude-haiku-5-5").plus(forced).expect(t, "")
}

func TestMistralTakesNoUserAfterATool(t *testing.T) {
	s := chat.with("c1", "abcdefghi").with("c1", "abcdefghi").with(`"ok"}`, `"ok"},{"role":"user","content":"And?"}`)
	s.expect(t, "")
	s.on("mistral-medium-latest").expect(t, "Unexpected role 'user' after role 'tool'")
}
