package httpapi

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/nanoagent/nanoagent/internal/jsonx"
	"github.com/nanoagent/nanoagent/internal/text"
)

// startBodyTimeout gives the client ClientTimeout from now to send its body, if it has one.
// That also bounds net/http, which waits for the rest of a body that the handler did not read.
func (h *Handler) startBodyTimeout(w http.ResponseWriter, r *http.Request) {
	if r.ContentLength != 0 {
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(h.opts.ClientTimeout)) // not every writer has deadlines
	}
}

// closeAfterReply has a refusal sent at once. Otherwise HTTP/1 would first wait for the body, to reuse the connection.
func closeAfterReply(w http.ResponseWriter, r *http.Request) {
	if r.ContentLength != 0 && r.ProtoMajor == 1 {
		w.Header().Set("Connection", "close")
	}
}

// readBody runs on every route, even one that takes no body, since the deadline can be lifted only when the body has arrived.
func (h *Handler) readBody(w *reply, r *http.Request) ([]byte, error) {
	if r.Body == nil || r.Body == http.NoBody {
		return nil, nil
	}
	if r.ContentLength > h.opts.MaxBodyBytes {
		return nil, h.tooLarge()
	}
	h.startBodyTimeout(w.ResponseWriter, r) // the time that authentication took is not the client's
	body, err := io.ReadAll(http.MaxBytesReader(w.ResponseWriter, r.Body, h.opts.MaxBodyBytes))
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return nil, h.tooLarge()
	} else if errors.Is(err, os.ErrDeadlineExceeded) {
		return nil, &apiError{http.StatusRequestTimeout, "timeout", "the body took too long to arrive"}
	} else if err != nil {
		return nil, invalid("the body broke off")
	}
	_ = w.control.SetReadDeadline(time.Time{}) // or it would cancel a long request
	return body, nil
}

func (h *Handler) tooLarge() error {
	return &apiError{http.StatusRequestEntityTooLarge, "too_large", fmt.Sprintf("the body is over %d bytes", h.opts.MaxBodyBytes)}
}

// unmarshal decodes a request's body into v. Every route uses it, so that none escapes the limit on values.
func unmarshal(body []byte, v any, opts json.Options) error {
	body = bytes.TrimPrefix(body, []byte("\uFEFF"))
	if limit := maxValues(len(body)); jsonx.CountValues(body, limit) > limit {
		return invalid("the body has too many JSON values: one of %d bytes may have %d", len(body), limit)
	}
	err := json.Unmarshal(body, v, opts)
	semantic, ok := errors.AsType[*json.SemanticError](err)
	switch {
	case err == nil:
		return nil
	case !ok:
		return invalid("the body is not JSON in UTF-8: %s", text.Short(err.Error(), 200))
	case semantic.JSONPointer == "":
		return invalid("the body must be a JSON object")
	case errors.Is(err, json.ErrUnknownName):
		return invalid("unknown field %s", text.Short(string(semantic.JSONPointer), 100))
	}
	return invalid("the field %s has the wrong type or form", text.Short(string(semantic.JSONPointer), 100))
}

// maxValues returns how many JSON values a body of the given size may hold.
//
// A value such as {} takes three bytes to send and hundreds to serve, so the count must follow
// the size. The shortest real messages take about 10 bytes a value, and a conversation may
// have 7,000 of those. A body with more values than that must average 64 bytes for each.
func maxValues(size int) int {
	const (
		always         = 2000
		maxShortValues = 20_000
		shortValue     = 8
		usualValue     = 64
	)
	return always + max(min(size/shortValue, maxShortValues), size/usualValue)
}
