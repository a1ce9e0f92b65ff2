package nanoagent

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"strings"
	"time"
)

// Why a run ended without a whole answer. Test for them with [errors.Is].
var (
	ErrTruncated      = errors.New("the reply was stopped by the token limit")
	ErrRefused        = errors.New("the model or its vendor refused")
	ErrEmptyReply     = errors.New("the model's reply was empty")
	ErrIterationLimit = errors.New("too many model calls in one turn")
	ErrNoProgress     = errors.New("the model keeps making the same calls with the same results")
	ErrBudget         = errors.New("the budget is spent")
	ErrNoPrice        = errors.New("no price is known for the model")
	ErrInvalidAnswer  = errors.New("the answer does not fit the type")
	ErrNeedsApproval  = errors.New("a tool call needs approval or an answer, and there is no one to ask")
	ErrStopped        = errors.New("the turn was stopped before its answer")
)

// Errors of sessions.
var (
	ErrPaused          = errors.New("the turn is waiting for approval or a result")
	ErrUnknownDecision = errors.New("the decision's id is used or unknown")
	ErrInvalidDecision = errors.New("the decision does not fit what is pending")
	ErrNoTurn          = errors.New("the session has no such turn")
	ErrConflict        = errors.New("the session is no longer held by this turn")

	// ErrToolUnavailable means that an approved call, or a subagent that has begun, needs a tool that
	// this process lacks or has in another form, as during a rolling deploy. The turn stays open with
	// the call pending, and a [Session.Resume] in a process that has the tool runs it as it was approved.
	ErrToolUnavailable = errors.New("the call cannot run in this process")
)

// The kinds of [ProviderError]. The loop retries the first four.
var (
	ErrUnavailable  = errors.New("the vendor is unreachable or overloaded")
	ErrRateLimit    = errors.New("rate limited")
	ErrCutStream    = errors.New("the reply broke off")
	ErrBadCall      = errors.New("the model wrote a malformed tool call")
	ErrAuth         = errors.New("the key was not accepted")
	ErrQuota        = errors.New("the account's quota is spent")
	ErrUnknownModel = errors.New("unknown model")
	ErrContextFull  = errors.New("the context window is full")
	ErrBadRequest   = errors.New("the vendor rejected the request")
	ErrBadReply     = errors.New("the server's reply is not a model's")
)

// A ProviderError is a failed model call. It never holds a key.
type ProviderError struct {
	Kind       error         // one of the kinds above or [ErrRefused], or an error that wraps two of them; [errors.Is] matches it
	Model      ModelInfo     // where the request went
	Status     int           // of the HTTP reply, if there was one
	Code       string        // the vendor's own
	Message    string        // the vendor's words, or what came instead
	Hint       string        // what to check
	RetryAfter time.Duration // how long the vendor asked us to wait
	Err        error         // the cause, if it was not the vendor's reply
}

func (e *ProviderError) Error() string {
	var b strings.Builder
	if e.Model != (ModelInfo{}) {
		fmt.Fprintf(&b, "%s/%s at %s: ", e.Model.Vendor, e.Model.Model, e.Model.BaseURL)
	}
	if e.Kind != nil {
		b.WriteString(e.Kind.Error())
	} else {
		b.WriteString("the model call failed")
	}
	if e.Status != 0 {
		fmt.Fprintf(&b, " (HTTP %d)", e.Status)
	}
	if e.Message != "" {
		b.WriteString(": " + e.Message)
	}
	if e.Err != nil {
		b.WriteString(": " + e.Err.Error())
	}
	if e.Hint != "" {
		b.WriteString("; " + e.Hint)
	}
	return b.String()
}

// Is matches the error's Kind.
func (e *ProviderError) Is(target error) bool { return errors.Is(e.Kind, target) }

func (e *ProviderError) Unwrap() error { return e.Err }

// Retryable reports whether a model call that failed with err may succeed if sent again.
func Retryable(err error) bool {
	if e, ok := errors.AsType[*ProviderError](err); ok && errors.Is(e, ErrContextFull) {
		return false // even as a rate limit, which no wait would lift for a request of this size
	}
	for _, kind := range []error{ErrUnavailable, ErrRateLimit, ErrCutStream, ErrBadCall} {
		if errors.Is(err, kind) {
			return true
		}
	}
	if e, ok := errors.AsType[*ProviderError](err); ok && e.Kind != nil {
		return false
	}
	_, network := errors.AsType[net.Error](err)
	_, file := errors.AsType[*fs.PathError](err) // whose Errno passes for a net.Error
	return network && !file || errors.Is(err, io.ErrUnexpectedEOF)
}
