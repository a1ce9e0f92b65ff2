package filestore_test

import (
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/store/filestore"
)

// A long id is read from its file, which may go and come back under the same name.
func TestListBesideASessionBegunAnew(t *testing.T) {
	store := must(filestore.OpenSessions(t.TempDir()))
	long := nanoagent.Key{Owner: key.Owner, ID: strings.Repeat("X", 60)}
	var done atomic.Bool
	var wg sync.WaitGroup
	for range 16 {
		wg.Go(func() {
			for !done.Load() {
				if _, err := store.List(t.Context(), key.Owner); err != nil {
					t.Error(err)
					done.Store(true)
				}
			}
		})
	}
	for i := 0; i < 200 && !done.Load(); i++ {
		check(add(t, store, long, numbered(1, 1)...))
		check(store.Delete(t.Context(), long))
	}
	done.Store(true)
	wg.Wait()
}
