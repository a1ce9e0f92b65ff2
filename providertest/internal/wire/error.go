package wire

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/http"
	"strconv"
	"time"

	"github.com/nanoagent/nanoagent"
)

// An Error is a refusal that can be put in any vendor's format.
type Error struct {
	Status     int
	Code       string // as OpenAI names it
	Param      string
	Message    string
	RetryAfter time.Duration

	// Correctable marks a refusal that a client cannot always foresee, and can
	// answer by sending the same conversation in another way.
	Correctable bool
}

func invalid(param, message string) *Error {
	if param != "" {
		message = param + ": " + message
	}
	return &Error{Status: http.StatusBadRequest, Param: param, Message: message}
}

// Translate returns what a vendor of the protocol would send in place of err.
func Translate(p Protocol, err error) *Error {
	e := kindOf(p, err)
	if pe, ok := errors.AsType[*nanoagent.ProviderError](err); ok {
		e.Status, e.Code, e.RetryAfter = cmp.Or(pe.Status, e.Status), cmp.Or(pe.Code, e.Code), pe.RetryAfter
		e.Message = cmp.Or(pe.Message, e.Message)
	}
	return e
}

// kindOf keeps the vendors' own key words, by which clients tell errors apart.
func kindOf(p Protocol, err error) *Error {
	by := func(openAI, anthropic, gemini string) string {
		return pick(p == Anthropic, anthropic, pick(p == Gemini, gemini, openAI))
	}
	e := &Error{Status: http.StatusBadRequest, Message: err.Error()}
	switch {
	case errors.Is(err, nanoagent.ErrAuth):
		e.Status, e.Code = pick(p == Gemini, http.StatusBadRequest, http.StatusUnauthorized), "invalid_api_key"
		e.Message = by("Incorrect API key provided.", "invalid x-api-key", "API key not valid.")
	case errors.Is(err, nanoagent.ErrRateLimit):
		e.Status, e.Code, e.Message = http.StatusTooManyRequests, "rate_limit_exceeded", "Rate limit reached."
	case errors.Is(err, nanoagent.ErrQuota):
		e.Status, e.Code = pick(p == Anthropic, http.StatusBadRequest, http.StatusTooManyRequests), "insufficient_quota"
		e.Message = pick(p == Anthropic, "Your credit balance is too low.", "You exceeded your current quota, please check your plan and billing details.")
	case errors.Is(err, nanoagent.ErrUnavailable):
		e.Status, e.Message = pick(p == Anthropic, 529, http.StatusServiceUnavailable), "Overloaded"
	case errors.Is(err, nanoagent.ErrUnknownModel):
		e.Status, e.Code = http.StatusNotFound, "model_not_found"
		e.Message = by("The model does not exist.", "model: not found", "models/this is not found for API version v1beta.")
	case errors.Is(err, nanoagent.ErrContextFull):
		e.Code = "context_length_exceeded"
		e.Message = by("Your input exceeds the context window of this model.", "prompt is too long: 200001 tokens > 200000 maximum",
			"The input token count (1048577) exceeds the maximum number of tokens allowed (1048576).")
	case errors.Is(err, nanoagent.ErrBadCall):
		e.Code = "tool_use_failed"
	case !errors.Is(err, nanoagent.ErrBadRequest):
		e.Status = http.StatusInternalServerError
	}
	return e
}

// Write sends e as a whole HTTP reply.
func (e *Error) Write(w http.ResponseWriter, p Protocol) {
	if e.RetryAfter > 0 {
		// OpenAI and Anthropic add the finer header, which also keeps tests quick.
		w.Header().Set("Retry-After", strconv.Itoa(int(math.Ceil(e.RetryAfter.Seconds()))))
		w.Header().Set("Retry-After-Ms", strconv.FormatInt(max(e.RetryAfter.Milliseconds(), 1), 10))
	}
	writeJSON(w, e.Status, e.body(p))
}

func (e *Error) body(p Protocol) object {
	anthropic, google := "invalid_request_error", "INVALID_ARGUMENT"
	switch {
	case e.Status == http.StatusUnauthorized:
		anthropic, google = "authentication_error", "UNAUTHENTICATED"
	case e.Status == http.StatusForbidden:
		anthropic, google = "permission_error", "PERMISSION_DENIED"
	case e.Status == http.StatusNotFound:
		anthropic, google = "not_found_error", "NOT_FOUND"
	case e.Status == http.StatusTooManyRequests:
		anthropic, google = "rate_limit_error", "RESOURCE_EXHAUSTED"
	case e.Status == http.StatusInternalServerError:
		anthropic, google = "api_error", "INTERNAL"
	case e.Status > http.StatusInternalServerError:
		anthropic, google = "overloaded_error", "UNAVAILABLE"
	}
	switch p {
	case Anthropic:
		return object{"type": "error", "error": object{"type": anthropic, "message": e.Message}}
	case Gemini:
		return object{"error": object{"code": e.Status, "message": e.Message, "status": google, "details": array(e.googleDetails())}}
	}
	kind := pick(e.Status >= http.StatusInternalServerError, "server_error", "invalid_request_error")
	if e.Status == http.StatusTooManyRequests {
		kind = pick(e.Code == "insufficient_quota", e.Code, "requests")
	}
	return object{"error": object{"type": kind, "message": e.Message, "code": pick[any](e.Code != "", e.Code, nil), "param": pick[any](e.Param != "", e.Param, nil)}}
}

func (e *Error) googleDetails() (details []object) {
	const rpc = "type.googleapis.com/google.rpc."
	switch e.Code {
	case "invalid_api_key":
		details = append(details, object{"@type": rpc + "ErrorInfo", "reason": "API_KEY_INVALID"})
	case "insufficient_quota", "rate_limit_exceeded":
		period := pick(e.Code == "insufficient_quota", "Day", "Minute")
		details = append(details, object{"@type": rpc + "QuotaFailure", "violations": []object{{"quotaId": "GenerateRequestsPer" + period + "PerProjectPerModel"}}})
	}
	if e.RetryAfter > 0 {
		details = append(details, object{"@type": rpc + "RetryInfo", "retryDelay": fmt.Sprintf("%.3fs", e.RetryAfter.Seconds())})
	}
	return details
}
