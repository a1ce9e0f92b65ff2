package storetest_test

import (
	"testing"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/store/memstore"
	"github.com/nanoagent/nanoagent/store/storetest"
)

func Example() {
	// The body of your store's test:
	_ = func(t *testing.T) {
		storetest.TestSessions(t, func(*testing.T) nanoagent.SessionStore { return &memstore.Sessions{} })
		storetest.TestMemory(t, func(*testing.T) nanoagent.Memory { return &memstore.Memory{} })
	}
}
