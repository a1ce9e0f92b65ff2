// Package optional looks for the optional interfaces of a host's value.
package optional

import "reflect"

// As returns v as the interface T, unless v may only have inherited T from a field that it embeds.
// Such a wrapper usually changes other methods, as to map keys or to decrypt, and the inherited
// shortcut would go round that without a word.
func As[T any](v any) (T, bool) {
	found, ok := v.(T)
	if !ok {
		return found, false
	}
	t, wanted := reflect.TypeOf(v), reflect.TypeFor[T]()
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	for i := 0; t.Kind() == reflect.Struct && i < t.NumField(); i++ {
		if f := t.Field(i); f.Anonymous && (f.Type.Implements(wanted) || reflect.PointerTo(f.Type).Implements(wanted)) {
			return found, false
		}
	}
	return found, true
}
