// Package retry times the pauses between attempts.
package retry

import (
	"context"
	"math/rand/v2"
	"time"
)

// Backoff returns the pause after the given number of earlier retries: first,
// doubled each time up to limit, and jittered by half so that clients spread out.
func Backoff(first, limit time.Duration, retries int) time.Duration {
	wait := min(min(first, limit)<<min(retries, 20), limit)
	return wait/2 + rand.N(wait)
}

// Sleep waits for d, and reports false if ctx ended first.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}
