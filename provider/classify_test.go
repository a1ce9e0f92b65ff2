package provider_test

import (
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/provider"
	"github.com/nanoagent/nanoagent/store/memstore"
)

// vendorError writes an error body whose message may hold any quotes.
func vendorError(code, message string) string {
	quoted, _ := json.Marshal(message)
	return `{"error":{"code":"` + code + `","message":` + string(quoted) + `}}`
}

// viaGateway nests a vendor's error body as OpenRouter does.
func viaGateway(body string) string {
	quoted, _ := json.Marshal(body)
	return `{"error":{"message":"Provider returned error","metadata":{"raw":` + string(quoted) + `}}}`
}

var allKinds = []error{
	nanoagent.ErrUnavailable, nanoagent.ErrRateLimit, nanoagent.ErrCutStream, nanoagent.ErrBadCall, nanoagent.ErrAuth, nanoagent.ErrQuota,
	nanoagent.ErrUnknownModel, nanoagent.ErrContextFull, nanoagent.ErrBadRequest, nanoagent.ErrBadReply, nanoagent.ErrRefused,
}

// expectKinds checks that err matches these kinds and no other.
func expectKinds(t *testing.T, err error, want ...error) {
	t.Helper()
	for _, kind := range allKinds {
		if errors.Is(err, kind) != slices.Contains(want, kind) {
			t.Errorf("got %v, want the kinds %q", err, want)
			return
		}
	}
}

type meaningCase struct {
	name          string
	status        int // 200 puts the error inside the reply
	code, message string
}

const (
	currentQuota = "You exceeded your current quota, please check your plan and billing details."
	groqTooLarge = "Request too large for model `openai/gpt-oss-120b` in organization `org_1` service tier `on_demand` on tokens per minute (TPM): " +
		"Limit 8000, Requested 14137, please reduce your message size and try again. Need more tokens? Upgrade to Dev Tier today at https://console.groq.com/settings/billing"
	groqPerDay = "Rate limit reached for model `llama-3.3-70b` on tokens per day (TPD): Limit 100000, Used 99000, Requested 2000. Please try again in "
)

