package bus_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/nanoagent/nanoagent/assistant/bus"
)

func TestErrorsKeepTheirCause(t *testing.T) {
	cause := errors.New("cause")
	if err := bus.Permanent(cause); !errors.Is(err, bus.ErrPermanent) || !errors.Is(err, cause) || err.Error() != "cause" {
		t.Errorf("Permanent: %v", err)
	}
	if err := bus.RetryAfter(time.Second, cause); errors.Is(err, bus.ErrPermanent) || !errors.Is(err, cause) {
		t.Errorf("RetryAfter: %v", err)
	}
}

// A channel says with its error what the host should do next.
func ExampleRetryAfter() {
	err := bus.RetryAfter(3*time.Second, errors.New("HTTP 429"))
	if e, ok := errors.AsType[*bus.RetryError](err); ok {
		fmt.Println("wait", e.Wait)
	}
	// Output: wait 3s
}
