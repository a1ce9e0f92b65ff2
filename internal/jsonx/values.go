package jsonx

import (
	"bytes"
	"errors"
	"io"

	"github.com/go-json-experiment/json/jsontext"
)

// MapValues returns JSON with each string, member name and number replaced by what f
// makes of its text. A number that f changes becomes a string.
func MapValues(data []byte, f func(string) (string, error)) ([]byte, error) {
	var out bytes.Buffer
	dec, enc := jsontext.NewDecoder(bytes.NewReader(data), Lenient), jsontext.NewEncoder(&out, Lenient)
	for {
		token, err := dec.ReadToken()
		if errors.Is(err, io.EOF) {
			return bytes.TrimSpace(out.Bytes()), nil
		} else if err != nil {
			return nil, err
		}
		if kind := token.Kind(); kind == '"' || kind == '0' {
			original := token.String()
			mapped, err := f(original)
			if err != nil {
				return nil, err
			}
			if mapped != original {
				token = jsontext.String(mapped)
			}
		}
		if err := enc.WriteToken(token); err != nil {
			return nil, err
		}
	}
}
