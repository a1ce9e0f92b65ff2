// Package mcpconfig reads MCP servers' settings as other clients write them, for both
// package mcp and the assistant's config, so that an entry can be pasted into either.
package mcpconfig

import (
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// MaxKeys is the most keys that one server may have. Translating each looks at the rest.
const MaxKeys = 100

// A Member is one key of a server's entry, and its value.
type Member struct {
	Key   string
	Value jsontext.Value
}

// Fold makes camelCase, snake_case and kebab-case the same.
func Fold(key string) string {
	return strings.NewReplacer("_", "", "-", "").Replace(strings.ToLower(key))
}

// Translate returns what m says in our keys, which may be nothing. A key that it does not
// know comes back unchanged. entry is all of the server's members. No error quotes a value.
func Translate(m Member, entry []Member) ([]Member, error) {
	// An alias gives way to our own key if the entry has both.
	alias := func(key string, value jsontext.Value) []Member {
		if slices.ContainsFunc(entry, func(other Member) bool { return Fold(other.Key) == Fold(key) && isSet(other.Value) }) {
			return nil
		}
		return []Member{{key, value}}
	}
	if m.Value.Kind() == 'n' {
		return nil, nil
	}
	switch key := Fold(m.Key); key {
	case "enabled", "enable", "isactive", "disabled":
		return translateSwitch(m, entry)
	case "command":
		return translateCommand(m.Value, entry), nil
	case "args":
		return []Member{{"args", stringList(m.Value)}}, nil
	case "env", "headers":
		return []Member{{key, stringMap(m.Value)}}, nil
	case "environment":
		return alias("env", stringMap(m.Value)), nil
	case "serverurl", "baseurl", "httpurl":
		return alias("url", m.Value), nil
	case "type":
		return []Member{{"type", transport(m.Value)}}, nil
	case "transport", "transporttype":
		if m.Value.Kind() == '"' {
			return alias("type", transport(m.Value)), nil
		}
	case "timeout":
		if n, err := strconv.ParseFloat(strings.Trim(string(m.Value), `"`), 64); err == nil && n > 0 && !math.IsInf(n, 0) {
			return alias("toolTimeout", encode(timeoutSeconds(n))), nil
		}
	case "includetools", "tools":
		return []Member{{"enabledTools", m.Value}}, nil
	case "excludetools":
		return []Member{{"disabledTools", m.Value}}, nil
	case "enabledtools", "disabledtools":
	default:
		if strings.HasSuffix(key, "tools") { // To ignore it would allow what its author meant to forbid.
			return nil, errors.New("unknown key: use enabledTools or disabledTools")
		}
	}
	return []Member{m}, nil
}

func isSet(value jsontext.Value) bool { return value.Kind() != 'n' && string(value) != `""` }

// translateSwitch turns the server off if any of the entry's switches says so.
func translateSwitch(m Member, entry []Member) ([]Member, error) {
	if kind := m.Value.Kind(); kind != 't' && kind != 'f' {
		return nil, errors.New("must be true or false, without quotes")
	}
	off := slices.ContainsFunc(entry, func(other Member) bool {
		switch Fold(other.Key) {
		case "enabled", "enable", "isactive":
			return other.Value.Kind() == 'f'
		case "disabled":
			return other.Value.Kind() == 't'
		}
		return false
	})
	return []Member{{"disabled", encode(off)}}, nil
}

// translateCommand splits a command that is a list of the program and its arguments.
func translateCommand(value jsontext.Value, entry []Member) []Member {
	var words []string
	hasArgs := slices.ContainsFunc(entry, func(other Member) bool { return Fold(other.Key) == "args" && isSet(other.Value) })
	if hasArgs || json.Unmarshal(stringList(value), &words) != nil || len(words) == 0 {
		return []Member{{"command", value}}
	}
	return []Member{{"command", encode(words[0])}, {"args", encode(words[1:])}}
}

// transport drops the types that say only what the command or the URL already shows.
func transport(value jsontext.Value) jsontext.Value {
	if string(value) == `"local"` || string(value) == `"remote"` {
		return encode("")
	}
	return value
}

// timeoutSeconds reads "timeout", which is in seconds for some clients, up to an hour,
// and in milliseconds for others.
func timeoutSeconds(n float64) float64 {
	if n > 3600 || math.Mod(n, 1000) == 0 {
		n /= 1000
	}
	return math.Ceil(n)
}

// stringList and stringMap put quotes around numbers and booleans. They return a value
// of any other form as it is, for the caller's decoder to refuse.
func stringList(value jsontext.Value) jsontext.Value {
	var list []jsontext.Value
	if json.Unmarshal(value, &list) != nil {
		return value
	}
	for i, item := range list {
		list[i] = quoted(item)
	}
	return encode(list)
}

func stringMap(value jsontext.Value) jsontext.Value {
	var object map[string]jsontext.Value
	if json.Unmarshal(value, &object) != nil {
		return value
	}
	for key, item := range object {
		object[key] = quoted(item)
	}
	return encode(object)
}

func quoted(value jsontext.Value) jsontext.Value {
	switch value.Kind() {
	case '0', 't', 'f':
		return encode(string(value))
	}
	return value
}

func encode(v any) jsontext.Value {
	data, _ := json.Marshal(v, json.Deterministic(true)) // All of it was decoded from JSON.
	return data
}
