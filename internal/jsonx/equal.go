package jsonx

import (
	"reflect"
	"slices"
)

// Equal reports whether a and b are the same JSON value, whatever their spacing and the order of their members.
func Equal(a, b []byte) bool {
	var x, y any
	return Unmarshal(a, &x) == nil && Unmarshal(b, &y) == nil && reflect.DeepEqual(x, y)
}

// Contains reports whether whole is the same JSON value as part, except that its objects may have further members.
func Contains(whole, part []byte) bool {
	var x, y any
	return Unmarshal(whole, &x) == nil && Unmarshal(part, &y) == nil && contains(x, y)
}

func contains(whole, part any) bool {
	switch part := part.(type) {
	case map[string]any:
		object, ok := whole.(map[string]any)
		for name, value := range part {
			member, found := object[name]
			ok = ok && found && contains(member, value)
		}
		return ok
	case []any:
		array, ok := whole.([]any)
		return ok && slices.EqualFunc(array, part, contains)
	default:
		return whole == part
	}
}
