package httpapi

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/nanoagent/nanoagent/internal/jsonx"
	"github.com/nanoagent/nanoagent/internal/text"
)

const (
	keepAlive  = 10 * time.Second // well inside the idle limits of common proxies
	writeBytes = 64 << 10         // ClientTimeout applies to each piece of this size
)

var errClientGone = errors.New("the client is gone")

// A reply writes with a deadline, so that a client which does not read is dropped.
type reply struct {
	http.ResponseWriter
	control *http.ResponseController
	timeout time.Duration

	mu        sync.Mutex // of a stream, which keep-alives also write to
	streaming bool
}

func newReply(w http.ResponseWriter, timeout time.Duration) *reply {
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	return &reply{ResponseWriter: w, control: http.NewResponseController(w), timeout: timeout}
}

func (w *reply) allowTime() {
	_ = w.control.SetWriteDeadline(time.Now().Add(w.timeout)) // not every writer has deadlines
}

func (w *reply) write(data []byte) error {
	for piece := range slices.Chunk(data, writeBytes) {
		w.allowTime()
		if _, err := w.Write(piece); err != nil {
			return errClientGone
		}
	}
	return nil
}

func (w *reply) json(status int, v any) error {
	data, err := json.Marshal(v, jsonx.Lenient)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	return w.write(append(data, '\n'))
}

// event sends v as one server-sent event, after the given lines of other fields.
func (w *reply) event(fields string, v any) error {
	data, err := json.Marshal(v, jsonx.Lenient)
	if err != nil {
		return err
	}
	return w.stream(slices.Concat([]byte(fields), []byte("data: "), data, []byte("\n\n")))
}

// stream sends data at once. Until its first call the status can still be an error's.
func (w *reply) stream(data []byte) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.streaming {
		w.streaming = true
		w.Header().Set("Content-Type", "text/event-stream")
		w.Header().Set("X-Accel-Buffering", "no") // or nginx holds the events back
	}
	if err := w.write(data); err != nil {
		return err
	}
	if err := w.control.Flush(); errors.Is(err, http.ErrNotSupported) {
		return fmt.Errorf("streaming needs middleware whose ResponseWriter has Flush or Unwrap: %w", err)
	} else if err != nil {
		return errClientGone
	}
	_ = w.control.SetWriteDeadline(time.Time{}) // HTTP/2 would end an idle stream at the deadline
	return nil
}

// keepAlive writes comments until stop is called, and calls gone if one fails.
func (w *reply) keepAlive(gone func()) (stop func()) {
	done := make(chan struct{})
	var wg sync.WaitGroup
	wg.Go(func() {
		for tick := time.Tick(keepAlive); ; {
			select {
			case <-done:
				return
			case <-tick:
				if w.stream([]byte(": keep-alive\n\n")) != nil {
					gone()
					return
				}
			}
		}
	})
	return func() { close(done); wg.Wait() }
}

// decode reads the request's JSON body into v.
func (h *Handler) decode(w *reply, r request, v any, opts json.Options) error {
	tooLarge := &apiError{http.StatusRequestEntityTooLarge, "too_large", fmt.Sprintf("the body is over %d bytes", h.opts.MaxBodyBytes)}
	if r.ContentLength > h.opts.MaxBodyBytes {
		return tooLarge
	}
	_ = w.control.SetReadDeadline(time.Now().Add(w.timeout))
	body, err := io.ReadAll(http.MaxBytesReader(w.ResponseWriter, r.Body, h.opts.MaxBodyBytes))
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return tooLarge
	} else if errors.Is(err, os.ErrDeadlineExceeded) {
		return &apiError{http.StatusRequestTimeout, "timeout", "the body took too long to arrive"}
	} else if err != nil {
		return invalid("the body broke off")
	}
	_ = w.control.SetReadDeadline(time.Time{})
	return unmarshal(body, v, opts)
}

func unmarshal(body []byte, v any, opts json.Options) error {
	err := json.Unmarshal(bytes.TrimPrefix(body, []byte("\uFEFF")), v, opts)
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