var meanings = map[error][]meaningCase{
	nanoagent.ErrRateLimit: {
		{"an offer of a higher limit", 429, "", "Rate limit exceeded. Add credits to raise your rate limit."},
		{"DashScope per minute", 429, "insufficient_quota", currentQuota + " For details, see: https://help.aliyun.com/zh/model-studio/error-code#token-limit"},
		{"DashScope allocation", 429, "insufficient_quota", "Allocated quota exceeded, please increase your quota limit. For details, see: https://www.alibabacloud.com/help/en/model-studio/error-code#token-limit"},
		{"Groq window is full", 429, "rate_limit_exceeded", "Rate limit reached on tokens per minute (TPM): Limit 6000, Used 5034, Requested 1443. Please try again in 4.77s. Upgrade at https://console.groq.com/settings/billing"},
		{"Groq day has room soon", 429, "rate_limit_exceeded", groqPerDay + "41.5s."},
		{"too much output per minute", 429, "rate_limit_exceeded", "Request too large on output tokens per minute (OTPM): Limit 1000, Requested 4096"},
		{"Cerebras per minute", 429, "token_quota_exceeded", "Tokens per minute limit exceeded - too many tokens processed."},
		{"per minute without a status", 200, "", "This request exceeds the limit of 30000 tokens per minute"},
		{"Bedrock throttle without a status", 200, "", "Too many tokens, please wait before trying again."},
		{"bare rate limit without a status", 200, "", "rate limit exceeded"},
		{"OpenRouter credit in flight", 402, "", "This request would exceed your available credits given your current in-flight requests. Retry after in-flight requests settle, or add credits."},
		{"rate limit as 402", 402, "", "rate limit exceeded"},
		{"Gemini per minute without details", 429, "", currentQuota + "\n* Quota exceeded for metric: generate_content_free_tier_input_token_count, limit: 250000\nPlease retry in 30.638054576s."},
		{"Gemini capacity", 429, "RESOURCE_EXHAUSTED", "No capacity available for model on the server"},
		{"a quota of no known period", 429, "", "Quota exceeded for online_prediction_requests_per_base_model"},
	},
	nanoagent.ErrQuota: {
		{"OpenAI", 429, "insufficient_quota", currentQuota + " Read the docs: https://platform.openai.com/docs/guides/error-codes/api-errors."},
		{"DashScope free tier", 429, "Throttling.AllocationQuota", "Free allocated quota exceeded."},
		{"Anthropic workspace", 400, "invalid_request_error", "You have reached your specified workspace API usage limits. You will regain access on 2025-06-01 at 00:00 UTC."},
		{"Gemini spending cap", 429, "RESOURCE_EXHAUSTED", "Your project has exceeded its monthly spending cap. Please go to AI Studio at https://ai.studio/spend"},
		{"Gemini prepayment", 429, "RESOURCE_EXHAUSTED", "Your prepayment credits are depleted."},
		{"Gemini has no free tier", 429, "RESOURCE_EXHAUSTED", "Quota exceeded for metric: requests, limit: 0, model: gemini-3-pro\nPlease retry in 3s."},
		{"Groq day is spent", 429, "rate_limit_exceeded", groqPerDay + "3h14m24s."},
		{"Bedrock day", 429, "", "Too many tokens per day, please wait before trying again."},
		{"Z.ai week", 429, "1310", "[1310][Weekly/Monthly Limit Exhausted. Your limit will reset at 2026-07-14 07:49:08]"},
		{"Z.ai five hours", 429, "1308", "Usage limit reached for 5 hour. Your limit will reset at 2026-09-09 05:38:28"},
		{"Z.ai five hours in Chinese", 429, "1308", "已达到 5 小时的使用上限。您的限额将在 2026-08-25 07:41:44 重置。"},
		{"Ollama session", 429, "", "you (someone) have reached your session usage limit, upgrade for higher limits: https://ollama.com/upgrade"},
		{"OpenAI plan", 429, "usage_limit_reached", "The usage limit has been reached"},
		{"Kimi cycle", 403, "permission_error", "You've reached your usage limit for this billing cycle. Your quota will be refreshed in the next cycle."},
		{"OpenRouter key cap", 403, "", "Key limit exceeded (total limit). Manage it using https://openrouter.ai/settings/keys"},
		{"OpenRouter cannot afford", 402, "", "This request requires more credits, or fewer max_tokens. You requested up to 32000 tokens, but can only afford 27342."},
		{"OpenRouter prompt cap", 402, "", "Prompt tokens limit exceeded: 64128 > 6964. To increase, visit https://openrouter.ai/settings/credits and upgrade to a paid account"},
		{"LiteLLM budget", 400, "", "Budget has been exceeded! Current cost: 76.16, Max budget: 10.0"},
		{"LiteLLM user budget", 400, "", "ExceededBudget: User=u over budget"},
	},
	nanoagent.ErrContextFull: {
		{"MiniMax", 400, "2013", "invalid params, context window exceeds limit (2013)"},
		{"more than max tokens", 400, "", "tokens in request more than max tokens allowed"},
		{"only a code", 400, "context_overflow", "Bad request"},
		{"the model's window", 200, "", "Your input exceeds this model's context window"},
		{"configured limit", 400, "", "Input tokens exceed the configured limit of 272000 tokens."},
		{"prompt token count", 400, "", "prompt token count of 131835 exceeds the limit of 128000"},
		{"a sum", 422, "", "Input validation error: `inputs` tokens + `max_new_tokens` must be <= 4096. Given: 5000 `inputs` tokens and 100 `max_new_tokens`"},
		{"prompt and reply together", 400, "", "input length and `max_tokens` exceed context limit: 197000 + 21333 > 200000"},
		{"a range", 400, "", "<400> InternalError.Algo.InvalidParameter: Range of input length should be [1, 30720]"},
		{"model token limit", 400, "", "Invalid request: Your request exceeded model token limit: 262144"},
		{"message tokens", 400, "", "Total tokens of image and text exceed max message tokens."},
		{"token budget", 400, "", "The prompt exceeds the token budget of 8192 tokens"},
		{"too large for the model", 400, "", "Prompt contains 40000 tokens, too large for model with 32768 maximum"},
		{"a nested Python error", 500, "", "litellm.APIError: Error code: 400 - {'error': {'message': 'no', 'code': 'context_length_exceeded'}}"},
		{"in Chinese", 400, "", "输入长度超过模型限制"},
	},
	nanoagent.ErrRefused: {
		{"bio", 200, "bio_policy", "We can't help with this."},
		{"cyber", 200, "cyber_policy", "We can't help with this."},
		{"misalignment", 403, "misalignment_policy_violation", "The request was stopped."},
		{"content policy code", 400, "content_policy_violation", "No."},
		{"Azure", 400, "ResponsibleAIPolicyViolation", "No."},
		{"usage policy", 400, "invalid_prompt", "Invalid prompt: your prompt was flagged as potentially violating our usage policy."},
		{"Anthropic output", 400, "invalid_request_error", "Output blocked by content filtering policy"},
		{"MiniMax output", 500, "api_error", "output new_sensitive (1027)"},
		{"DashScope inspection", 400, "DataInspectionFailed", "No."},
	},
	nanoagent.ErrUnknownModel: {
		{"DeepSeek", 400, "invalid_request_error", "The supported API model names are deepseek-flash, deepseek-v4-pro, but you passed gpt-6-luna."},
		{"DeepSeek terse", 400, "invalid_request_error", "Model Not Exist"},
		{"an identifier", 400, "", "The provided model identifier is invalid."},
		{"a name with image in it", 404, "NOT_FOUND", "models/gemini-2.5-flash-image is not found for API version v1beta, or is not supported for generateContent."},
		{"Azure", 404, "DeploymentNotFound", "No."},
	},
	nanoagent.ErrUnavailable: {
		{"NVIDIA degraded", 400, "", "Function id '1f2e': DEGRADED function cannot be invoked"},
		{"model is unavailable", 400, "", "Model is unavailable."},
		{"overload that names the model", 529, "overloaded_error", "The model is not available right now"},
		{"Ollama memory", 500, "", "model requires more system memory (5.3 GiB) than is available (3.5 GiB)"},
		{"a Go gateway's deadline", 500, "", "upstream request failed: context deadline exceeded"},
		{"a filter that is down", 503, "", "upstream connect error in filter chain"},
	},
	nanoagent.ErrBadCall: {
		{"llama.cpp arguments", 500, "", "Failed to parse tool call arguments as JSON: parse error at line 1, column 27: invalid string"},
		{"llama.cpp output", 500, "", "Failed to parse input at pos 184: <tool_call>bash the rate limit is exceeded"},
		{"Ollama", 500, "", "error parsing tool call: raw='{', err=unexpected end of JSON input"},
	},
	nanoagent.ErrAuth: {
		{"MiniMax", 401, "authorized_error", "login fail: Please carry the API secret key in the 'Authorization' field of the request header (1004)"},
		{"expired", 400, "INVALID_ARGUMENT", "API key expired. Please renew the API key."},
		{"a cloud's access policy", 403, "SECURITY_POLICY_VIOLATED", "Request is prohibited by organization's policy."},
	},
	nanoagent.ErrBadRequest: {
		{"reply limit range", 400, "", "Range of max_tokens should be [1, 65536]"},
		{"reply limit in the request", 400, "", "The parameter `max_tokens` specified in the request are not valid: integer above maximum value, expected a value <= 32768, but got 65536"},
		{"reply limit too large", 400, "invalid_value", "max_tokens is too large: 20480. This model supports at most 16384 completion tokens, whereas you provided 20480."},
		{"reply limit beyond the window", 400, "", "max_tokens=65536 cannot be greater than max_model_len=32768"},
		{"thinking budget", 400, "", "The thinking budget 99999 is out of range and exceeds the limit"},
		{"request bytes", 413, "request_too_large", "Request exceeds the maximum size"},
		{"image bytes", 400, "", "messages.5.content.1.image.source.base64: image exceeds 5 MB maximum: 6000000 bytes > 5242880 bytes"},
		{"a long id", 400, "string_above_max_length", "Invalid 'input[5].id': string too long. Expected a string with maximum length 64."},
		{"a tool's name", 400, "", "Invalid schema for function 'get_credit_limit': 'context_window' is not of type 'object'"},
		{"a quoted value", 400, "", "Invalid value: 'rate_limit'."},
		{"echoed input", 400, "", "[{'type': 'missing', 'msg': 'Field required', 'input': {'content': 'my credit balance is too low'}}]"},
		{"a server's flag", 400, "", `"auto" tool choice requires --enable-auto-tool-choice and --tool-call-parser to be set`},
		{"a parameter", 400, "unsupported_parameter", "Unsupported parameter: 'temperature' is not supported with this model."},
	},
}

