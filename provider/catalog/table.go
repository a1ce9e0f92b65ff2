package catalog

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/nanoagent/nanoagent"
)

var table = withBaseURLVars([]Spec{
	{
		Name: "openai", DisplayName: "OpenAI", KeyVars: []string{"OPENAI_API_KEY"},
		BaseURL:      "https://api.openai.com/v1",
		DefaultModel: "gpt-6.2-sol", TranscriptionModel: "gpt-transcribe",
		Quirks:   MaxCompletionTokens | PlainCallIDs | SchemaWithTools,
		Families: []Family{{Match: openAIReasoning, Set: PreferResponses}, {Match: "gpt-[34]* chatgpt-4*", Set: NoEffort}},
	},
	{
		Name: "anthropic", DisplayName: "Anthropic", KeyVars: []string{"ANTHROPIC_API_KEY"},
		BaseURL:  "https://api.anthropic.com",
		Protocol: Anthropic, Paths: map[Protocol]string{Chat: "/v1"},
		DefaultModel: "claude-sonnet-5-5", ModelVar: "ANTHROPIC_MODEL",
		Families: []Family{
			{Match: "claude-*", Set: SchemaWithTools},
			{Match: "claude-3* claude-*-4 claude-*-4-[01] claude-*-4-[01]-* claude-*-4-20*", Clear: SchemaWithTools},
		},
	},
	{
		Name: "gemini", DisplayName: "Google Gemini", Aliases: []string{"google"}, KeyVars: []string{"GEMINI_API_KEY"},
		BaseURL: "https://generativelanguage.googleapis.com/v1beta", BaseURLVars: []string{"GEMINI_BASE_URL", "GOOGLE_GEMINI_BASE_URL"},
		Protocol: Gemini, Paths: map[Protocol]string{Chat: "/openai"},
		DefaultModel: "gemini-3.8-flash",
		Families:     []Family{{Match: "gemini-*", Set: schemaModes}, {Match: "gemini-[12].*", Clear: SchemaWithTools}},
	},
	{
		Name: "azure", DisplayName: "Azure OpenAI", Aliases: []string{"azure_openai"},
		KeyVars: []string{"AZURE_OPENAI_API_KEY"}, KeyHeader: "api-key", BaseURLVars: []string{"AZURE_OPENAI_ENDPOINT"},
		Paths:    map[Protocol]string{Chat: "/openai/v1", Responses: "/openai/v1"},
		Quirks:   MaxCompletionTokens | PlainCallIDs | SchemaWithTools,
		Families: []Family{{Match: "gpt-[6-9]*", Set: PreferResponses}, {Match: mistralModels, Set: NoStreamOptions}},
	},
	{
		Name: "deepseek", DisplayName: "DeepSeek", KeyVars: []string{"DEEPSEEK_API_KEY"},
		BaseURL: "https://api.deepseek.com", Paths: map[Protocol]string{Anthropic: "/anthropic"},
		DefaultModel: "deepseek-flash",
		Quirks:       ThinkingType | StringContent | ReasoningOnCalls | NoForceWhileThinking,
		Families: []Family{
			{Match: "deepseek-*", Efforts: "none low high max"},
			{Match: "deepseek-*flash*", Set: NoDocuments, Clear: StringContent},
		},
	},
	{
		Name: "zhipu", DisplayName: "Zhipu AI", Aliases: []string{"zai"}, KeyVars: []string{"ZAI_API_KEY", "ZHIPUAI_API_KEY"},
		BaseURL: "https://open.bigmodel.cn/api/paas/v4", DefaultModel: "glm-4.7",
		Quirks: ThinkingType | ReasoningOnCalls | OnlyAutoToolChoice,
		Families: []Family{
			{Match: "glm-5.[3-9]* glm-[6-9]*", Set: AlwaysThinks, Efforts: "low high max"},
			{Match: "glm-5.2*", Efforts: "none high max"},
			{Match: "glm-4* glm-5 glm-5-* glm-5v* glm-5.1*", Set: NoEffort},
		},
		ErrorCodes: map[string]error{
			"1113": nanoagent.ErrQuota, "1211": nanoagent.ErrUnknownModel, "1261": nanoagent.ErrContextFull,
			"1301": nanoagent.ErrRefused, "1302": nanoagent.ErrRateLimit,
		},
	},
	{
		Name: "dashscope", DisplayName: "Alibaba DashScope", KeyVars: []string{"DASHSCOPE_API_KEY"},
		BaseURL: "https://dashscope.aliyuncs.com/compatible-mode/v1", DefaultModel: "qwen-plus",
		Quirks:   EnableThinking | NoEffort | NoForceWhileThinking,
		Families: qwenFamilies,
	},
	{
		Name: "moonshot", DisplayName: "Moonshot", KeyVars: []string{"MOONSHOT_API_KEY"},
		BaseURL: "https://api.moonshot.ai/v1", DefaultModel: "kimi-k3",
		Quirks:   ThinkingType | NoEffort | ReasoningOnCalls | NoForceWhileThinking,
		Families: []Family{{Match: "kimi-k[3-9]*", Clear: ThinkingType | NoEffort}},
	},
	{
		Name: "groq", DisplayName: "Groq", KeyVars: []string{"GROQ_API_KEY"},
		BaseURL: "https://api.groq.com/openai/v1", DefaultModel: "openai/gpt-oss-120b", TranscriptionModel: "whisper-large-v3",
		Quirks:   NoReasoningHistory,
		Families: []Family{{Match: "gpt-oss*", Set: SchemaAlone}},
	},
	{
		Name: "cerebras", DisplayName: "Cerebras", KeyVars: []string{"CEREBRAS_API_KEY"},
		BaseURL: "https://api.cerebras.ai/v1", DefaultModel: "gpt-oss-120b",
		Quirks: NoReasoningHistory | SchemaAlone,
	},
	{
		Name: "mistral", DisplayName: "Mistral", KeyVars: []string{"MISTRAL_API_KEY"},
		BaseURL: "https://api.mistral.ai/v1", DefaultModel: "mistral-medium-latest", TranscriptionModel: "voxtral-mini-transcribe-latest",
		Quirks: NineCharCallIDs | NoUserAfterTool | NoStreamOptions | NoReasoningHistory | DocumentURL | SchemaAlone,
	},
	{
		Name: "xai", DisplayName: "xAI", KeyVars: []string{"XAI_API_KEY"},
		BaseURL: "https://api.x.ai/v1", DefaultModel: "grok-4.3", Quirks: SchemaAlone,
		Families: []Family{
			{Match: "grok-4.[5-9]* grok-[5-9]*", Set: AlwaysThinks},
			{Match: "grok-4.3*", Efforts: "none low medium high xhigh"},
			{Match: "grok-[234] grok-[234]-* grok-4.20* grok-code-*", Set: NoEffort},
			{Match: "grok-3-mini* grok-*-multi-agent*", Set: AlwaysThinks, Clear: NoEffort},
		},
	},
	{
		Name: "minimax", DisplayName: "MiniMax", KeyVars: []string{"MINIMAX_API_KEY"},
		BaseURL: "https://api.minimax.io/v1", Paths: map[Protocol]string{Anthropic: "/anthropic"}, DefaultModel: "MiniMax-M3.1-Flash",
		Quirks: OnlyAutoToolChoice,
		Body:   map[string]json.RawMessage{"reasoning_split": json.RawMessage("true")},
		ErrorCodes: map[string]error{
			"1002": nanoagent.ErrRateLimit, "1004": nanoagent.ErrAuth, "1008": nanoagent.ErrQuota,
			"2013": nanoagent.ErrBadRequest,
		},
	},
	{
		Name: "openrouter", DisplayName: "OpenRouter", KeyVars: []string{"OPENROUTER_API_KEY"}, Gateway: true, OwnPrefix: true,
		BaseURL: "https://openrouter.ai/api/v1", DefaultModel: "openrouter/auto",
		Quirks:   NestedEffort,
		Families: []Family{{Match: "claude-*", Set: CacheControl}, {Match: "gpt-4o* gpt-4.1* gemini-* " + openAIReasoning, Set: SchemaAlone}},
	},
	{
		Name: "huggingface", DisplayName: "Hugging Face", KeyVars: []string{"HF_TOKEN"}, KeyShared: true, Gateway: true,
		BaseURL: "https://router.huggingface.co/v1", DefaultModel: "openai/gpt-oss-120b",
	},
	{
		Name: "siliconflow", DisplayName: "SiliconFlow", KeyVars: []string{"SILICONFLOW_API_KEY"}, Gateway: true,
		BaseURL: "https://api.siliconflow.cn/v1", DefaultModel: "deepseek-ai/DeepSeek-V3.2",
	},
	{
		Name: "aihubmix", DisplayName: "AiHubMix", KeyVars: []string{"AIHUBMIX_API_KEY"}, Gateway: true,
		BaseURL: "https://aihubmix.com/v1", DefaultModel: "gpt-5.4-mini",
	},
	{
		Name: "volcengine", DisplayName: "Volcengine Ark", KeyVars: []string{"ARK_API_KEY"},
		BaseURL: "https://ark.cn-beijing.volces.com/api/v3", DefaultModel: "doubao-seed-2-1-pro-260915",
		Quirks:   ThinkingType | MaxCompletionTokens | ReasoningOnCalls, // it serves DeepSeek and Kimi under names of its own
		Families: []Family{{Match: "doubao-seed-*", Efforts: "none minimal low medium high"}},
	},
	{
		Name: "modelscope", DisplayName: "ModelScope", KeyVars: []string{"MODELSCOPE_API_KEY"}, Gateway: true,
		BaseURL:  "https://api-inference.modelscope.cn/v1",
		Quirks:   EnableThinking | NoEffort,
		Families: qwenFamilies,
	},
	{
		Name: "stepfun", DisplayName: "StepFun", KeyVars: []string{"STEPFUN_API_KEY"},
		BaseURL: "https://api.stepfun.com/v1", DefaultModel: "step-3.5-flash",
	},
	{
		Name: "qianfan", DisplayName: "Baidu Qianfan", KeyVars: []string{"QIANFAN_API_KEY"},
		BaseURL: "https://qianfan.baidubce.com/v2", DefaultModel: "ernie-4.5-turbo-128k",
	},
	{
		Name: "nvidia", DisplayName: "NVIDIA NIM", KeyVars: []string{"NVIDIA_NIM_API_KEY"}, Gateway: true, OwnPrefix: true,
		BaseURL: "https://integrate.api.nvidia.com/v1",
	},
	{
		Name: "novita", DisplayName: "Novita AI", KeyVars: []string{"NOVITA_API_KEY"}, Gateway: true,
		BaseURL: "https://api.novita.ai/openai", DefaultModel: "openai/gpt-oss-120b",
	},
	{
		Name: "taotoken", DisplayName: "TaoToken", KeyVars: []string{"TAOTOKEN_API_KEY"}, Gateway: true,
		BaseURL: "https://taotoken.net/api/v1",
	},
	{
		Name: "ollama", DisplayName: "Ollama", KeyOptional: true, Local: true,
		BaseURL: "http://localhost:11434/v1", Quirks: SchemaAlone,
	},
	{
		Name: "lmstudio", DisplayName: "LM Studio", Aliases: []string{"lm_studio"}, KeyOptional: true, Local: true,
		BaseURL: "http://localhost:1234/v1", Quirks: SchemaAlone | NoNamedToolChoice,
	},
	{
		Name: "llamacpp", DisplayName: "llama.cpp", Aliases: []string{"llama.cpp"}, KeyVars: []string{"LLAMACPP_API_KEY"}, KeyOptional: true, Local: true,
		BaseURL: "http://localhost:8080/v1", DefaultModel: "default", Quirks: SchemaAlone | NoNamedToolChoice,
	},
	{
		Name: "vllm", DisplayName: "vLLM", KeyVars: []string{"VLLM_API_KEY"}, KeyOptional: true, Local: true,
		BaseURL: "http://localhost:8000/v1", Quirks: SchemaAlone,
	},
	{
		Name: "custom", DisplayName: "Any other server", KeyVars: []string{"CUSTOM_API_KEY"}, KeyOptional: true,
	},
})

// withBaseURLVars adds the variables that people would guess from a row's names and
// keys. If one were ignored, what they meant for their own proxy would go to the vendor.
func withBaseURLVars(specs []Spec) []Spec {
	for i := range specs {
		s := &specs[i]
		for _, suffix := range []string{"_BASE_URL", "_API_BASE"} {
			for _, name := range slices.Concat([]string{s.Name}, s.Aliases, s.KeyVars) {
				name = strings.TrimSuffix(strings.TrimSuffix(name, "_API_KEY"), "_TOKEN")
				name = strings.ToUpper(strings.ReplaceAll(name, ".", "_")) + suffix
				if !slices.Contains(s.BaseURLVars, name) {
					s.BaseURLVars = append(s.BaseURLVars, name)
				}
			}
		}
	}
	return specs
}
