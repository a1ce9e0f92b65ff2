package httpapi

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/nanoagent/nanoagent/internal/jsonx"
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
