package filestore_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/store"
	"github.com/nanoagent/nanoagent/store/filestore"
)

func withFiles(seq int64, names ...string) nanoagent.Record {
	rec := nanoagent.Record{V: 2, Seq: seq, Messages: []nanoagent.Message{nanoagent.User("Look.")}}
	for _, name := range names {
		rec.Messages[0].Parts = append(rec.Messages[0].Parts, pdf(name))
	}
	return rec
}

func storedFiles(dir string) []string {
	return must(filepath.Glob(filepath.Join(dir, "ada", "chat.files", "*")))
}

func TestAFileIsStoredOnceAndErased(t *testing.T) {
	dir := t.TempDir()
	sessions := must(filestore.OpenSessions(dir))
	check(errors.Join(add(t, sessions, key, withFiles(1, "a", "a")), add(t, sessions, key, withFiles(2, "a", "b"))))
	if err := add(t, sessions, key, withFiles(9, "refused")); !errors.Is(err, nanoagent.ErrConflict) {
		t.Errorf("got %v for a record out of order", err)
	}
	equal(t, 2, len(storedFiles(dir)))
	check((&nanoagent.Agent{Store: sessions}).Erase(t.Context(), key.Owner))
	equal(t, []string{".locks"}, tree(dir))
}

func TestAMissingOrDamagedFileIsAnError(t *testing.T) {
	for want, harm := range map[string]func(path string){
		"of record 1 is missing": func(path string) { check(os.Remove(path)) },
		"of record 1 is damaged": func(path string) { writeFile(path, strings.ToUpper(readFile(path))) },
	} {
		dir := t.TempDir()
		sessions := must(filestore.OpenSessions(dir))
		check(add(t, sessions, key, withFiles(1, "a")))
		harm(storedFiles(dir)[0])
		_, err := sessions.Tail(t.Context(), key)
		wantError(t, err, want)
		wantError(t, err, "chat.files")
		_, err = recordsAfter(t, sessions, 0)
		wantError(t, err, want)
		equal(t, 1, len(must(store.WithoutFiles(sessions).Tail(t.Context(), key))))

		check(add(t, sessions, key, withFiles(2, "a"))) // which brings the bytes again
		equal(t, []nanoagent.Record{withFiles(1, "a"), withFiles(2, "a")}, must(sessions.Tail(t.Context(), key)))
	}
}

func TestRecordsSayThatTheirSessionWasDeleted(t *testing.T) {
	sessions := must(filestore.OpenSessions(t.TempDir()))
	check(add(t, sessions, key, withFiles(1, "a"), withFiles(2, "b")))
	var last error
	for _, last = range sessions.Records(t.Context(), key, 0) {
		check(sessions.Delete(t.Context(), key))
	}
	wantError(t, last, "deleted while it was being read")
}

// eraseChild begins, extends and deletes a session with files until it is killed.
func eraseChild(ctx context.Context, dir string, _ []string) {
	sessions := must(filestore.OpenSessions(dir))
	for {
		check(sessions.Delete(ctx, key))
		lease := must(sessions.Hold(ctx, key))
		check(errors.Join(lease.Append(ctx, withFiles(1, "a", "b")), lease.Append(ctx, withFiles(2, "c")), lease.Release()))
		fmt.Println("round")
	}
}

func TestNoKillLeavesFilesWithoutTheirSession(t *testing.T) {
	t.Parallel()
	dir, random := t.TempDir(), rand.New(rand.NewPCG(5, 40))
	whole := []nanoagent.Record{withFiles(1, "a", "b"), withFiles(2, "c")}
	for kills, orphans := 0, 0; kills < 30 || orphans == 0; kills++ {
		if kills == 1000 {
			t.Fatal("no kill fell while there were files and no log")
		}
		cmd := child(t, "erase", dir)
		cmd.Stderr = os.Stderr
		out := bufio.NewReader(must(cmd.StdoutPipe()))
		check(cmd.Start())
		must(out.ReadString('\n'))
		start := time.Now()
		must(out.ReadString('\n'))
		time.Sleep(time.Duration(random.Float64() * float64(time.Since(start))))
		check(cmd.Process.Kill())
		_ = cmd.Wait() // which says that it was killed
		if names := tree(dir); slices.Contains(names, "ada/chat.files") && !slices.Contains(names, "ada/chat.jsonl") {
			orphans++
		}

		sessions := must(filestore.OpenSessions(dir))
		tail := must(sessions.Tail(t.Context(), key))
		equal(t, whole[:len(tail)], tail)
		check((&nanoagent.Agent{Store: sessions}).Erase(t.Context(), key.Owner))
		equal(t, []string{".locks"}, tree(dir))
	}
}
