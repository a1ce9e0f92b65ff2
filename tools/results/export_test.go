package results

import (
	"testing"
	"time"
)

// SetTimeout changes how long a search or query may take, until the test ends.
func SetTimeout(t *testing.T, timeout time.Duration) {
	before := workTimeout
	workTimeout = timeout
	t.Cleanup(func() { workTimeout = before })
}