func TestErrorsAreClassifiedByMeaning(t *testing.T) {
	for kind, cases := range meanings {
		for _, c := range cases {
			t.Run(c.name, func(t *testing.T) {
				body := vendorError(c.code, c.message)
				expectKinds(t, failure(t, &stub{status: c.status, reply: body}, "custom/m", provider.Options{}), kind)
			})
		}
	}
}

func TestAGatewayDoesNotHideTheMeaning(t *testing.T) {
	for kind, cases := range meanings {
		for _, c := range cases {
			t.Run(c.name, func(t *testing.T) {
				body := viaGateway(vendorError(c.code, c.message))
				expectKinds(t, failure(t, &stub{status: c.status, reply: body}, "custom/m", provider.Options{}), kind)
			})
		}
	}
}

func TestANestedErrorKeepsItsWords(t *testing.T) {
	for nested, want := range map[string]string{
		`Upstream said: {"error":{"message":"no \u003cgood\u003e"}}. Request 7`: "Upstream said: no <good>: Request 7",
		`{"error":{"why":"unusual"}}`:                                           `{"error":{"why":"unusual"}}`,
		`a } before a {`:                                                        "a } before a {",
	} {
		if e := failure(t, &stub{reply: vendorError("", nested)}, "custom/m", provider.Options{}); e.Message != want {
			t.Errorf("got the message %q, want %q", e.Message, want)
		}
	}
}

