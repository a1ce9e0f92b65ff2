package jsonx

import "reflect"

// Equal reports whether a and b are the same JSON value, whatever their spacing and the order of their members.
func Equal(a, b []byte) bool {
	var x, y any
	return Unmarshal(a, &x) == nil && Unmarshal(b, &y) == nil && reflect.DeepEqual(x, y)
}
