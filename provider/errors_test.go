package provider_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/provider"
)

func says(message string) string { return "{'error':{'message':'" + message + "'}}" }

func geminiQuota(id string) string {
	return "{'error':{'code':429,'message':'You exceeded your current quota','status':'RESOURCE_EXHAUSTED','details':[{'violations':[{'quotaId':'" + id + "'}]},{'retryDelay':'7.5s'}]}}"
}

var errorCases = []struct {
	status int
	body   string
	kind   error
}{
	{401, says("bad"), nanoagent.ErrAuth},
	{403, "", nanoagent.ErrAuth},
	{400, says("API key not valid. Please pass a valid API key."), nanoagent.ErrAuth},
	{402, "", nanoagent.ErrQuota},
	{429, "{'error':{'message':'x','code':'insufficient_quota'}}", nanoagent.ErrQuota},
	{400, says("Your credit balance is too low"), nanoagent.ErrQuota},
	{429, geminiQuota("RequestsPerDayPerProject"), nanoagent.ErrQuota},
	{429, "[" + geminiQuota("RequestsPerMinute") + "]", nanoagent.ErrRateLimit},
	{429, says("Too many tokens for this model: reduce the length, or see /billing"), nanoagent.ErrRateLimit},
	{429, says("Resource has been exhausted (e.g. check quota)."), nanoagent.ErrRateLimit},
	{410, "{'status':410,'detail':'The model x has reached its end of life'}", nanoagent.ErrUnknownModel},
	{413, says("prompt is too long"), nanoagent.ErrContextFull},
	{400, says("Prompt 超长"), nanoagent.ErrContextFull},
	{408, "", nanoagent.ErrUnavailable},
	{500, says("oops"), nanoagent.ErrUnavailable},
	{502, "<html>model not found</html>", nanoagent.ErrUnavailable},
	{529, "{'type':'error','error':{'type':'overloaded_error','message':'Overloaded'}}", nanoagent.ErrUnavailable},
	{500, says("image input is not supported - hint: you may need to provide the mmproj"), nanoagent.ErrBadRequest},
	{500, says("Failed to load image or audio file"), nanoagent.ErrBadRequest},
	{404, says("No endpoints found that support image input"), nanoagent.ErrBadRequest},
	{413, "<html>Too large</html>", nanoagent.ErrBadRequest},
	{422, "{'detail':[{'msg':'Extra inputs are not permitted'}]}", nanoagent.ErrBadRequest},
	{400, "{'error':{'code':'content_filter','message':'filtered'}}", nanoagent.ErrRefused},
	{400, says("Content Exists Risk"), nanoagent.ErrRefused},
	{403, says("This model requires moderation. Your input was flagged"), nanoagent.ErrRefused},
	{400, "{'error':{'code':'tool_use_failed','message':'no'}}", nanoagent.ErrBadCall},
	{404, says("The model `x` does not exist"), nanoagent.ErrUnknownModel},
	{404, "{'type':'error','error':{'type':'not_found_error','message':'model: x'}}", nanoagent.ErrUnknownModel},
	{404, "404 page not found", nanoagent.ErrBadReply},
	{400, says("maximum context length is 8192 tokens"), nanoagent.ErrContextFull},
	{400, "{'error':{'message':'Provider returned error','metadata':{'raw':'prompt is too long'}}}", nanoagent.ErrContextFull},
	{400, "{'error':{'code':'1261','message':'x'}}", nanoagent.ErrContextFull},
	{200, "{'error':{'code':1302,'message':'x'}}", nanoagent.ErrRateLimit},
}

func failure(t *testing.T, s *stub, model string, opts provider.Options) *nanoagent.ProviderError {
	t.Helper()
	_, err := chat(t, s.provider(t, model, opts), false)
	e, ok := errors.AsType[*nanoagent.ProviderError](err)
	if !ok {
		t.Fatalf("got the error %v, want a ProviderError", err)
	}
	return e
}