func TestSpendLimitInTheDetails(t *testing.T) {
	body := js("{'type':'error','error':{'type':'rate_limit_error','message':'No.','details':{'error_code':'enforced_spend_limit_reached'}}}")
	expectKinds(t, failure(t, &stub{status: 429, reply: body}, "anthropic", provider.Options{}), nanoagent.ErrQuota)
}

func TestRequestTooLargeForTheRateLimit(t *testing.T) {
	for _, c := range []meaningCase{
		{"Groq", 413, "rate_limit_exceeded", groqTooLarge},
		{"only the code", 413, "rate_limit_exceeded", "No."},
		{"OpenAI", 429, "rate_limit_exceeded", "Request too large for gpt-4o in organization org-x on tokens per min (TPM): Limit 30000, Requested 61337. " +
			"The input or output tokens must be reduced in order to run successfully. Visit https://platform.openai.com/account/rate-limits to learn more."},
		{"inside a reply", 200, "", groqTooLarge},
	} {
		t.Run(c.name, func(t *testing.T) {
			e := failure(t, &stub{status: c.status, header: http.Header{"Retry-After": {"1"}}, reply: vendorError(c.code, c.message)}, "groq", provider.Options{})
			expectKinds(t, e, nanoagent.ErrRateLimit, nanoagent.ErrContextFull)
			expect(t, e.Error(), "too large for the rate limit", "!window", "!\n")
			if e.RetryAfter != 0 {
				t.Errorf("it asks for a wait of %v, which cannot help", e.RetryAfter)
			}
		})
	}
}

