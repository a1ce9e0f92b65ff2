package httpapi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/nanoagent/nanoagent/service"
	"github.com/nanoagent/nanoagent/service/internal/errcode"
)

// An apiError is an error whose words are meant for the client.
type apiError struct {
	status        int
	code, message string
}

func (e *apiError) Error() string { return e.message }

func invalid(format string, args ...any) error {
	return &apiError{http.StatusBadRequest, "invalid_request", fmt.Sprintf(format, args...)}
}

func forbidden(message string) error {
	return &apiError{http.StatusForbidden, "forbidden", message}
}

func notFound(what string) error {
	return &apiError{http.StatusNotFound, "not_found", "there is no such " + what}
}

// statuses go with the codes of [errcode.ForClient]. Any other is a turn that ran and gave no answer.
var statuses = map[string]int{
	"unknown_decision": http.StatusConflict,
	"invalid_decision": http.StatusBadRequest,
	"no_turn":          http.StatusConflict,
	"context_full":     http.StatusBadRequest,
	"bad_request":      http.StatusBadRequest,
	"rate_limit":       http.StatusTooManyRequests,
	"empty_reply":      http.StatusBadGateway,
	"unavailable":      http.StatusServiceUnavailable,
	"internal":         http.StatusInternalServerError,
}

// openAICodes are those that OpenAI's clients act on, as they spell them.
var openAICodes = map[string]string{"context_full": "context_length_exceeded", "rate_limit": "rate_limit_exceeded"}

// explain returns what the client may know of err, and logs the rest.
func (h *Handler) explain(r *http.Request, err error) *apiError {
	if e, ok := errors.AsType[*apiError](err); ok {
		return e
	}
	switch {
	case errors.Is(err, service.ErrInvalid):
		return &apiError{http.StatusBadRequest, "invalid_request", err.Error()}
	case errors.Is(err, service.ErrFull):
		return &apiError{http.StatusTooManyRequests, "queue_full", err.Error()}
	case errors.Is(err, service.ErrClosed):
		return &apiError{http.StatusServiceUnavailable, "shutting_down", service.ErrClosed.Error()}
	}
	code := errcode.ForClient(err)
	e := &apiError{cmp.Or(statuses[code], http.StatusUnprocessableEntity), cmp.Or(openAICodes[code], code), errcode.Explain(code)}
	if code == "unavailable" { // it may as well be the database
		e.message = "a service that this one needs is unreachable or overloaded"
	}
	if e.status != http.StatusConflict && !errors.Is(r.Context().Err(), context.Canceled) {
		h.opts.Logger.ErrorContext(r.Context(), "request failed", "route", r.Pattern, "error", err)
	}
	return e
}

// errorBody is OpenAI's shape, which serves every route.
type errorBody struct {
	Error struct {
		Message string  `json:"message"`
		Type    string  `json:"type"`
		Param   *string `json:"param"`
		Code    string  `json:"code"`
	} `json:"error"`
}

func (w *reply) fail(e *apiError) {
	var body errorBody
	body.Error.Message, body.Error.Code, body.Error.Type = e.message, e.code, "invalid_request_error"
	if e.status >= http.StatusInternalServerError {
		body.Error.Type = "server_error"
	}
	if w.streaming {
		_ = w.event("", body) // nobody is left to tell if this fails
		return
	}
	if e.status == http.StatusTooManyRequests || e.status == http.StatusServiceUnavailable {
		w.Header().Set("Retry-After", "1")
	}
	_ = w.json(e.status, body)
}
