package transport

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/internal/jsonx"
)

// A fault is what a vendor's error body says, whatever its shape.
type fault struct {
	marked     bool // the body says that it is an error
	message    string
	code       string
	labels     string // codes, types and reasons, for classifying
	status     int    // an HTTP status named in the body
	retryAfter time.Duration
	values     int // read so far
}

// maxValues bounds the work on a body that is all errors.
const maxValues = 200

func parseFault(body []byte) fault {
	var f fault
	var v any
	if len(body) > 0 && json.Unmarshal(body, &v, jsonx.Lenient) == nil {
		f.read(v)
	}
	return f
}

// IsError reports whether raw, the value of a reply's "error", names an error.
// Some servers send an empty one with every reply.
func IsError(raw jsontext.Value) bool {
	if len(raw) == 0 || raw[0] == 'n' || raw[0] == 'f' {
		return false
	}
	f := parseFault(raw)
	return f.message != "" || f.labels != "" || raw[0] == 't'
}

func (f *fault) read(v any) {
	if v == nil || f.values == maxValues {
		return
	}
	f.values++
	switch v := v.(type) {
	case string:
		if !strings.Contains(f.message, v) {
			f.message = strings.TrimPrefix(f.message+": "+v, ": ")
		}
	case []any:
		for _, item := range v[:min(len(v), 8)] {
			f.read(item)
		}
	case map[string]any:
		f.readObject(v)
	}
}

func (f *fault) readObject(o map[string]any) {
	if inner := o["error"]; inner != nil {
		f.read(inner)
		f.marked = f.marked || f.message != "" || f.code != ""
	}
	for _, name := range []string{"code", "status_code", "type", "status", "reason", "quotaId"} {
		label, _ := o[name].(string)
		if n, ok := o[name].(float64); ok && n != 0 {
			label = strconv.Itoa(int(n))
		}
		if n, _ := strconv.Atoi(label); n >= 400 && n < 600 {
			f.status = cmp.Or(f.status, n)
		} else if label != "error" {
			f.code = cmp.Or(f.code, label)
		}
		if label != "" {
			f.labels += " " + label
		}
	}
	if delay, ok := o["retryDelay"].(string); ok {
		f.retryAfter, _ = time.ParseDuration(delay)
	}
	for _, name := range []string{"message", "msg", "status_msg", "detail", "details", "raw", "errors", "base_resp", "violations", "innererror"} {
		f.read(o[name])
	}
	if metadata, ok := o["metadata"].(map[string]any); ok { // a gateway quotes the vendor behind it here
		f.read(metadata["raw"])
	}
}

// A sign is a set of phrases, any of which shows a kind of error. Each phrase
// is one or more pieces joined by &, all of which must be there.
type sign struct {
	kind    error
	phrases string
}

// Signs that hold whatever the status, since vendors disagree on those.
var strongSigns = []sign{
	{nanoagent.ErrBadCall, "tool_use_failed|output_parse_failed|error parsing tool call"},
	{nanoagent.ErrQuota, "resource_exhausted&perday|resource_exhausted&limit: 0,|credits are depleted"},
	{nanoagent.ErrRateLimit, "resource_exhausted|resource has been exhausted"}, // Gemini calls a limit per minute a quota too
	{nanoagent.ErrQuota, "insufficient_quota|exceeded your current quota|exceeded_current_quota|insufficient balance|insufficient_balance|" +
		"insufficient credits|credit balance|billing_hard_limit|billing_not_active|billing_error|arrearage|spending limit|" +
		"specified api usage limits|quota&exhausted|余额不足"},
	{nanoagent.ErrAuth, "api_key_invalid|invalid_api_key|incorrect api key|api key not valid|invalid api key|authentication_error"},
}

