// Package jsonx holds the JSON settings that the whole module shares.
package jsonx

import (
	"bytes"
	stdjson "encoding/json"
	"errors"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
)

// Lenient accepts the invalid UTF-8 and repeated names that vendors and tools produce.
var Lenient = json.JoinOptions(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))

// Hosts write their structs for encoding/json, so its rules apply to them.
var hostDecoding = json.JoinOptions(jsonv1.DefaultOptionsV1(), json.WithUnmarshalers(json.JoinUnmarshalers(
	json.UnmarshalFromFunc(exactNumber),
	json.UnmarshalFunc(func(data []byte, n *stdjson.Number) error { return stdjson.Unmarshal(data, n) }),
)))

// Marshal is encoding/json's Marshal without the HTML escapes, which only confuse a model.
func Marshal(v any) ([]byte, error) {
	var out bytes.Buffer
	enc := stdjson.NewEncoder(&out)
	enc.SetEscapeHTML(false)
	err := enc.Encode(v)
	return bytes.TrimSuffix(out.Bytes(), []byte("\n")), err
}

// Unmarshal is encoding/json's Unmarshal, except that an integer too large for
// a float64 reaches an interface value as a json.Number instead of rounded.
func Unmarshal(data []byte, v any) error { return json.Unmarshal(data, v, hostDecoding) }

func exactNumber(dec *jsontext.Decoder, v *any) error {
	if dec.PeekKind() != '0' {
		return errors.ErrUnsupported
	}
	raw, err := dec.ReadValue()
	if err != nil {
		return err
	}
	f, err := strconv.ParseFloat(string(raw), 64)
	if err != nil || (f >= 1<<53 || f <= -(1<<53)) && !bytes.ContainsAny(raw, ".eE") {
		*v = stdjson.Number(raw)
	} else {
		*v = f
	}
	return nil
}

// Object returns a copy of raw in its final form: compact, with the fewest
// escapes, and with numbers and member order as written. Blank and null mean
// the empty object. If raw is anything else, Object returns {} and false.
func Object(raw []byte) ([]byte, bool) {
	raw = bytes.TrimSpace(raw)
	if len(raw) == 0 || string(raw) == "null" {
		return []byte("{}"), true
	}
	if raw[0] == '{' {
		if out, err := jsontext.AppendFormat(make([]byte, 0, len(raw)), raw, Lenient); err == nil {
			return out, true
		}
	}
	return []byte("{}"), false
}

// AppendString appends s as a JSON string. Invalid UTF-8 becomes U+FFFD.
func AppendString[S ~string | ~[]byte](dst []byte, s S) []byte {
	dst, _ = jsontext.AppendQuote(dst, s) // the error only reports the replacement
	return dst
}
