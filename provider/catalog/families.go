package catalog

const (
	openAIReasoning = "gpt-[5-9]* o[1-9] o[1-9]-*"
	mistralModels   = "mistral-* ministral-* magistral-* codestral-* devstral-* pixtral-*"
	schemaModes     = SchemaAlone | SchemaWithTools

	// A model that takes a budget of tokens can be given one for any effort.
	everyEffort = "none minimal low medium high xhigh max"
)

// families hold for every vendor. A rule is written for the newest models and then undone
// for the older, so that a model released tomorrow is treated like today's.
var families = []Family{
	{Match: openAIReasoning, Set: MaxCompletionTokens | NoTemperature | PlainCallIDs, Efforts: "none low medium high xhigh max"},
	{Match: "gpt-*-astra* gpt-6.[1-9]-sol* gpt-[7-9]*-sol*", Efforts: "low medium high xhigh max"},
	{Match: "gpt-5.[2-5]*", Efforts: "none low medium high xhigh"},
	{Match: "gpt-5.1*", Efforts: "none low medium high"},
	{Match: "gpt-5 gpt-5-mini* gpt-5-nano* gpt-5-20*", Efforts: "minimal low medium high"},
	{Match: "gpt-5-codex* gpt-5.1-codex* gpt-oss* o[1-9] o[1-9]-*", Efforts: "low medium high"},
	{Match: "gpt-5.1-codex-max* gpt-5.[23]-codex*", Efforts: "low medium high xhigh"},
	{Match: "gpt-5.[2-5]-pro gpt-5.[2-5]-pro-*", Efforts: "medium high xhigh"},
	{Match: "gpt-5-pro gpt-5-pro-*", Efforts: "high"},
	{Match: "gpt-5.[1-3]-chat*", Efforts: "medium"},
	{Match: "gpt-[34]* chatgpt-4*", Set: NeverThinks | PlainCallIDs},
	{Match: "gpt-3* gpt-4 gpt-4-* gpt-4o-2024-05-13 chatgpt-4*", Clear: schemaModes},

	{Match: "claude-*", Set: AdaptiveThinking | NoTemperature | NoForceWhileThinking | PlainCallIDs, Efforts: "none low medium high xhigh max"},
	{
		Match: "claude-3* claude-*-4 claude-*-4?[0-6] claude-*-4?[0-6][^0-9]* claude-*-4?20* claude-4-[hos]* claude-4?[0-6]-*",
		Clear: AdaptiveThinking | NoTemperature, Efforts: everyEffort,
	},
	{Match: "claude-3-[hos]* claude-3?5*", Set: ShortReplies},
	{Match: "claude-fable-* claude-mythos-* claude-opus-5?[5-9]* claude-sonnet-5?[5-9]* claude-opus-[6-9]* claude-sonnet-[6-9]*", Set: AlwaysThinks},
	{Match: "claude-fable-* claude-mythos-* claude-*-5?[5-9]* claude-*-[6-9] claude-*-[6-9][^0-9]*", Set: BindsThinking},
	{Match: "claude-[34]* claude-*-4*", Clear: BindsThinking},

	{Match: "gemini-*", Set: AdaptiveThinking | SignedCalls | AlwaysThinks, Efforts: "low medium high"},
	{Match: "gemini-3-flash* gemini-3.[1-6]-flash*", Efforts: "minimal low medium high"},
	{Match: "gemini-3-pro*", Efforts: "low high"},
	{Match: "gemini-[12].*", Clear: AdaptiveThinking | SignedCalls | AlwaysThinks, Efforts: everyEffort},
	{Match: "gemini-2.5-pro*", Set: AlwaysThinks},

	{Match: "deepseek-* kimi-*", Set: ReasoningOnCalls},
	{Match: "kimi-k2.[5-9]* kimi-k[3-9]*", Set: NoTemperature | ThinksByDefault},
	{Match: "kimi-k2.7-code*", Set: AlwaysThinks},
	{Match: "kimi-k[3-9]*", Set: AlwaysThinks | NoNamedToolChoice, Efforts: "low high max"},
	{Match: "deepseek-reasoner deepseek-v[4-9]* deepseek-flash* deepseek-pro* *-thinking*", Set: ThinksByDefault},

	{Match: "minimax-m3.[1-9]* minimax-m[4-9]*", Set: AlwaysThinks, Efforts: "low medium high xhigh max"},

	{Match: mistralModels, Set: NineCharCallIDs | NoUserAfterTool, Clear: MaxCompletionTokens},
	{Match: "mistral-medium* mistral-small*", Efforts: "none high"},
}

// qwenFamilies hold on Alibaba's own services, where thinking needs a stream.
var qwenFamilies = []Family{
	{Match: "qwen3-[0-9]* qwen3.[5-9]* qwq-*", Set: ThinksByDefault},
	{Match: "qwen*-instruct*", Clear: ThinksByDefault},
}