// Signs that hold unless the status is 401, 402 or 429.
var requestSigns = []sign{
	{nanoagent.ErrContextFull, "context_length_exceeded|exceed_context_size|too_many_prompt_tokens|context length|context window|context size|context limit|" +
		"prompt is too long|prompt too long|input is too long|messages is too long|maximum prompt length|input token count&exceeds|" +
		"reduce the length|exceeded model token limit|range of input length|prompt exceeds max length|max_model_len|maximum model length|tokens&exceed max message|" +
		"context_window|exceed&max_seq_len|too many input tokens|prompt&超长"},
	{nanoagent.ErrRefused, "content_filter|content_policy|content policy|content management policy|responsibleaipolicy|usage policy|" +
		"data_inspection_failed|datainspectionfailed|content exists risk|sensitivecontent|moderation&flagged|considered high risk"},
	{nanoagent.ErrBadRequest, "image&support|image&decode|image&invalid|image&failed to|image&could not|image&unable to|image: unknown format|" +
		"multimodal|mmproj|pdf&support|pdf&pars|file&not support|unsupported content"},
	{nanoagent.ErrUnknownModel, "model_not_found|deploymentnotfound|invalid_model|invalid model|unknown model|no such model|model_decommissioned|" +
		"model&not found|model&not exist|not a valid model|not_found_error&model|no endpoints found for|model&end of life|model&no longer available"},
}

// Signs for an error inside a reply, which has no status.
var weakSigns = []sign{
	{nanoagent.ErrRateLimit, "rate_limit|rate limit|ratelimit|too many requests"},
	{nanoagent.ErrAuth, "unauthenticated|unauthorized|permission"},
	{nanoagent.ErrBadRequest, "invalid_request|invalid_argument|invalid_prompt|bad_request|badrequest"},
}

func match(signs []sign, said string) error {
	for _, s := range signs {
		for phrase := range strings.SplitSeq(s.phrases, "|") {
			if !slices.ContainsFunc(strings.Split(phrase, "&"), func(piece string) bool { return !strings.Contains(said, piece) }) {
				return s.kind
			}
		}
	}
	return nil
}

// kind classifies the fault, which came with the given HTTP status.
func (f *fault) kind(status int) error {
	if status < 300 {
		status = f.status
	}
	said := strings.ToLower(f.labels + " " + f.message)
	if kind := match(strongSigns, said); kind != nil {
		return kind
	}
	switch status {
	case http.StatusUnauthorized, http.StatusProxyAuthRequired:
		return nanoagent.ErrAuth
	case http.StatusPaymentRequired:
		return nanoagent.ErrQuota
	case http.StatusTooManyRequests:
		return nanoagent.ErrRateLimit
	}
	if kind := match(requestSigns, said); kind != nil {
		return kind
	}
	switch {
	case status == 0:
		return cmp.Or(match(weakSigns, said), nanoagent.ErrUnavailable)
	case status == http.StatusForbidden:
		return nanoagent.ErrAuth
	case status < 400 || status == http.StatusNotFound || status == http.StatusMethodNotAllowed:
		return nanoagent.ErrBadReply
	case status == http.StatusRequestTimeout || status == http.StatusConflict || status >= 498 && status != http.StatusNotImplemented:
		return nanoagent.ErrUnavailable
	default:
		return nanoagent.ErrBadRequest
	}
}

// retryAfter reads how long the headers ask us to wait.
func retryAfter(h http.Header) time.Duration {
	const day = float64(24 * time.Hour) // keeps the conversion in range
	if ms, err := strconv.ParseFloat(h.Get("Retry-After-Ms"), 64); err == nil && ms > 0 {
		return time.Duration(min(ms*float64(time.Millisecond), day))
	}
	if s, err := strconv.ParseFloat(h.Get("Retry-After"), 64); err == nil && s > 0 {
		return time.Duration(min(s*float64(time.Second), day))
	}
	if at, err := http.ParseTime(h.Get("Retry-After")); err == nil {
		return max(time.Until(at), 0)
	}
	return 0
}
