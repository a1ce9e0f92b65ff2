package catalog_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/nanoagent/nanoagent/provider/catalog"
)

func TestRulesMatchThroughPrefixesAndSuffixes(t *testing.T) {
	for plain, names := range map[string]string{
		"claude-sonnet-5-5": `us.anthropic.claude-sonnet-5-5 global.anthropic.claude-sonnet-5-5-v1:0 us-gov.anthropic.claude-sonnet-5-5
			bedrock/converse/EU.anthropic.claude-sonnet-5-5 arn:aws:bedrock:us-east-1:123456789012:inference-profile/apac.anthropic.claude-sonnet-5-5-v1:0
			arn:aws:bedrock:us-east-1::foundation-model/anthropic.claude-sonnet-5-5 publishers/anthropic/models/claude-sonnet-5-5@20260901
			anthropic/claude-sonnet-5.5:batch claude-sonnet-5-5[1m] databricks-claude-sonnet-5-5 anthropic--claude-sonnet-5-5 anthropic:claude-sonnet-5-5`,
		"claude-sonnet-4-20250514": "claude-sonnet-4@20250514 anthropic/claude-sonnet-4:thinking us.anthropic.claude-sonnet-4-20250514-v1:0:200k anthropic.claude-sonnet-4-v1",
		"claude-opus-4-1":          "claude-opus-4-1@20250805 us.anthropic.claude-opus-4-1-20250805-v1:0",
		"claude-opus-4-6":          "anthropic.claude-opus-4-6-v1 claude-opus-4-6@default anthropic--claude-4.6-opus",
		"claude-3-5-sonnet":        "anthropic.claude-3-5-sonnet-20241022-v2:0 claude-3-5-sonnet-v2@20241022",
		"gpt-6.2-sol":              "openai.gpt-6.2-sol us.openai.gpt-6.2-sol openai/gpt-6.2-sol:nitro",
		"gpt-4.1-mini":             "ft:gpt-4.1-mini-2025-04-14:acme:o3-notes:abc123 gpt-4.1-mini.ft-abc123",
		"o4-mini":                  "ft:o4-mini-2025-04-16:acme::abc123",
		"o3":                       "openai/o3:online openai:o3",
		"gpt-oss-120b":             "openai.gpt-oss-120b-1:0 openai/gpt-oss-120b:free gpt-oss:120b-cloud gpt-oss:latest @cf/openai/gpt-oss-120b",
		"kimi-k2.5":                "moonshotai.kimi-k2.5 kimi-k2.5:cloud",
		"mistral-large-2407":       "mistral.mistral-large-2407-v1:0 mistral-large@2407",
		"unheard-of":               "qwen3-claude-distill marco-o1 llama3.1:8b my.model : @ . a. a-- ft: [",
	} {
		for _, spec := range catalog.Specs() {
			for name := range strings.FieldsSeq(names) {
				if diff := cmp.Diff(spec.RulesOf(plain), spec.RulesOf(name)); diff != "" {
					t.Errorf("on %s, the rules of %s differ from those of %s:\n%s", spec.Name, name, plain, diff)
				}
			}
		}
	}
}