func TestASessionShrinksToFitTheRateLimit(t *testing.T) {
	const limit = 6000 // bytes
	vendor, rejected := &stub{}, 0
	client := &http.Client{Transport: roundTripper(func(r *http.Request) (*http.Response, error) {
		*vendor = stub{reply: whole("'content':'Noted.'")}
		if r.ContentLength > limit {
			vendor = tooLargeForGroq()
			rejected++
		}
		return vendor.RoundTrip(r)
	})}
	agent := &nanoagent.Agent{
		Provider: must(t, "custom/m", provider.Options{BaseURL: "http://vendor.test", HTTPClient: client}),
		Store:    new(memstore.Sessions), Limits: nanoagent.Limits{Retries: -1},
	}
	for turn := range 12 {
		message := nanoagent.User(strings.Repeat("word ", 200))
		if _, err := agent.Session(nanoagent.Key{Owner: "ann", ID: "1"}).Run(t.Context(), []nanoagent.Message{message}); err != nil {
			t.Fatalf("turn %d: %v", turn+1, err)
		}
	}
	if rejected == 0 {
		t.Error("no request was too large")
	}
}

func TestErrorCodesYieldToAMoreSpecificMessage(t *testing.T) {
	minimax := js("{'base_resp':{'status_code':2013,'status_msg':'invalid params, context window exceeds limit'}}")
	expectKinds(t, failure(t, &stub{reply: minimax}, "minimax", provider.Options{}), nanoagent.ErrContextFull)

	spec := &provider.Spec{Name: "own", BaseURL: "http://vendor.test", ErrorCodes: map[string]error{
		"1": nanoagent.ErrBadRequest, "2": nanoagent.ErrRateLimit, "3": nanoagent.ErrRefused, "4": nanoagent.ErrUnavailable,
		"insufficient_quota": nanoagent.ErrRateLimit,
	}}
	for _, c := range []struct {
		status        int
		code, message string
		kind          error
	}{
		{500, "1", "invalid params", nanoagent.ErrBadRequest},
		{500, "1", "unknown model", nanoagent.ErrUnknownModel},
		{200, "2", "input token limit exceeded", nanoagent.ErrRateLimit},
		{200, "2", "insufficient balance", nanoagent.ErrQuota},
		{400, "3", "the prompt is too long to check", nanoagent.ErrRefused},
		{429, "4", "busy", nanoagent.ErrUnavailable},
		{429, "insufficient_quota", currentQuota, nanoagent.ErrRateLimit},
	} {
		expectKinds(t, failure(t, &stub{status: c.status, reply: vendorError(c.code, c.message)}, "own/m", provider.Options{Spec: spec}), c.kind)
	}
}

// failedStreams returns the ways in which a stream of the Responses protocol reports an error.
func failedStreams(code, message string) []string {
	members := "'code':'" + code + "','message':'" + message + "'"
	return []string{
		sse("{'type':'response.failed','response':{'status':'failed','error':{" + members + "}}}"),
		sse("{'type':'error'," + members + "}"),
		"event: error\n" + sse("{'type':'error','error':{'type':'invalid_request_error',"+members+"}}"),
	}
}

func TestPolicyErrorInAStreamIsFinal(t *testing.T) {
	for _, code := range []string{"bio_policy", "cyber_policy", "misalignment_policy_violation"} {
		for _, reply := range failedStreams(code, "The request was stopped.") {
			primary := (&stub{reply: reply}).provider(t, "custom/m", provider.Options{Protocol: provider.Responses})
			spare := &stub{reply: whole("'content':'a'")}
			_, err := chat(t, fallback(primary, spare.provider(t, "custom/m", provider.Options{})), true)
			if expectKinds(t, err, nanoagent.ErrRefused); nanoagent.Retryable(err) || spare.req != nil {
				t.Errorf("%s was retried or sent to the spare", code)
			}
		}
	}
}

