package codec

import (
	"bytes"
	"errors"
	"io"
	"strconv"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/nanoagent/nanoagent/internal/jsonx"
)

// A Scanner walks one JSON value with jsontext's tokens, which costs half of
// what decoding into a struct does. Its callers read what they know. The rest
// is skipped, as is a value of a kind they do not expect: vendors differ freely.
// The first syntax error ends the walk, and Close returns it.
type Scanner struct {
	dec  jsontext.Decoder
	src  bytes.Buffer
	data []byte
	err  error
}

var scanners = sync.Pool{New: func() any { return new(Scanner) }}

// Scan walks data with read.
func Scan(data []byte, read func(*Scanner)) error {
	s := scanners.Get().(*Scanner)
	defer s.release()
	s.open(data)
	read(s)
	return s.close()
}

func (s *Scanner) release() {
	s.open(nil)
	scanners.Put(s)
}

func (s *Scanner) open(data []byte) {
	s.src, s.data, s.err = *bytes.NewBuffer(data), data, nil
	s.dec.Reset(&s.src, jsonx.Lenient)
}

func (s *Scanner) close() error {
	if s.err == nil && s.dec.InputOffset() == 0 {
		s.Raw()
	}
	if s.err == nil && len(bytes.TrimSpace(s.data[s.dec.InputOffset():])) > 0 {
		return errors.New("more follows the JSON value")
	}
	if s.err != nil && errors.Is(s.err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return s.err
}

// Is reports whether the next value starts with the byte kind, such as '{' or '"'.
func (s *Scanner) Is(kind jsontext.Kind) bool { return s.err == nil && s.dec.PeekKind() == kind }

// Raw reads the next value, as a slice of the scanned data.
func (s *Scanner) Raw() Value {
	if s.err != nil {
		return nil
	}
	v, err := s.dec.ReadValue()
	if err != nil {
		s.err = err
		return nil
	}
	end := int(s.dec.InputOffset())
	return s.data[end-len(v) : end : end]
}

// Object yields the name of each member of the next value, leaving the scanner at the member's value.
func (s *Scanner) Object(yield func(name []byte) bool) {
	if !s.enter('{') {
		return
	}
	for s.Is('"') {
		name := s.Raw()
		if s.err != nil {
			return
		}
		at := s.dec.InputOffset()
		if !yield(name[1 : len(name)-1]) {
			return
		}
		s.skipUnread(at)
	}
	s.leave('}')
}

// Array yields the position of each element of the next value, leaving the scanner at the element.
func (s *Scanner) Array(yield func(i int) bool) {
	if !s.enter('[') {
		return
	}
	for i := 0; s.err == nil && !s.Is(']'); i++ {
		at := s.dec.InputOffset()
		if !yield(i) {
			return
		}
		s.skipUnread(at)
	}
	s.leave(']')
}

func (s *Scanner) skipUnread(at int64) {
	if s.err == nil && s.dec.InputOffset() == at {
		_, s.err = s.dec.ReadValue()
	}
}

func (s *Scanner) enter(kind jsontext.Kind) bool {
	if !s.Is(kind) {
		s.Raw()
		return false
	}
	_, s.err = s.dec.ReadToken()
	return s.err == nil
}

func (s *Scanner) leave(kind jsontext.Kind) {
	if s.err != nil {
		return
	}
	var t jsontext.Token
	if t, s.err = s.dec.ReadToken(); s.err == nil && t.Kind() != kind {
		s.err = errors.New("unexpected " + t.Kind().String())
	}
}

// Member reads the next value, an object, and returns one of its members.
func (s *Scanner) Member(want string) (v Value) {
	for name := range s.Object {
		if string(name) == want {
			v = s.Raw()
		}
	}
	return v
}

// A Value is valid JSON, or empty if it was absent.
type Value []byte

// Is reports whether v is the string s, written without escapes.
func (v Value) Is(s string) bool { return v.HasText() && string(v[1:len(v)-1]) == s }

// HasText reports whether v is a string that is not empty.
func (v Value) HasText() bool { return len(v) > 2 && v[0] == '"' }

// Present reports whether v is there and is not null.
func (v Value) Present() bool { return len(v) > 0 && v[0] != 'n' }

// Text returns the string that v holds, or "".
func (v Value) Text() string {
	var buf [64]byte
	return string(v.appendText(buf[:0]))
}

func (v Value) appendText(dst []byte) []byte {
	if v.HasText() {
		dst, _ = jsontext.AppendUnquote(dst, v) // the error only reports that bad UTF-8 was replaced
	}
	return dst
}

// Float returns the number that v holds, quoted or not, if it is a plausible count or price.
func (v Value) Float() (float64, bool) {
	if !v.Present() {
		return 0, false
	}
	f, err := strconv.ParseFloat(string(bytes.Trim(v, `"`)), 64)
	if err != nil || !(f >= 0 && f < 1e15) {
		return 0, false
	}
	return f, true
}

// Int is Float for counts, with 0 for anything else.
func (v Value) Int() int {
	if len(v) == 1 { // most indexes
		return int(v[0] - '0')
	}
	f, _ := v.Float()
	return int(f)
}
