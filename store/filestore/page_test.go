package filestore_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/store/filestore"
)

// manySessions writes n sessions for one owner, into a folder that last changed a while ago.
func manySessions(t testing.TB, n int) (dir string) {
	dir = t.TempDir()
	check(os.Mkdir(filepath.Join(dir, "ada"), 0o700))
	for i := range n {
		writeFile(filepath.Join(dir, "ada", fmt.Sprintf("s%06d.jsonl", i)),
			fmt.Sprintf(`{"format":"nanoagent-session","version":1,"owner":"ada","id":"s%06d"}`+"\n"+`{"v":1,"seq":1}`+"\n", i))
	}
	check(os.Chtimes(filepath.Join(dir, "ada"), time.Time{}, time.Now().Add(-time.Minute)))
	return dir
}

func pageThrough(t testing.TB, store *filestore.Sessions, limit int) (sessions int) {
	for after := ""; ; {
		page := must(store.ListPage(t.Context(), "ada", after, limit))
		if len(page) == 0 {
			return sessions
		}
		sessions, after = sessions+len(page), page[len(page)-1].Key.ID
	}
}

func TestPagingIsLinear(t *testing.T) {
	allocations := func(n int) float64 {
		store := must(filestore.OpenSessions(manySessions(t, n)))
		return testing.AllocsPerRun(1, func() {
			if got := pageThrough(t, store, 10); got != n {
				t.Errorf("got %d of %d sessions", got, n)
			}
		})
	}
	if few, many := allocations(100), allocations(1000); many > 12*few {
		t.Errorf("ten times the sessions took %.0f times the allocations", many/few)
	}
}

func TestALaterPageSeesWhatAnotherProcessDid(t *testing.T) {
	dir := manySessions(t, 4)
	store, other := must(filestore.OpenSessions(dir)), must(filestore.OpenSessions(dir))
	must(store.ListPage(t.Context(), "ada", "", 1))
	check(other.Delete(t.Context(), nanoagent.Key{Owner: "ada", ID: "s000001"}))
	for i := range 20 { // soon after each other, so that the folder's time may not move
		id := "s000000" + strings.Repeat("x", 20-i)
		check(add(t, other, nanoagent.Key{Owner: "ada", ID: id}, numbered(1, 1)...))
		if page := must(store.ListPage(t.Context(), "ada", "s000000", 1)); page[0].Key.ID != id {
			t.Fatalf("the page starts with %q, not %q", page[0].Key.ID, id)
		}
	}
}

func BenchmarkPaging(b *testing.B) {
	for _, n := range []int{500, 5000, 50_000} {
		b.Run(fmt.Sprint("sessions=", n), func(b *testing.B) {
			store := must(filestore.OpenSessions(manySessions(b, n)))
			for b.Loop() {
				pageThrough(b, store, 50)
			}
		})
	}
}
