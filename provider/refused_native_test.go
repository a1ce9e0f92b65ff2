package provider_test

import (
	"testing"

	"github.com/nanoagent/nanoagent"
)

func TestRefusedSettingsOnMessagesAndGemini(t *testing.T) {
	const profile = "anthropic/arn:aws:bedrock:us-east-1:123456789012:application-inference-profile/abc123"
	plain := asking(nanoagent.Settings{})
	for _, c := range []refusedSetting{
		{"temperature", profile, asking(nanoagent.Settings{Temperature: new(0.1)}), "temperature", "`temperature` is deprecated for this model.", 1, nil},
		{"a thinking budget", profile, withEffort("high"), "budget_tokens", `"thinking.type.enabled" is not supported for this model. Use "thinking.type.adaptive" and "output_config.effort" to control thinking behavior.`, 1, []string{"'adaptive'", "'effort':'high'"}},
		{"no thinking", profile, withEffort("none"), "disabled", `"thinking.type.disabled" is not supported for this model.`, 1, nil},
		{"the default limit", profile, plain, "16384", "max_tokens: 16384 > 8192, which is the maximum allowed number of output tokens", 1, []string{"'max_tokens':8192"}},
		{"instructions", "gemini/gemma-3-27b-it", plain, "systemInstruction", "Developer instruction is not enabled for models/gemma-3-27b-it", 1, []string{"Be brief."}},
	} {
		t.Run(c.name, c.run)
	}
}
