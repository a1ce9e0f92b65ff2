package transport

import (
	"bufio"
	"bytes"
	"errors"
	"io"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/nanoagent/nanoagent/internal/jsonx"
)

var errTooLarge = errors.New("event too large")

// An eventReader splits a stream into server-sent events, without allocating for each.
// Unlike a browser, it delivers an event that lacks its blank line, as some servers' do.
type eventReader struct {
	r     *bufio.Reader
	limit int

	name  string // kept between events, most of which repeat it
	data  []byte
	long  []byte // a line that does not fit r's buffer
	rest  []byte // lines that have been read and not used
	stray []byte // the first lines that are no part of any event
	err   error  // what follows rest
}

// next returns an event that is valid until the next call. The stream's clean end is io.EOF.
func (e *eventReader) next() (name string, data []byte, err error) {
	e.data = e.data[:0]
	for lines := 0; e.fill(); {
		line, after := cutLine(e.rest)
		field, value, _ := bytes.Cut(line, []byte(":"))
		value = bytes.TrimPrefix(value, []byte(" "))
		switch string(field) {
		case "error": // older llama.cpp
			name = "error"
			fallthrough
		case "data":
			if lines++; lines == 2 && name != "error" && isObject(e.data) {
				return name, bytes.TrimSpace(e.data), nil
			}
			if e.data = append(append(e.data, value...), '\n'); len(e.data) > e.limit {
				return "", nil, errTooLarge
			}
		case "event":
			if data = bytes.TrimSpace(e.data); name != "" && len(data) > 0 {
				return name, data, nil
			}
			if value = bytes.TrimSpace(value); e.name != string(value) {
				e.name = string(value)
			}
			name = e.name
		case "", "id", "retry":
		default:
			e.stray = append(e.stray, line[:min(len(line), maxErrorBody-len(e.stray))]...)
		}
		if e.rest = after; len(line) == 0 {
			if data = bytes.TrimSpace(e.data); len(data) > 0 || name == "error" {
				return name, data, nil
			}
			name, e.data, lines = "", e.data[:0], 0
		}
	}
	if data = bytes.TrimSpace(e.data); errors.Is(e.err, io.EOF) && (len(data) > 0 || name == "error") {
		return name, data, nil
	}
	return "", nil, e.err
}

// fill reports whether there is another line.
func (e *eventReader) fill() bool {
	if len(e.rest) > 0 || e.err != nil {
		return len(e.rest) > 0
	}
	if e.rest, e.err = e.r.ReadSlice('\n'); e.err == nil {
		return true
	}
	e.long = append(e.long[:0], e.rest...)
	for errors.Is(e.err, bufio.ErrBufferFull) {
		e.rest, e.err = e.r.ReadSlice('\n')
		if e.long = append(e.long, e.rest...); len(e.long) > e.limit {
			e.long, e.err = nil, errTooLarge
		}
	}
	e.rest = e.long
	return len(e.rest) > 0
}

// cutLine takes the first line off s, which has an LF at most at its end, and drops its indentation.
func cutLine(s []byte) (line, after []byte) {
	switch s[0] {
	case '\n':
		return nil, nil
	case ' ', '\t':
		s = bytes.TrimLeft(s, " \t")
	}
	if i := bytes.IndexByte(s, '\r'); i >= 0 {
		return s[:i], bytes.TrimPrefix(s[i+1:], []byte("\n"))
	}
	return bytes.TrimSuffix(s, []byte("\n")), nil
}

func isObject(data []byte) bool {
	v := jsontext.Value(data)
	return v.Kind() == '{' && v.IsValid(jsonx.Lenient)
}
