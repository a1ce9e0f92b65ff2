package codec

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/nanoagent/nanoagent/internal/jsonx"
	"github.com/nanoagent/nanoagent/internal/transport"
	"github.com/nanoagent/nanoagent/provider/catalog"
)

var reservedFields = strings.Fields("model messages input contents system instructions systemInstruction tools stream")

// Fields writes the members that follow a body's messages, with the host's patch applied.
type Fields struct {
	patch   map[string]json.RawMessage
	patched []string
	buf     []byte
}

func newPatch(e *transport.Endpoint, own map[string]json.RawMessage) (map[string]json.RawMessage, error) {
	patch := map[string]json.RawMessage{}
	if e.Protocol == catalog.Chat {
		maps.Copy(patch, e.Spec.Body)
	}
	maps.Copy(patch, own)
	for name, value := range patch {
		if slices.Contains(reservedFields, name) {
			return nil, fmt.Errorf("the field %q comes from the request and cannot be set in Options.Body", name)
		}
		compact, err := jsonx.Marshal(value)
		if err != nil {
			return nil, fmt.Errorf("the field %q in Options.Body is not JSON; a string needs its quotes", name)
		}
		patch[name] = compact
	}
	return patch, nil
}

// Patched reports whether the host gives the member a value of its own.
func (f *Fields) Patched(name string) bool {
	patch, ok := f.patch[name]
	return ok && string(patch) != "null"
}

// Raw adds a member whose value is JSON already.
func (f *Fields) Raw(name, value string) {
	if patch, ok := f.patch[name]; ok {
		f.patched = append(f.patched, name)
		if value = string(merge([]byte(value), patch)); value == "null" {
			return
		}
	}
	f.buf = append(append(jsonx.AppendString(append(f.buf, ','), name), ':'), value...)
}

// Int adds a member unless n is zero or less.
func (f *Fields) Int(name string, n int) {
	if n > 0 {
		f.Raw(name, strconv.Itoa(n))
	}
}

func (f *Fields) close() []byte {
	if len(f.patch) > 0 {
		for _, name := range slices.Sorted(maps.Keys(f.patch)) {
			if !slices.Contains(f.patched, name) {
				f.Raw(name, "null")
			}
		}
	}
	return append(f.buf, '}')
}

// merge applies a JSON merge patch (RFC 7396).
func merge(value, patch json.RawMessage) json.RawMessage {
	var members, changes map[string]json.RawMessage
	if jsonx.Unmarshal(value, &members) != nil || jsonx.Unmarshal(patch, &changes) != nil || members == nil || changes == nil {
		return patch
	}
	for name, change := range changes {
		if members[name] = merge(members[name], change); string(change) == "null" {
			delete(members, name)
		}
	}
	merged, _ := jsonx.Marshal(members) // every value was just parsed
	return merged
}
