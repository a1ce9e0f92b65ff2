package transport

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/nanoagent/nanoagent"
)

const (
	maxErrorBody = 64 << 10
	errorWait    = 5 * time.Second

	// A server may keep a stream open after its last event. Waiting this long
	// for the end is worth it, since it saves the connection.
	drainWait = 100 * time.Millisecond
)

var readers = sync.Pool{New: func() any { return bufio.NewReaderSize(nil, 8<<10) }}

func (x *exchange) read() error {
	if x.resp.StatusCode/100 != 2 {
		var body bytes.Buffer
		x.watch.rest(&body, errorWait)
		return Reported(body.Bytes())
	}
	labelledStream := strings.HasPrefix(x.resp.Header.Get("Content-Type"), "text/event-stream")
	if labelledStream {
		x.watch.setTimeouts(&x.opts, true)
	}
	r := readers.Get().(*bufio.Reader)
	r.Reset(&x.watch)
	defer func() { r.Reset(nil); readers.Put(r) }()

	first, err := skipSpace(r)
	switch {
	case errors.Is(err, io.EOF):
		return &nanoagent.ProviderError{Kind: nanoagent.ErrCutStream, Message: "its body is empty"}
	case err != nil:
		return x.broken(nanoagent.ErrCutStream, err)
	case first == '{' || first == '[':
		err = x.readWhole(r)
	case first == '<':
		page, _ := io.ReadAll(io.LimitReader(r, maxErrorBody))
		err = Unexpected(page)
	default:
		err = x.readStream(r, labelledStream)
	}
	if err != nil {
		return err
	}
	return x.sink.End()
}

// skipSpace passes the blank lines that keep a slow reply alive, and a byte order mark.
func skipSpace(r *bufio.Reader) (byte, error) {
	for {
		b, err := r.ReadByte()
		if err != nil {
			return 0, err
		}
		if strings.IndexByte(" \t\r\n\xef\xbb\xbf", b) < 0 {
			return b, r.UnreadByte()
		}
	}
}

func (x *exchange) readWhole(r *bufio.Reader) error {
	if x.resp.ContentLength > int64(x.MaxReply) {
		return TooLarge(x.MaxReply)
	}
	x.watch.expectWhole()
	body, err := r.Peek(r.Size()) // most replies fit, and need no copy
	if err == nil {
		body, err = io.ReadAll(io.LimitReader(r, int64(x.MaxReply)+1))
	}
	if err != nil && !errors.Is(err, io.EOF) {
		_ = x.sink.Whole(body) // only so that it counts what came, which the vendor bills
		return x.broken(nanoagent.ErrCutStream, err)
	}
	if len(body) > x.MaxReply {
		return TooLarge(x.MaxReply)
	}
	return x.sink.Whole(body)
}

func (x *exchange) readStream(r *bufio.Reader, labelled bool) error {
	events := eventReader{r: r, limit: x.MaxReply}
	for seen := false; ; seen = true {
		name, data, err := events.next()
		switch {
		case errors.Is(err, errTooLarge):
			return TooLarge(x.MaxReply)
		case err != nil:
			return x.streamEnded(err, events.stray, seen || labelled)
		case name == "error" || data[0] == '[' && parseFault(data).marked:
			return Reported(data)
		case events.err != nil && x.sink.Complete() && !isObject(data): // cut after the model had finished
			continue
		}
		last, err := x.sink.Event(name, data)
		if err != nil {
			return err
		}
		if last && parseFault(events.stray).marked {
			return Reported(events.stray)
		}
		if last {
			x.watch.rest(io.Discard, drainWait)
			return nil
		}
	}
}

// streamEnded judges a stream that stopped without its closing event.
func (x *exchange) streamEnded(err error, stray []byte, wasStream bool) error {
	switch {
	case parseFault(stray).marked: // Gemini ends a failed stream with a bare JSON error
		return Reported(stray)
	case x.sink.Complete():
		return nil
	case !errors.Is(err, io.EOF):
		return x.broken(nanoagent.ErrCutStream, err)
	case !wasStream && len(stray) > 0 && !isFieldStart(stray):
		return Unexpected(stray)
	default:
		return &nanoagent.ProviderError{Kind: nanoagent.ErrCutStream, Message: "the stream ended before the model had finished " + string(stray)}
	}
}

func isFieldStart(line []byte) bool {
	return bytes.HasPrefix([]byte("data"), line) || bytes.HasPrefix([]byte("event"), line)
}

// TooLarge is the error for a reply beyond the limit.
func TooLarge(limit int) error {
	return &nanoagent.ProviderError{Kind: nanoagent.ErrBadReply, Message: fmt.Sprintf("it is larger than %d bytes", limit), Hint: "see Options.MaxReplyBytes"}
}

func (x *exchange) status() int {
	if x.resp == nil {
		return 0
	}
	return x.resp.StatusCode
}

func (x *exchange) replyHeader() http.Header {
	if x.resp == nil {
		return nil
	}
	return x.resp.Header
}