func TestWaitInAStream(t *testing.T) {
	for _, reply := range failedStreams("rate_limit_exceeded", "Rate limit reached on tokens per min (TPM). Please try again in 11.054s. Visit the docs.") {
		e := failure(t, &stub{reply: reply}, "custom/m", provider.Options{Protocol: provider.Responses})
		if expectKinds(t, e, nanoagent.ErrRateLimit); e.RetryAfter != 11054*time.Millisecond {
			t.Errorf("%s asks for a wait of %v", reply, e.RetryAfter)
		}
	}
}

func TestWaitInTheBody(t *testing.T) {
	for body, want := range map[string]time.Duration{
		says("Please try again in 28ms."):                  28 * time.Millisecond,
		says("Please try again in 1m2.5s. Need more?"):     62500 * time.Millisecond,
		says("Please retry after 45 seconds."):             45 * time.Second,
		says("Please retry in 30.5s."):                     30500 * time.Millisecond,
		says("Try again in 2 minutes 5 seconds or later"):  125 * time.Second,
		says("Try again in 99999999999999999999999 hours"): 24 * time.Hour,
		says("Retry after 3 attempts"):                     0,
		says("Your limit will reset at 2026-07-14 07:49"):  0,
		"{'error':{'resets_in_seconds':7139}}":             7139 * time.Second,
		"{'error':{'details':[{'retryDelay':'-1s'}]}}":     0,
	} {
		if got := failure(t, &stub{status: 429, reply: js(body)}, "custom/m", provider.Options{}).RetryAfter; got != want {
			t.Errorf("%s gives %v, want %v", body, got, want)
		}
	}
	s := &stub{status: 429, header: http.Header{"Retry-After": {"3"}}, reply: js(says("Try again in 9s"))}
	if got := failure(t, s, "custom/m", provider.Options{}).RetryAfter; got != 3*time.Second {
		t.Errorf("got %v, want the header's wait", got)
	}
}

func TestFinishReasons(t *testing.T) {
	for _, c := range []struct {
		reason, native string
		finish         nanoagent.Finish
		kind           error
	}{
		{reason: "end", finish: nanoagent.FinishStop},
		{reason: "stop", native: "a_reason_of_its_own", finish: nanoagent.FinishStop},
		{reason: "max_completion_tokens", finish: nanoagent.FinishLength},
		{reason: "sensitive", finish: nanoagent.FinishContentFilter},
		{reason: "content_policy_violation", finish: nanoagent.FinishContentFilter},
		{reason: "IMAGE_RECITATION", finish: nanoagent.FinishContentFilter},
		{reason: "abort", kind: nanoagent.ErrUnavailable},
		{reason: "server_error", kind: nanoagent.ErrUnavailable},
		{reason: "stop", native: "network_error", kind: nanoagent.ErrUnavailable},
		{reason: "repetition", kind: nanoagent.ErrCutStream},
		{reason: "model_context_window_exceeded", kind: nanoagent.ErrContextFull},
		{reason: "length", native: "model_length", kind: nanoagent.ErrContextFull},
		{reason: "MALFORMED_FUNCTION_CALL", kind: nanoagent.ErrBadCall},
		{reason: "MISSING_THOUGHT_SIGNATURE", kind: nanoagent.ErrBadRequest},
		{reason: "stop_unexpectedly", kind: nanoagent.ErrBadReply},
	} {
		t.Run(strings.TrimSpace(c.reason+" "+c.native), func(t *testing.T) {
			reply := sse(delta("'content':'a'"), "{'choices':[{'finish_reason':'"+c.reason+"','native_finish_reason':'"+c.native+"'}]}", done)
			resp, err := chat(t, (&stub{reply: reply}).provider(t, "custom/m", provider.Options{}), true)
			if !errors.Is(err, c.kind) || err == nil && resp.Finish != c.finish {
				t.Errorf("got %+v, %v", resp, err)
			}
		})
	}
}
