package codec

import (
	"bytes"
	"errors"
	"io"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/nanoagent/nanoagent/internal/jsonx"
)

// JoinArguments returns the JSON object that the pieces of a call's arguments come to, or
// else their text and false. Most servers send each piece once, but some send all that they have so far.
func JoinArguments(pieces []string) (string, bool) {
	joined, ok := oneObject(strings.Join(pieces, ""))
	if ok {
		return joined, true
	}
	for i := 1; i < len(pieces); i++ {
		if !strings.HasPrefix(pieces[i], pieces[i-1]) && pieces[i-1] != "{}" {
			return joined, false
		}
	}
	if last, ok := oneObject(pieces[len(pieces)-1]); ok {
		return last, true
	}
	return joined, false
}

// oneObject returns the object that s holds, compact. Proxies may put a placeholder
// such as {} beside it, or repeat it. Any other text comes back as it is, with false.
func oneObject(s string) (string, bool) {
	if object, ok := jsonx.Object([]byte(s)); ok {
		return string(object), true
	}
	dec := jsontext.NewDecoder(strings.NewReader(s), jsonx.Lenient)
	found := []byte("{}")
	for {
		value, err := dec.ReadValue()
		if errors.Is(err, io.EOF) {
			return string(found), true
		}
		object, ok := jsonx.Object(value)
		switch {
		case err != nil || !ok:
			return s, false
		case len(found) == len("{}"):
			found = object
		case len(object) > len("{}") && !bytes.Equal(object, found):
			return s, false
		}
	}
}
