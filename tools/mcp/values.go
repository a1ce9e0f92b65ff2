package mcp

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/nanoagent/nanoagent/internal/jsonx"
)

// maxValues returns how many JSON values a message of the given size may hold.
//
// A value such as {} takes three bytes to send and several hundred to decode, so the count
// must follow the size. The fixed part, 65,536 by default, leaves room for a table of results.
func maxValues(size, maxMessageBytes int) int {
	return max(maxMessageBytes, defaultMessageBytes)/256 + size/64
}

// checkValues refuses a message that would cost too much to decode.
func checkValues(message []byte, maxMessageBytes int) error {
	if limit := maxValues(len(message), maxMessageBytes); len(message) > limit && jsonx.CountValues(message, limit) > limit {
		return fmt.Errorf("a message has too many JSON values: one of %d bytes may have %d, or more with a higher MaxMessageBytes", len(message), limit)
	}
	return nil
}

// checkedBodies passes on the requests whose bodies are within the limits.
func checkedBodies(next http.Handler, maxMessageBytes int) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Body != nil {
			body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, int64(maxMessageBytes)))
			if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
				err = tooLarge(maxMessageBytes)
			} else if err != nil {
				http.Error(w, "the body broke off", http.StatusBadRequest)
				return
			} else {
				err = checkValues(body, maxMessageBytes)
			}
			if err != nil {
				http.Error(w, err.Error(), http.StatusRequestEntityTooLarge)
				return
			}
			r = r.WithContext(r.Context()) // a handler must not change the request that it was given
			r.Body = io.NopCloser(bytes.NewReader(body))
		}
		next.ServeHTTP(w, r)
	})
}

// A checkedInput gives the SDK a client's messages, each only after it has been checked.
type checkedInput struct {
	io.Closer
	source  io.LimitedReader
	decoder *jsontext.Decoder // of source
	limit   int
	checked bytes.Buffer
}

func newCheckedInput(in io.ReadCloser, maxMessageBytes int) *checkedInput {
	c := &checkedInput{Closer: in, source: io.LimitedReader{R: in}, limit: maxMessageBytes}
	c.decoder = jsontext.NewDecoder(&c.source, jsonx.Lenient)
	return c
}

func (c *checkedInput) Read(p []byte) (int, error) {
	if c.checked.Len() == 0 {
		c.source.N = int64(c.limit)
		message, err := c.decoder.ReadValue()
		if err == nil {
			err = checkValues(message, c.limit)
		} else if c.source.N == 0 {
			err = tooLarge(c.limit)
		}
		if err != nil {
			return 0, err
		}
		c.checked.Write(message)
		c.checked.WriteByte('\n')
	}
	return c.checked.Read(p)
}
