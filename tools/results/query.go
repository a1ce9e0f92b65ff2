package results

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/itchyny/gojq"

	"github.com/nanoagent/nanoagent/internal/jsonx"
	"github.com/nanoagent/nanoagent/internal/text"
)

var errNotJSON = errors.New("the result is not JSON; read it with search or offset")

// A programError is the failure of a jq program. Its message may quote the result.
type programError struct{ message string }

func (e *programError) Error() string { return e.message }

// query runs a jq program on document, and returns room bytes of its output from offset on.
func (r *reader) query(ctx context.Context, document, program string, offset, room int) (excerpt, error) {
	m := newMeter(ctx, r.largeQuery, len(document))
	defer m.close()
	code, err := compile(program, m)
	if err != nil {
		return excerpt{}, fmt.Errorf("the jq program is not valid: %s", text.Short(err.Error(), 200))
	}
	input, err := m.decode(document)
	if err != nil {
		return excerpt{}, err
	}

	out := window{skip: offset, room: room}
	for outputs := code.RunWithContext(m, input); !out.isFull(); {
		value, ok := outputs.Next()
		if halt, isHalt := value.(*gojq.HaltError); !ok || isHalt && halt.Value() == nil {
			break
		}
		m.reserve(walkCost(m, value, nil))
		if err := m.stopped(); err != nil {
			return excerpt{}, err
		}
		if err, failed := value.(error); failed {
			return excerpt{}, &programError{err.Error()}
		}
		line, err := gojq.Marshal(value)
		if err != nil {
			return excerpt{}, err
		}
		out.addLine(line)
	}
	if err := m.stopped(); err != nil { // the program may have caught it
		return excerpt{}, err
	}
	return out.excerpt()
}

// A window keeps one page of a query's output, which may have no end.
type window struct {
	skip, room int
	written    int
	kept       []byte
}

func (w *window) isFull() bool { return len(w.kept) > w.room }

func (w *window) addLine(line []byte) {
	if w.written > 0 {
		w.add([]byte("\n"))
	}
	w.add(line)
}

func (w *window) add(data []byte) {
	start := min(max(w.skip-w.written, 0), len(data))
	for ; start < len(data) && !utf8.RuneStart(data[start]); start-- {
		w.skip--
	}
	w.written += len(data)
	w.kept = append(w.kept, data[start:min(len(data), start+w.room+utf8.UTFMax)]...)
}

func (w *window) excerpt() (excerpt, error) {
	switch {
	case w.written == 0:
		return excerpt{note: "[The query gave no output.]"}, nil
	case len(w.kept) == 0:
		return excerpt{}, fmt.Errorf("offset %d is past the end: the query's output has %d bytes", w.skip, w.written)
	case !w.isFull():
		return excerpt{quote: string(w.kept)}, nil
	}
	quote := text.Head(string(w.kept), w.room)
	if i := strings.LastIndexByte(quote, '\n'); i > len(quote)/2 {
		quote = quote[:i+1] // whole values read better
	}
	return excerpt{quote, fmt.Sprintf("[The output has %d bytes or more. Narrow the query, or repeat it with offset=%d.]",
		w.written, w.skip+len(quote))}, nil
}

// decode builds the value of a JSON document, or an array of the values of several.
func (m *meter) decode(document string) (any, error) {
	decoder := jsontext.NewDecoder(strings.NewReader(document), jsonx.Lenient)
	var values []any
	for decoder.PeekKind() != 0 {
		value, err := m.decodeValue(decoder)
		if stopped := m.stopped(); stopped != nil {
			return nil, stopped
		} else if err != nil {
			return nil, errNotJSON
		}
		values = append(values, value)
	}
	if _, err := decoder.ReadToken(); !errors.Is(err, io.EOF) || len(values) == 0 {
		return nil, errNotJSON
	}
	if len(values) == 1 {
		return values[0], nil
	}
	return values, nil
}

func (m *meter) decodeValue(decoder *jsontext.Decoder) (any, error) {
	if !m.step() {
		return nil, m.stopped()
	}
	token, err := decoder.ReadToken()
	if err != nil {
		return nil, err
	}
	switch token.Kind() {
	case '"':
		return token.String(), nil
	case 't', 'f':
		return token.Bool(), nil
	case '0':
		return m.decodeNumber(token.String()), nil
	case '[':
		array := []any{}
		for decoder.PeekKind() != ']' {
			item, err := m.decodeValue(decoder)
			if err != nil {
				return nil, err
			}
			array = append(array, item)
		}
		_, err = decoder.ReadToken()
		return array, err
	case '{':
		object := map[string]any{}
		for decoder.PeekKind() != '}' {
			name, err := decoder.ReadToken()
			if err != nil {
				return nil, err
			}
			key := name.String()
			if object[key], err = m.decodeValue(decoder); err != nil {
				return nil, err
			}
		}
		_, err = decoder.ReadToken()
		return object, err
	}
	return nil, nil
}

// decodeNumber keeps as written any number that is not a plain int, so that no digit is lost.
func (m *meter) decodeNumber(literal string) any {
	if n, err := strconv.Atoi(literal); err == nil {
		return n
	}
	if len(literal) > maxDigits {
		m.cancel(errLongNumber)
	}
	return json.Number(literal)
}
