package args

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/nanoagent/nanoagent/internal/jsonx"
	"github.com/nanoagent/nanoagent/internal/text"
)

const (
	// MaxDepth bounds the nesting of arguments and schemas.
	MaxDepth = 100
	// The validator takes some hundred bytes for each value, however short.
	maxValues = 250_000
	// The validator does exact arithmetic, so 1e999999 would cost it dearly.
	maxDigits   = 400
	maxExponent = 3 // digits
)

var errTooDeep = fmt.Errorf("the JSON is nested more than %d deep", MaxDepth)

// CheckDepth refuses valid JSON that is nested too deep to be put in a history,
// where it would be nested deeper still.
func CheckDepth(data []byte) error {
	if bytes.Count(data, []byte("["))+bytes.Count(data, []byte("{")) <= MaxDepth {
		return nil
	}
	for dec := jsontext.NewDecoder(bytes.NewBuffer(data), jsonx.Lenient); dec.StackDepth() <= MaxDepth; {
		if _, err := dec.ReadToken(); err != nil {
			return nil
		}
	}
	return errTooDeep
}

type reader struct {
	src    bytes.Buffer
	dec    jsontext.Decoder
	values int
}

var readers = sync.Pool{New: func() any { return new(reader) }}

// parse builds the tree that the validator wants, with numbers kept as written.
func parse(data []byte) (any, error) {
	r, _ := readers.Get().(*reader)
	r.src = *bytes.NewBuffer(data) // the decoder reads a Buffer in place
	r.dec.Reset(&r.src, jsonx.Lenient)
	r.values = 0
	v, err := r.value()
	if err == nil {
		if _, end := r.dec.ReadToken(); !errors.Is(end, io.EOF) {
			v, err = nil, errNotObject
		}
	}
	r.src = bytes.Buffer{}
	r.dec.Reset(&r.src)
	readers.Put(r)
	return v, err
}

func (r *reader) value() (any, error) {
	tok, err := r.dec.ReadToken()
	if err != nil {
		return nil, err
	}
	if r.dec.StackDepth() > MaxDepth {
		return nil, errTooDeep
	}
	if r.values++; r.values > maxValues {
		return nil, fmt.Errorf("the JSON has more than %d values", maxValues)
	}
	switch tok.Kind() {
	case '{':
		return r.object()
	case '[':
		return r.array()
	case '"':
		return tok.String(), nil
	case '0':
		return number(tok.String())
	case 't', 'f':
		return tok.Bool(), nil
	default:
		return nil, nil
	}
}

func (r *reader) object() (any, error) {
	obj := map[string]any{}
	for {
		tok, err := r.dec.ReadToken()
		if err != nil || tok.Kind() == '}' {
			return obj, err
		}
		name := tok.String()
		v, err := r.value()
		if err != nil {
			return nil, err
		}
		if old, ok := obj[name]; ok && !reflect.DeepEqual(old, v) {
			return nil, fmt.Errorf("%q is given twice, with different values", text.Short(name, 40))
		}
		obj[name] = v
	}
}

func (r *reader) array() (any, error) {
	list := []any{}
	for r.dec.PeekKind() != ']' {
		v, err := r.value()
		if err != nil {
			return nil, err
		}
		list = append(list, v)
	}
	_, err := r.dec.ReadToken()
	return list, err
}

func number(s string) (json.Number, error) {
	e := strings.IndexAny(s, "eE")
	if len(s) > maxDigits || e >= 0 && len(strings.TrimLeft(s[e+1:], "+-0")) > maxExponent {
		return "", fmt.Errorf("the number %s is out of range", text.Short(s, 40))
	}
	return json.Number(s), nil
}
