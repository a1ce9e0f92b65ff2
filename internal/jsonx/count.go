package jsonx

import (
	"bytes"

	"github.com/go-json-experiment/json/jsontext"
)

// CountValues returns how many JSON values data holds at any depth, without building any.
// It stops early once the count is over limit. Past a syntax error it counts each byte
// that could lead to a value, since the caller's decoder may be more forgiving.
func CountValues(data []byte, limit int) (values int) {
	dec := jsontext.NewDecoder(bytes.NewBuffer(data), Lenient)
	for values <= limit {
		isName := NextIsName(dec)
		token, err := dec.ReadToken()
		if err != nil {
			rest := data[dec.InputOffset():]
			return values + bytes.Count(rest, []byte(",")) + bytes.Count(rest, []byte("[")) + bytes.Count(rest, []byte("{"))
		}
		if kind := token.Kind(); !isName && kind != ']' && kind != '}' {
			values++
		}
	}
	return values
}

// NextIsName reports whether the next token is the name of a member, unless it ends the object.
func NextIsName(dec *jsontext.Decoder) bool {
	parent, read := dec.StackIndex(dec.StackDepth())
	return parent == '{' && read%2 == 0
}