func TestErrorKinds(t *testing.T) {
	for _, c := range errorCases {
		e := failure(t, &stub{status: c.status, reply: js(c.body)}, "zhipu/glm", provider.Options{})
		if !errors.Is(e, c.kind) || e.Status != c.status || e.Model.Model != "glm" {
			t.Errorf("%d %s: got %v, want %q", c.status, c.body, e, c.kind)
		}
	}
}

func TestHints(t *testing.T) {
	e := failure(t, &stub{status: 401}, "zhipu", provider.Options{Getenv: env("ZHIPUAI_API_KEY=" + testKey)})
	expect(t, e.Hint, "ZHIPUAI_API_KEY", "open.bigmodel.cn", "!ZAI_")
	expect(t, failure(t, &stub{status: 401}, "vllm/m", provider.Options{Getenv: env()}).Hint, "no key is set", "VLLM_API_KEY")
	expect(t, failure(t, &stub{status: 404, reply: js(says("model not found"))}, "groq/x", provider.Options{}).Error(), "groq/x", "MODEL")
}

func TestAPageIsNotBlamedOnTheKey(t *testing.T) {
	e := failure(t, &stub{status: 403, reply: "<h1>Blocked</h1>" + strings.Repeat("<script>", 8000)}, "vllm/m", provider.Options{})
	expect(t, e.Error(), "HTML page: Blocked;", "proxy", "!holds a key")
}

func TestRetryAfter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, c := range []struct {
			name, value, body string
			want              time.Duration
		}{
			{"Retry-After", "3", "", 3 * time.Second},
			{"Retry-After", "0.5", "", 500 * time.Millisecond},
			{"Retry-After", time.Now().Add(time.Minute).UTC().Format(http.TimeFormat), "", time.Minute},
			{"Retry-After", "1e99", "", 24 * time.Hour},
			{"Retry-After", "-1", "", 0},
			{"Retry-After", "NaN", "", 0},
			{"Retry-After-Ms", "250", "", 250 * time.Millisecond},
			{"", "", geminiQuota("PerMinute"), 7500 * time.Millisecond},
		} {
			s := &stub{status: 429, header: http.Header{c.name: {c.value}}, reply: js(c.body)}
			if got := failure(t, s, "groq", provider.Options{}).RetryAfter; got != c.want {
				t.Errorf("%s: %s gives %v, want %v", c.name, c.value, got, c.want)
			}
		}
	})
}

func TestErrorsHoldNoSecret(t *testing.T) {
	opts := provider.Options{
		BaseURL: "https://me:secret-password@vendor.test/v1?key=secret-in-url",
		Headers: http.Header{"x-gateway": {"Bearer secret-in-header"}}, Query: url.Values{"sig": {"secret/in+query"}},
	}
	echo := "secret-password secret-in-url secret-in-header secret/in+query secret%2Fin%2Bquery " + testKey
	for _, s := range []*stub{
		{status: 401, reply: js("{'error':{'code':'" + testKey + "','message':'\\u001b[2J\\u202e\\n" + echo + "'}}")},
		{status: 500, reply: strings.Repeat("x", 990) + testKey},
		{reply: "<html>" + echo},
		{reply: sse(finish(testKey))},
		{status: 307, header: http.Header{"Location": {"https://elsewhere.test/?key=secret-in-url"}}},
	} {
		e := failure(t, s, "custom/m", opts)
		expect(t, fmt.Sprintf("%v %#v", e, e), "!secret", "!\x1b", "!\u202e", "!\n")
	}

	opts.HTTPClient = &http.Client{Transport: roundTripper(func(r *http.Request) (*http.Response, error) {
		return nil, fmt.Errorf("%v %v", r.URL, r.Header)
	})}
	opts.Token = func(context.Context) (string, error) { return "secret-token", nil }
	p := must(t, "custom/m", opts)
	_, err := chat(t, p, false)
	for ; err != nil; err = errors.Unwrap(err) {
		expect(t, err.Error(), "!secret")
	}
	expect(t, fmt.Sprintf("%v %+v %#v", p, p, p), "!secret", "custom/m")
}
