// Package readahead lets a reader tell a store that it will stop after a few records.
package readahead

import "context"

type key struct{}

// Few returns a context for a read that probably wants only its first few records.
func Few(ctx context.Context) context.Context { return context.WithValue(ctx, key{}, true) }

// IsFew reports whether ctx came from [Few].
func IsFew(ctx context.Context) bool { return ctx.Value(key{}) != nil }
