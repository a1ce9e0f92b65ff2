package transport

import (
	"bufio"
	"bytes"
	"errors"
	"io"
)

var errTooLarge = errors.New("event too large")

// An eventReader splits a stream into server-sent events, without allocating for each.
// Unlike a browser, it delivers a last event that lacks its blank line, as some vendors' do.
type eventReader struct {
	r     *bufio.Reader
	limit int

	name  string // kept between events, most of which repeat it
	data  []byte
	long  []byte // a line that does not fit r's buffer
	stray []byte // the first lines that are no part of any event
	err   error
}

// next returns an event that is valid until the next call. The stream's clean end is io.EOF.
func (e *eventReader) next() (name string, data []byte, err error) {
	e.data = e.data[:0]
	for e.err == nil {
		var line []byte
		if line, e.err = e.line(); e.err != nil && !errors.Is(e.err, io.EOF) {
			break
		}
		field, value, _ := bytes.Cut(line, []byte(":"))
		value = bytes.TrimPrefix(value, []byte(" "))
		switch string(field) {
		case "error": // older llama.cpp
			name = "error"
			fallthrough
		case "data":
			if e.data = append(append(e.data, value...), '\n'); len(e.data) > e.limit {
				return "", nil, errTooLarge
			}
		case "event":
			if e.name != string(value) {
				e.name = string(value)
			}
			name = e.name
		case "", "id", "retry":
		default:
			e.stray = append(e.stray, line[:min(len(line), maxErrorBody-len(e.stray))]...)
		}
		if len(line) == 0 || e.err != nil {
			if data = bytes.TrimSpace(e.data); len(data) > 0 || name == "error" {
				return name, data, nil
			}
			name, e.data = "", e.data[:0]
		}
	}
	return "", nil, e.err
}

func (e *eventReader) line() ([]byte, error) {
	line, err := e.r.ReadSlice('\n')
	if err != nil && errors.Is(err, bufio.ErrBufferFull) {
		e.long = append(e.long[:0], line...)
		for errors.Is(err, bufio.ErrBufferFull) {
			line, err = e.r.ReadSlice('\n')
			if e.long = append(e.long, line...); len(e.long) > e.limit {
				return nil, errTooLarge
			}
		}
		line = e.long
	}
	return bytes.TrimSuffix(bytes.TrimSuffix(line, []byte("\n")), []byte("\r")), err
}
